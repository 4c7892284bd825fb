"""The layout of Node 2026.7.1 and before: `sessions.json`, and a file for each transcript."""
