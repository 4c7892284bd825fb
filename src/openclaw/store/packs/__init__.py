"""Packs: compressed files that hold the sessions which were removed from a store."""
