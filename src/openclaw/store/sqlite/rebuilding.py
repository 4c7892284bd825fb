"""Removes most of a store's rows by copying the rest, which costs only as much as what stays.

A thread fills a second database while the caller writes the pack. One transaction then replaces
the store's pages with those of the copy, unless anything else has written to the store meanwhile.
"""

import os
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import apsw
import msgspec

from _fastcore import flags
from openclaw import files
from openclaw.store.sql.db import LOW
from openclaw.store.sqlite.connection import SqliteDb, connect_new, explained

_ROWS_MIN = 1000
_OF_SESSIONS = "(SELECT id FROM main.sessions)"
_OF_TRANSCRIPTS = f"""main.transcripts t CROSS JOIN old.{{}} x
    ON x.id BETWEEN t.id << 32 AND (t.id << 32) + {LOW}"""
# What stays of each table, in an order that the queries rely on. Any other table stays whole.
_STAYING = {
    "sessions": "SELECT * FROM old.sessions NOT INDEXED WHERE +id NOT IN carray(:removed)",
    "entries": f"SELECT * FROM old.entries WHERE id IN {_OF_SESSIONS}",
    **{
        table: f"SELECT * FROM old.{table} WHERE +session IN {_OF_SESSIONS}"
        for table in ("labels", "parents", "generations", "entry_bulky")
    },
    "bulky": "SELECT * FROM old.bulky WHERE id IN (SELECT bulky FROM main.entry_bulky)",
    "transcripts": """SELECT * FROM old.transcripts WHERE id IN (
        SELECT transcript FROM main.sessions UNION ALL SELECT transcript FROM main.generations)""",
    **{
        table: f"SELECT x.* FROM {_OF_TRANSCRIPTS.format(table)}"
        for table in ("chunks", "tails", "trajectories")
    },
    "counters": "SELECT revision + 1, transcript FROM old.counters",
}
# The triggers fill `tallies`.
_COPIED_WHOLE = """SELECT name FROM old.sqlite_schema WHERE type = 'table'
    AND name != 'tallies' ORDER BY name = 'sqlite_sequence'"""
# Each value is a row's id, and in its lowest byte the index of its reason.
_RECORDS = f"""INSERT INTO main.removed SELECT :pack, listed.rowid - 1, s.id, t.session_id,
    :reasons ->> (value & 255), :now, s.updated_at, s.flags & {flags.ARCHIVED} != 0, t.events
    FROM carray(:removed) listed CROSS JOIN old.sessions s ON s.id = value >> 8
    CROSS JOIN old.transcripts t ON t.id = s.transcript"""
_STORED_BYTES = (
    """SELECT total(sealed_bytes + tail_bytes + trajectory_bytes) FROM main.transcripts"""
)


class Rebuild:
    def __init__(self, db: SqliteDb, copy: SqliteDb, path: str) -> None:
        self._db, self._copy, self._path = db, copy, path
        self._version = db.pragma("data_version")
        self._pack = db.execute("SELECT coalesce(max(id), 0) + 1 FROM packs").get
        self._is_filled = False
        self._thread: threading.Thread | None = None

    def start(self, ids: Sequence[int], reasons: Sequence[str], now: int) -> None:
        self._thread = threading.Thread(target=self._fill, args=(ids, reasons, now))
        self._thread.start()

    def stop(self) -> None:
        while self._thread and self._thread.is_alive():
            self._copy.interrupt()
            self._thread.join(0.01)

    def _fill(self, ids: Sequence[int], reasons: Sequence[str], now: int) -> None:
        """Any failure, such as a full disk, leaves the job to the usual way."""
        copy, names = self._copy, list(set(reasons))
        codes = map({name: index for index, name in enumerate(names)}.__getitem__, reasons)
        removed = array("q", [row << 8 | code for row, code in zip(ids, codes, strict=True)])
        with suppress(apsw.Error):
            copy.execute("BEGIN")
            for table, query in _STAYING.items():
                if table == "chunks" and self._is_mostly_staying():
                    return
                self._replace(table, query, {"removed": copy.numbers(ids)})
            for (name,) in list(copy.execute(_COPIED_WHOLE)):
                if name not in _STAYING:
                    self._replace(name, f"SELECT * FROM old.{name}", {})
            named = {"reasons": msgspec.json.encode(names).decode(), "now": now}
            copy.execute(_RECORDS, named | {"pack": self._pack, "removed": copy.numbers(removed)})
            copy.execute("COMMIT")
            self._is_filled = True

    def _replace(self, table: str, query: str, arguments: dict[str, object]) -> None:
        self._copy.execute(f"DELETE FROM main.{table}")
        self._copy.execute(f"INSERT INTO main.{table} {query}", arguments)

    def _is_mostly_staying(self) -> bool:
        """A few sessions can hold most of the bytes."""
        size = self._copy.pragma("page_count", schema="old") * self._copy.pragma("page_size")
        return bool(2 * self._copy.execute(_STORED_BYTES).get > size)

    def commit(self, pack: int, records: int) -> bool:
        assert self._thread
        self._thread.join()
        if not self._is_filled or pack != self._pack:
            return False
        db, copy = self._db, self._copy
        with explained(self._path):
            seen = copy.pragma("data_version", schema="old")
            if db.pragma("data_version") != self._version:
                return False
            try:
                query = "SELECT id, name, records, ?, newest FROM old.packs WHERE id = ?"
                copy.execute(f"INSERT OR REPLACE INTO main.packs {query}", (records, pack))
                with db.backup("main", copy, "main") as backup:
                    backup.step(1)  # This takes the store's write lock, and keeps it.
                    if copy.pragma("data_version", schema="old") != seen:
                        return False
                    backup.step()
            except apsw.FullError:
                return False
        return True


@contextmanager
def rebuilding(db: SqliteDb, path: str) -> Iterator[Rebuild]:
    partial = f"{db.filename}.copy{files.PARTIAL_SUFFIX}"
    files.remove(partial)
    files.create(partial).close()
    with explained(path), closing(connect_new(partial)) as copy:
        files.remove(partial)  # With no name, the copy cannot outlast a crash.
        copy.execute("ATTACH ? AS old", (db.filename,))
        rebuild = Rebuild(db, copy, path)
        try:
            yield rebuild
        finally:
            rebuild.stop()


def is_worthwhile(db: SqliteDb, removed: int, rows: int) -> bool:
    if removed < max(_ROWS_MIN, rows // 2) or db.in_transaction or not db.filename:
        return False
    disk = os.statvfs(os.path.dirname(db.filename))
    # The pack, the copy and the WAL all take room at once.
    return disk.f_bavail * disk.f_frsize > 3 * files.size_of(db.filename)
