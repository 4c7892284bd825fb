"""The tools with which a model reads other sessions, writes to them and starts new ones."""
