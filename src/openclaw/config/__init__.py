"""Settings, the places they name, and how they are loaded."""
