"""The hashed marks by which an import records in our store what it has done."""

from hashlib import sha256

from openclaw.migrate.staleness import FileStates
from openclaw.store.contract import Store

MARK_BYTES = 16


def mark_of(*facts: object) -> bytes:
    return sha256(ascii(facts).encode()).digest()[:MARK_BYTES]


def complete_mark(states: FileStates) -> bytes:
    """Node's database was imported without an issue, and need not be read again in this state."""
    return mark_of(*states)


def forgotten_mark(session_id: str) -> bytes:
    return mark_of("forgotten", session_id)


def is_forgotten(store: Store, session_id: str) -> bool:
    """Whether Node's `memory forget` has barred this transcript from recall."""
    return store.has_mark(forgotten_mark(session_id))
