"""Reads and imports the stores that Node releases wrote, and repairs or undoes an import."""
