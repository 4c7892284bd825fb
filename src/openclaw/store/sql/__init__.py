"""The contract in SQL, for any database. It is written in SQLite's dialect."""
