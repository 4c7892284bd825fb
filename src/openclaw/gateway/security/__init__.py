"""`security audit`: what the config and the file modes let other people do."""
