"""`openclaw sessions` and its subcommands."""
