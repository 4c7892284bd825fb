"""Runs and turns: calling a model for a session, with its context and tools."""
