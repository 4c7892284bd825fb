"""The compiled core: byte scanning, key parsing and row selection. No I/O and no policy."""
