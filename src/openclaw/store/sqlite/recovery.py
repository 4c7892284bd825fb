"""Reads what is intact in a damaged database, and reports what is lost."""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import apsw
from msgspec import Struct

from openclaw import files
from openclaw.errors import StoreError
from openclaw.store.intact import intact_part
from openclaw.store.sqlite.connection import connect_untouched
from openclaw.store.sqlite.sessions import SqliteSessions
from openclaw.store.types import Session

_DAMAGE = (apsw.Error, StoreError, ValueError, TypeError, KeyError)
_PAGE_BYTES = 4096
# By offset, what the header of each of our databases says: https://sqlite.org/fileformat.html
_HEADER = {
    0: b"SQLite format 3\0" + struct.pack(">H6B", _PAGE_BYTES, 2, 2, 0, 64, 32, 32),
    44: struct.pack(">I", 4),
    56: struct.pack(">I", 1),
}
_PAGE_COUNT_OFFSET = 28


class Losses(Struct):
    count: int | None = None  # None if the database no longer tells how many sessions it had
    keys: list[str] = []  # the lost keys that can still be read


def passes_quick_check(path: str) -> bool:
    """Whether a database passes SQLite's quick check. Nothing may be writing to it."""
    with suppress(apsw.Error), closing(connect_untouched(path)) as db:
        return bool(db.execute("PRAGMA quick_check(1)").get == "ok")
    return False


def readable_sessions(path: str, losses: Losses) -> Iterator[tuple[Session, bool]]:
    """Yield the intact part of each session whose row can be read, and whether no event was lost.

    Nothing may have the database open. `losses` is filled in at the end.
    """
    with _repaired(path) as source, suppress(apsw.Error), closing(connect_untouched(source)) as db:
        db.pragma("writable_schema", True)  # Read on even if the file is truncated.
        reader = SqliteSessions(db, path)
        missing, saved = _live_ids(db), 0
        for row_id in range(1, _highest_id(db) + 1):
            found = None
            with suppress(*_DAMAGE):
                if session := next(reader.sessions([row_id]), None):
                    found = intact_part(session, _DAMAGE)
            if found:
                missing.discard(row_id)
                saved += 1
                yield found
        tallies = [total for (total,) in _rows(db, "SELECT total(sessions) FROM tallies")]
        if tallies or missing:
            losses.count = max(len(missing), int(sum(tallies)) - saved)
        losses.keys = _keys(db, missing)


@contextmanager
def _repaired(path: str) -> Iterator[str]:
    """Yield the database's path or, if its header is damaged, that of a copy with a valid one."""
    with open(path, "rb") as file:
        header = file.read(100)
    pages = struct.pack(">I", files.size_of(path) // _PAGE_BYTES)
    fields = _HEADER | {_PAGE_COUNT_OFFSET: pages}
    if all(header.startswith(value, offset) for offset, value in fields.items()):
        yield path
        return
    with tempfile.TemporaryDirectory(files.PARTIAL_SUFFIX, dir=os.path.dirname(path)) as scratch:
        copy = shutil.copyfile(path, f"{scratch}/copy")
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        with open(copy, "r+b") as target:
            for offset, value in fields.items():
                os.pwrite(target.fileno(), value, offset)
        yield copy


def _rows(db: apsw.Connection, query: str, *arguments: int) -> Iterator[Any]:
    """The rows of a query, up to the first damaged page."""
    with suppress(*_DAMAGE):
        yield from db.execute(query, arguments)


def _live_ids(db: apsw.Connection) -> set[int]:
    """Read the ids from the table and from each index, since one of them is likely to be intact."""
    ways = ("NOT INDEXED", "INDEXED BY sessions_by_time", "INDEXED BY sessions_by_transcript")
    return {row_id for way in ways for (row_id,) in _rows(db, f"SELECT id FROM sessions {way}")}


def _keys(db: apsw.Connection, ids: set[int]) -> list[str]:
    by_id = "SELECT id, key FROM keys WHERE id = ?"
    found = dict(row for row_id in ids for row in _rows(db, by_id, row_id))
    if len(found) < len(ids):
        by_index = _rows(db, "SELECT id, key FROM keys ORDER BY key")
        found |= {row_id: key for row_id, key in by_index if row_id in ids}
    return sorted(key for key in found.values() if isinstance(key, str))


def _highest_id(db: apsw.Connection) -> int:
    highest = 0
    for query in (
        "SELECT transcript FROM counters",
        "SELECT max(id) FROM keys",
        "SELECT max(id) FROM sessions",
    ):
        with suppress(*_DAMAGE):
            highest = max(highest, db.execute(query).get)
    # A corrupt, huge id must not make the recovery run for ever.
    return min(highest, 100 * int(db.pragma("page_count")) + 10_000_000)
