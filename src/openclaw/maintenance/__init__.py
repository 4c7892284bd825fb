"""Keeping stores small, and undoing that: plans, and what applies them."""
