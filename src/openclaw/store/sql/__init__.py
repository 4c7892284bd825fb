"""The store's queries for any database, written in SQLite's dialect."""
