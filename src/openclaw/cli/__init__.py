"""The `openclaw` command: parsing and printing. Each command's module is loaded on use."""
