"""Conversations as they happen: messages come in, and are stored in groups."""
