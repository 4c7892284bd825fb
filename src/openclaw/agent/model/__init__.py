"""Requests to a model provider, and its answers."""
