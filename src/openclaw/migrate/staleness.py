"""Notices that Node has written since the last import, so that our copy may be out of date."""

import os
from contextlib import closing, suppress

from openclaw.errors import StoreError
from openclaw.store.contract import Store
from openclaw.store.sqlite.connection import SqliteDb, connect_untouched, explained, is_ours

FileStates = tuple[tuple[int, int], ...]
_VERSION_WITHOUT_SESSIONS = 1


def file_states(*paths: str) -> FileStates:
    """The size and the time of the last write of each file that has any content."""
    states = []
    for path in paths:
        try:
            status = os.stat(path)
        except FileNotFoundError:
            continue
        if status.st_size:
            states.append((status.st_size, status.st_mtime_ns))
    return tuple(states)


def database_states(path: str) -> FileStates:
    return file_states(path, path + "-wal")


def seen_mark(states: FileStates) -> bytes:
    """An import leaves this mark once it has read Node's database. A list can test it unhashed."""
    return f"seen {states}".encode()


def is_beside_node(store: Store) -> bool:
    """Whether the store leaves the usual database name to Node."""
    return store.path != store.location.database


def changed_database(store: Store) -> str | None:
    """The path of Node's database, if it has sessions and no import has read it as it is now."""
    location = store.location
    states = database_states(location.database) if is_beside_node(store) else ()
    if not states or store.has_mark(seen_mark(states)):
        return None
    if not _may_hold_sessions(location.database):
        return None
    from openclaw.migrate.marks import complete_mark  # It loads OpenSSL, which a list rarely needs.

    # Our earlier releases left only the hashed mark.
    return None if store.has_mark(complete_mark(states)) else location.database


def predates_sessions(db: SqliteDb) -> bool:
    """Whether the database is from before Node kept sessions in it."""
    has_sessions = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'session_nodes'").get
    return db.pragma("user_version") <= _VERSION_WITHOUT_SESSIONS and not has_sessions


def _may_hold_sessions(path: str) -> bool:
    with suppress(StoreError), explained(path), closing(connect_untouched(path)) as db:
        # After a move to PostgreSQL, our own old file has that name.
        return not (predates_sessions(db) or is_ours(path))
    return True
