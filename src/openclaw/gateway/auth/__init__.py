"""Who may connect, and with which scopes."""
