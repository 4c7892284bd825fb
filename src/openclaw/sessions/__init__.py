"""Pure rules and types: keys, entries and events."""
