"""Gets what can still be read out of a damaged database."""

from collections.abc import Iterator
from contextlib import closing, suppress

import apsw
from msgspec.structs import replace

from openclaw.errors import StoreError
from openclaw.store.chunks import Sealed, Stream, decompress
from openclaw.store.sqlite.connection import connect_untouched
from openclaw.store.sqlite.reading import SqliteReader
from openclaw.store.types import Session, Transcript

_DAMAGE = (apsw.Error, StoreError, ValueError, TypeError, KeyError)


def readable_sessions(path: str) -> Iterator[tuple[Session, bool]]:
    """Each session whose row can be read, with its intact chunks and whether those are all."""
    with suppress(apsw.Error), closing(connect_untouched(path)) as db:
        db.pragma("writable_schema", True)  # goes on although the file is shorter than it says
        reader = SqliteReader(db, path)
        for row_id in range(1, _highest_id(db) + 1):
            found = None
            with suppress(*_DAMAGE):
                found = next(map(_intact_part, reader.sessions([row_id])), None)
            if found:
                yield found


def _highest_id(db: apsw.Connection) -> int:
    highest = 0
    for query in (
        "SELECT transcript FROM counters",
        "SELECT max(id) FROM keys",
        "SELECT max(id) FROM sessions",
    ):
        with suppress(*_DAMAGE):
            highest = max(highest, db.execute(query).get)
    # A damaged number must not keep us here for ever.
    return min(highest, 100 * int(db.pragma("page_count")) + 10_000_000)


def _intact_part(session: Session) -> tuple[Session, bool]:
    session.entry.whole()
    *earlier, current = (
        replace(each, events=_intact(each.events), trajectory=_intact(each.trajectory), ref=None)
        for each in session.transcripts
    )
    part = replace(session, current=current, earlier=earlier)
    return part, _count(part.transcripts) == _count(session.transcripts)


def _count(transcripts: list[Transcript]) -> int:
    return sum(each.events.count() for each in transcripts)


def _intact(stream: Stream) -> Stream:
    chunks = []
    with suppress(*_DAMAGE):
        for chunk in stream.chunks():
            with suppress(*_DAMAGE):
                decompress(chunk.frame)
                chunks.append(chunk)
    return Sealed(chunks)
