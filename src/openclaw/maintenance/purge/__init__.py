"""`sessions purge` and `eraseAfter`: erasing sessions for good, wherever they have a copy."""
