"""The flag bits of flags.pxd, for Python."""
