"""The shared SQL store. Each database adds only transactions, space management and ranking."""

from abc import abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property
from itertools import starmap
from typing import TYPE_CHECKING, Any

from openclaw import limits
from openclaw.batching import batched
from openclaw.config.paths import Location
from openclaw.store.packs.storage import PackStorage
from openclaw.store.sql.cron import SqlCronStore
from openclaw.store.sql.db import Db
from openclaw.store.sql.media import SqlMediaStore
from openclaw.store.sql.pack_index import SqlPackIndex
from openclaw.store.sql.queues import SqlMessageQueues
from openclaw.store.sql.trajectories import SqlTrajectoryStore
from openclaw.store.sql.writing import SqlWriter
from openclaw.store.types import Head, RowBytes, Session, SideTable, StoredSize, Usage

if TYPE_CHECKING:
    from openclaw.store.contract import BulkRemoval
    from openclaw.store.packs.pack_store import PackStore

_STORED = "t.sealed_bytes + t.tail_bytes + t.trajectory_bytes"
_USERS = """(SELECT id, transcript, 1 AS is_current FROM sessions
    UNION ALL SELECT session, transcript, 0 FROM generations) u
    CROSS JOIN transcripts t ON t.id = u.transcript"""
# For each table, the columns to copy between stores, and the column to order its rows by.
_SIDE_TABLES: dict[SideTable, tuple[str, str]] = {
    "inbox": ("key, body", "id"),
    "outbox": ("key, at, body", "id"),
    "receipts": ("digest, key, at, body", "id"),
    "cron_jobs": ("id, body", "rowid"),
    "cron_runs": ("job, key, body", "id"),
    "marks": ("mark", "mark"),
    "state": ("name, value", "name"),
    "tombstones": ("digest, at", "digest"),
    "media": ("digest, part, data", "digest, part"),
    "media_refs": ("key, name, digest, is_doubted", "key, name"),
}


class SqlStore(SqlWriter):
    location: Location

    def __init__(self, db: Db, path: str) -> None:
        super().__init__(db, path)
        self._resources = ExitStack()
        self.pack_index = SqlPackIndex(db, self)
        self.queues = SqlMessageQueues(db, self)
        self.cron = SqlCronStore(db, self)
        self.media = SqlMediaStore(db, self)
        self.trajectories = SqlTrajectoryStore(db, self)

    @abstractmethod
    def _pack_storage(self) -> PackStorage: ...

    @cached_property
    def packs(self) -> "PackStore":
        from openclaw.store.packs.pack_store import PackStore

        packs = PackStore(self.location, self._pack_storage(), self.pack_index, self.transaction)
        return self._resources.enter_context(packs)

    def close(self) -> None:
        self._resources.close()

    def find(self, key: str) -> Session | None:
        return self.session(key) or self._evicted(key)

    def find_head(self, key: str) -> Head | None:
        head = self.head(key)
        return Head.of(session) if head is None and (session := self._evicted(key)) else head

    def _evicted(self, key: str) -> Session | None:
        record = self.packs.evicted(key)
        return self.packs.read(record).session if record else None

    def bulk_removal(
        self, count: int, revision: int
    ) -> "AbstractContextManager[BulkRemoval | None]":
        return nullcontext()

    def bulk_load(self) -> AbstractContextManager[None]:
        return nullcontext()

    def side_table(self, name: SideTable) -> Iterator[tuple[Any, ...]]:
        columns, order = _SIDE_TABLES[name]
        return self._db.scan(f"SELECT {columns} FROM {name} ORDER BY {order}")

    def set_side_table(self, name: SideTable, rows: Iterable[tuple[Any, ...]]) -> None:
        columns = _SIDE_TABLES[name][0]
        values = ", ".join("?" for _ in columns.split(","))
        query = f"INSERT INTO {name} ({columns}) VALUES ({values}) ON CONFLICT DO NOTHING"
        with self.transaction():
            if name != "marks":
                self._db.execute(f"DELETE FROM {name}")
            for batch in batched(rows):
                self._db.executemany(query, batch)

    def note_restored(self, ids: Sequence[int], at: int) -> None:
        query = """INSERT INTO restored SELECT value, ? FROM carray(?) WHERE true
            ON CONFLICT (session) DO UPDATE SET at = excluded.at"""
        with self.transaction():
            self._db.execute(query, (at, self._db.numbers(ids)))

    def restored_at(self, row_id: int) -> int:
        return int(self._one("SELECT at FROM restored WHERE session = ?", row_id) or 0)

    def restored_since(self, at: int) -> "array[int]":
        return self._integers("SELECT session AS id FROM restored WHERE at >= ?", at)

    def state(self, name: str) -> bytes | None:
        value: bytes | None = self._one("SELECT value FROM state WHERE name = ?", name)
        return value

    def set_state(self, name: str, value: bytes | None) -> None:
        query = """INSERT INTO state VALUES (?, ?)
            ON CONFLICT (name) DO UPDATE SET value = excluded.value"""
        with self.atomic():
            if value is None:
                self._db.execute("DELETE FROM state WHERE name = ?", (name,))
            else:
                self._db.execute(query, (name, value))

    def add_tombstones(self, digests: Iterable[bytes], at: int) -> None:
        query = """INSERT INTO tombstones VALUES (?, ?) ON CONFLICT (digest)
            DO UPDATE SET at = excluded.at WHERE tombstones.at < excluded.at"""
        with self.transaction():
            for batch in batched(set(digests)):
                self._db.executemany(query, [(digest, at) for digest in batch])

    def row_bytes(self, ids: Sequence[int]) -> RowBytes:
        transcripts = """SELECT sum(t.sealed_bytes + t.trajectory_bytes), sum(t.tail_bytes) FROM (
            SELECT transcript FROM sessions WHERE id IN carray(?1)
            UNION SELECT transcript FROM generations WHERE session IN carray(?1)
        ) u CROSS JOIN transcripts t ON t.id = u.transcript"""
        entries = "SELECT sum(length(json)) FROM entries WHERE id IN carray(?)"
        total = RowBytes()
        for batch in map(self._db.numbers, batched(ids, limits.SCAN_ROWS_MAX)):
            compressed, plain = self._one(transcripts, batch)
            total.compressed += compressed or 0
            total.plain += (plain or 0) + (self._one(entries, batch) or 0)
        return total

    def usage(self, largest: int) -> Usage:
        with self.snapshot():
            current, earlier, trajectories = self._one(
                """SELECT sum(bytes) FILTER (WHERE live), sum(bytes) FILTER (WHERE NOT live),
                sum(trajectory_bytes) FROM (SELECT sealed_bytes + tail_bytes AS bytes,
                trajectory_bytes, EXISTS (SELECT 1 FROM sessions WHERE transcript = t.id) AS live
                FROM transcripts t) sized"""
            )
            by_flags = self._db.execute(
                f"""SELECT '', s.flags, sum(is_current), sum(t.events), sum({_STORED})
                FROM {_USERS} CROSS JOIN sessions s ON s.id = u.id GROUP BY s.flags"""
            )
            heaviest = self._db.execute(
                f"""SELECT key, flags, 1, events, bytes FROM (
                    SELECT u.id, sum(t.events) AS events, sum({_STORED}) AS bytes FROM {_USERS}
                    GROUP BY u.id ORDER BY bytes DESC LIMIT ?
                ) heavy JOIN keys USING (id) JOIN sessions USING (id) ORDER BY bytes DESC, key""",
                (largest,),
            )
            return Usage(
                entry_bytes=self._one("SELECT sum(length(json)) FROM entries") or 0,
                bulky_bytes=self._one("SELECT sum(length(frame)) FROM bulky") or 0,
                transcript_bytes=current or 0,
                earlier_bytes=earlier or 0,
                trajectory_bytes=trajectories or 0,
                by_flags=list(starmap(StoredSize, by_flags)),
                largest=list(starmap(StoredSize, heaviest)),
            )
