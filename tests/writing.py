"""Writes that set up a store for a test, with no rule of the engine in the way."""

import json
from contextlib import contextmanager
from hashlib import md5
from unittest import mock

from openclaw.sessions import jsontext
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.events import count_events
from openclaw.store.entries import EntrySplitter
from openclaw.store.opening import open_at
from openclaw.store.sqlite.folding import SqliteFolder
from openclaw.store.types import OutboxItem, Session, Transcript, Update
from tests.support import message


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


@contextmanager
def group_commit(store):
    """A transaction as a gateway or the library makes it, which uses the journal."""
    assert store.begin()
    try:
        yield
        store.commit()
    except BaseException:
        store.roll_back()
        raise


def append(store, key, lines):
    block = b"\n".join([*lines, b""])
    with store.transaction():
        head = store.head(key)
        entry = head.entry, head.updated_at, head.flags, None
        store.update([Update(head, *entry, block, *count_events(block), None)])


def leave_in_journal(site, texts):
    """Append a message and a receipt to each key, as a gateway that is then killed would."""
    with mock.patch.object(SqliteFolder, "fold_all"), open_at(site.location) as store:
        for key, text in texts:
            line = message(text, text, json.loads(site.lines[key][-1])["id"])
            site.lines[key].append(line)
            with group_commit(store):
                head = store.head(key)
                narrow = jsontext.patch(head.entry, {"updatedAt": site.now})
                row = narrow, site.now, head.flags, None
                store.update([Update(head, *row, line + b"\n", 1, 1, text)])
                store.queues.add_receipts({digest_of(text): OutboxItem(key, site.now, b"{}")})
        assert not store.journal.is_empty()


def digest_of(text):
    return md5(text.encode()).digest()
