"""Writes that set up a store for a test, with no rule of the engine in the way."""

from openclaw.sessions import jsontext
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.events import count_events
from openclaw.store.entries import EntrySplitter
from openclaw.store.types import Session, Transcript, Update


def put(store, key, data):
    """Set a whole entry. Another `sessionId` starts a generation."""
    stored = EntrySplitter().split(data)
    entry = parse_entry(stored.narrow)
    with store.transaction():
        head = store.head(key)
        if head and parse_entry(head.entry).session_id != entry.session_id:
            store.start_generation(head, entry.session_id, entry.updated_at, ())
        old = store.session(key)
        transcripts = (old.current, old.earlier) if old else (Transcript(entry.session_id),)
        flags = stored.flags(key, entry)
        store.put_sessions([Session(key, entry.updated_at, flags, stored, *transcripts)])


def patch(store, key, changes):
    with store.transaction():
        put(store, key, jsontext.patch(store.session(key).entry.whole(), changes))


def append(store, key, lines):
    block = b"\n".join([*lines, b""])
    with store.transaction():
        head = store.head(key)
        entry = head.entry, head.updated_at, head.flags, None
        store.update([Update(head, *entry, block, *count_events(block), None)])
