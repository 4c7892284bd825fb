"""Reads what is intact in a damaged database, and reports what is lost."""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, get_args

import apsw
from msgspec import Struct
from msgspec.structs import replace

from _fastcore import flags, jsonl
from openclaw import files
from openclaw.batching import batched
from openclaw.sessions.entry import parse_entry
from openclaw.store.intact import PartialSession, intact_part, is_json, is_sound_frame
from openclaw.store.sql.db import LOW
from openclaw.store.sql.queues import write_receipts
from openclaw.store.sqlite.connection import SqliteDb, connect_new, connect_untouched, explained
from openclaw.store.sqlite.folding import write_appends
from openclaw.store.sqlite.journal import APPENDS, RECEIPTS, Append
from openclaw.store.sqlite.pages import PAGE_BYTES, Pages
from openclaw.store.sqlite.salvage import DAMAGE, TableCopier
from openclaw.store.sqlite.sessions import SqliteSessions
from openclaw.store.types import Session, SideTable

# By offset, what the header of each of our databases says: https://sqlite.org/fileformat.html
_HEADER = {
    0: b"SQLite format 3\0" + struct.pack(">H6B", PAGE_BYTES, 2, 2, 0, 64, 32, 32),
    44: struct.pack(">I", 4),
    56: struct.pack(">I", 1),
}
_PAGE_COUNT_OFFSET = 28
# The other tables are derived from these, or from the packs.
_SESSION_TABLES = (
    *("keys", "sessions", "entries", "bulky", "entry_bulky", "transcripts", "generations"),
    *("chunks", "tails", "trajectories", "restored", "removed", "journal"),
)
_OF_TRANSCRIPT = f"WHERE id BETWEEN u.transcript << 32 AND (u.transcript << 32) + {LOW}"
# A transcript's row only sums up its chunks and its tail, so it can be made again from them.
_REMAKE_TRANSCRIPTS = f"""INSERT OR IGNORE INTO transcripts SELECT transcript,
    coalesce(session_id, 'recovered-' || transcript), 0,
    (SELECT total(events) FROM chunks {_OF_TRANSCRIPT})
        + (SELECT total(count_lines(lines)) FROM tails {_OF_TRANSCRIPT}),
    0, 0, 1, 1, NULL, 0
    FROM (
        SELECT transcript, CAST(json AS TEXT) ->> 'sessionId' AS session_id
        FROM sessions LEFT JOIN entries USING (id)
        UNION ALL SELECT transcript, NULL FROM generations
    ) u WHERE transcript NOT IN (SELECT id FROM transcripts)"""
# The made-up entry is a millisecond older, so that an import of the original replaces it.
_REMAKE_ENTRIES = """UPDATE sessions SET updated_at = updated_at - 1
        WHERE id NOT IN (SELECT id FROM entries);
    INSERT INTO entries SELECT s.id,
        CAST(json_object('sessionId', session_id, 'updatedAt', updated_at) AS BLOB)
    FROM sessions s JOIN transcripts t ON t.id = s.transcript
    WHERE s.id NOT IN (SELECT id FROM entries) RETURNING id"""
_DROP_LOST_FIELDS = """DELETE FROM entry_bulky WHERE bulky NOT IN (SELECT id FROM bulky)
    RETURNING session"""


class Losses(Struct):
    count: int | None = None  # None if the database no longer tells how many sessions it had
    keys: list[str] = []  # the lost keys that can still be read
    has_newest: bool = True  # False if part of the journal is lost, and with it recent messages
    rows: dict[SideTable, int | None] = {}  # None for a table that may have lost some


def passes_quick_check(path: str) -> bool:
    """Whether a database passes SQLite's quick check. Nothing may be writing to it."""
    with suppress(apsw.Error), closing(connect_untouched(path)) as db:
        return bool(db.execute("PRAGMA quick_check(1)").get == "ok")
    return False


def is_sound(path: str) -> bool:
    """Like `passes_quick_check` for a database of ours, whose frames and JSON are checked too."""
    if not passes_quick_check(path):
        return False
    with suppress(apsw.Error), closing(connect_untouched(path)) as db:
        tables = ("chunks", "trajectories", "bulky")
        frames = (frame for each in tables for (frame,) in db.execute(f"SELECT frame FROM {each}"))
        texts = db.execute("SELECT json FROM entries UNION ALL SELECT lines FROM tails")
        return all(map(is_sound_frame, frames)) and all(is_json(text) for (text,) in texts)
    return False


class Salvaged:
    """The readable rows of a damaged database, in a sound one."""

    def __init__(self, db: SqliteDb, path: str) -> None:
        self._db, self._store = db, SqliteSessions(db, path)
        self._incomplete: set[int] = set()
        self.losses = Losses()

    def fill(self, copier: TableCopier) -> None:
        lost = {table: copier.copy(table) for table in (*_SESSION_TABLES, *get_args(SideTable))}
        self.losses.rows = {name: lost[name] for name in get_args(SideTable) if lost[name] != 0}
        self._mend()
        self._replay_journal(is_whole=lost["journal"] == 0)
        saved = "SELECT id FROM sessions JOIN keys USING (id)"
        count = self._db.execute(f"SELECT count(*) FROM ({saved})").get
        known = "SELECT id FROM entries UNION SELECT id FROM sessions"
        missing = f"{known} EXCEPT {saved}"
        totals = [total for (total,) in copier.read("SELECT total(sessions) FROM tallies")]
        if totals or count:
            found = self._db.execute(f"SELECT count(*) FROM ({known})").get
            self.losses.count = max(found, int(sum(totals))) - count
        keys = self._db.execute(f"SELECT key FROM keys WHERE id IN ({missing}) ORDER BY key")
        self.losses.keys = [key for (key,) in keys]

    def _mend(self) -> None:
        db = self._db
        functions: tuple[Any, ...] = (is_json, _sound_lines, _count_lines)
        for function in functions:
            db.create_scalar_function(function.__name__.lstrip("_"), function)
        db.execute("DELETE FROM entries WHERE NOT is_json(json)")
        db.execute("UPDATE tails SET lines = sound_lines(lines) WHERE NOT is_json(lines)")
        db.execute(_REMAKE_TRANSCRIPTS)
        for query in (_REMAKE_ENTRIES, _DROP_LOST_FIELDS):
            self._incomplete.update(row_id for (row_id,) in db.execute(query))

    def _replay_journal(self, *, is_whole: bool) -> None:
        """Fold each readable record. The headers are not used, since some may be lost."""
        db = self._db
        for appends, receipts in db.execute("SELECT appends, receipts FROM journal ORDER BY id"):
            try:
                write_receipts(db, RECEIPTS.decode(receipts) if receipts else {})
                for append in APPENDS.decode(appends) if appends else ():
                    self._replay(append)
            except ValueError:
                is_whole = False
        self.losses.has_newest = is_whole

    def _replay(self, append: Append) -> None:
        query = """SELECT t.events FROM sessions s JOIN transcripts t ON t.id = s.transcript
            WHERE s.id = ? AND t.id = ? AND s.revision < ?"""
        count = self._db.execute(query, (append.session, append.ref, append.revision)).get
        if count is None or count > append.first:
            return  # The tables have it, or its session has moved on.
        block = _sound_lines(append.block)
        if count < append.first or block != append.block or not is_json(append.entry):
            self._incomplete.add(append.session)
        if not is_json(append.entry):
            query = "SELECT json FROM entries WHERE id = ?"
            append.entry = self._db.execute(query, (append.session,)).get
        append.first, append.block, append.events = count, block, _count_lines(block)
        write_appends(self._db, [append])

    def sessions(self) -> Iterator[tuple[Session, bool]]:
        """Yield the intact part of each session, and whether that is all of it."""
        for ids in batched(self._store.columns().ids):
            for stored in self._store.sessions(ids):
                part = intact_part(stored)
                *earlier, current = (replace(each, ref=None) for each in part.transcripts)
                # A database of an older version lacks the flags that were added since.
                bits = part.entry.flags(part.key, parse_entry(part.entry.narrow))
                bits |= part.flags & flags.HAS_LINEAGE
                is_whole = not (isinstance(part, PartialSession) or part.id in self._incomplete)
                yield replace(part, flags=bits, current=current, earlier=earlier), is_whole

    def side_table(self, name: SideTable) -> Iterator[tuple[Any, ...]]:
        return self._store.side_table(name)

    def session_ids(self) -> Iterator[str]:
        query = "SELECT session_id FROM transcripts UNION SELECT session_id FROM removed"
        return (session_id for (session_id,) in self._db.execute(query))

    def has_mark(self, mark: bytes) -> bool:
        return self._store.has_mark(mark)

    def restored(self) -> list[tuple[str, int]]:
        """The keys that a restore brought back, and when."""
        rows = self._db.execute("SELECT key, at FROM restored JOIN keys ON id = session")
        return [(key, at) for key, at in rows]


def _sound_lines(block: bytes) -> bytes:
    return b"".join(line + b"\n" for line in jsonl.split(block) if is_json(line))


def _count_lines(block: bytes) -> int:
    return block.count(b"\n")


@contextmanager
def salvaged(path: str) -> Iterator[Salvaged]:
    """Nothing may have the database open. It is left as it is."""
    with (
        explained(path),
        tempfile.TemporaryDirectory(files.PARTIAL_SUFFIX, dir=os.path.dirname(path)) as scratch,
        closing(connect_new(f"{scratch}/sound")) as db,
    ):
        db.execute("BEGIN")
        found, source = Salvaged(db, path), _repaired(path, scratch)
        with open(source, "rb") as file, closing(connect_untouched(source)) as damaged:
            with suppress(*DAMAGE):
                damaged.pragma("writable_schema", True)  # Read on even if the file is truncated.
                damaged.pragma("cell_size_check", True)
            found.fill(TableCopier(damaged, Pages(file.fileno()), db))
        yield found


def _repaired(path: str, scratch: str) -> str:
    """The database's path or, if need be, that of a copy with a valid header and no WAL."""
    with open(path, "rb") as file:
        header = file.read(100)
    pages = struct.pack(">I", files.size_of(path) // PAGE_BYTES)
    fields = _HEADER | {_PAGE_COUNT_OFFSET: pages}
    is_valid = all(header.startswith(value, offset) for offset, value in fields.items())
    if is_valid and not files.size_of(f"{path}-wal"):
        return path
    copy = shutil.copyfile(path, f"{scratch}/copy")
    with open(copy, "r+b") as target:
        for offset, value in fields.items():
            os.pwrite(target.fileno(), value, offset)
    with suppress(FileNotFoundError, *DAMAGE):
        shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        with closing(SqliteDb(copy)) as db:
            db.pragma("writable_schema", True)
            db.pragma("wal_checkpoint", "TRUNCATE")
    return copy
