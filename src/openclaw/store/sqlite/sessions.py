"""What the shared SQL leaves to SQLite: transactions, and a few queries."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from math import inf
from time import monotonic
from typing import ClassVar

import apsw
import msgspec

from openclaw import limits
from openclaw.errors import SlowError
from openclaw.store.packs.storage import FilePackStorage, PackStorage
from openclaw.store.sql.store import SqlStore
from openclaw.store.sqlite.connection import SqliteDb, explained
from openclaw.store.sqlite.schema import SET_APART, SET_APART_FLAGS
from openclaw.store.sqlite.wal import SERVING_PAGES, WalLimit
from openclaw.store.types import KeyBatch, Pace, WriteLease

_STEPS_BETWEEN_CHECKS = 500
_KEY_BATCH = msgspec.json.Decoder(KeyBatch)


class SqliteSessions(SqlStore):
    _db: SqliteDb
    _PARTIAL_INDEXES: ClassVar = {SET_APART_FLAGS: ("sessions_set_apart", SET_APART)}
    _has_short_deadline, _deadline = False, inf
    _HAS_TEXT = "instr(lower(k.key || ' ' || CAST(e.json AS TEXT)), ?)"

    def __init__(self, db: SqliteDb, path: str) -> None:
        super().__init__(db, path)
        self._wal = WalLimit(db)

    def snapshot(self) -> AbstractContextManager[None]:
        return explained(self.path) if self._db.in_transaction else self._new_snapshot()

    @contextmanager
    def _new_snapshot(self) -> Iterator[None]:
        with explained(self.path):
            self._without_deadline("BEGIN")
            try:
                yield
            finally:
                # The generator of a failed job may end only after the store has been closed.
                with suppress(apsw.ConnectionClosedError):
                    if self._db.in_transaction:
                        self._end_snapshot()

    def _end_snapshot(self) -> None:
        has_written = self._db.txn_state() == apsw.SQLITE_TXN_WRITE
        try:
            self._without_deadline("COMMIT")
        except apsw.CorruptError:
            # SQLite fails the commit of any transaction that met a bad page, even if it only read.
            if has_written:
                raise

    def _without_deadline(self, statement: str) -> None:
        """An interrupted COMMIT would leave the connection in its snapshot for good."""
        deadline, self._deadline = self._deadline, inf
        try:
            self._db.execute(statement)
        finally:
            self._deadline = deadline

    def _check_deadline(self) -> bool:
        if monotonic() > self._deadline:
            raise SlowError
        return False

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        self._deadline = monotonic() + seconds
        self._has_short_deadline = seconds < limits.SHORT_DEADLINE_SECONDS
        # A long deadline is checked rarely, because in a thread each check waits for the GIL.
        steps = _STEPS_BETWEEN_CHECKS * (1 if self._has_short_deadline else 200)
        self._db.set_progress_handler(self._check_deadline, steps)
        try:
            yield
        finally:
            self._has_short_deadline = False
            self._db.set_progress_handler(None)

    def refuse_if_deadline_is_short(self) -> None:
        """Call this before a read that is known to be long, to fail without starting it."""
        if self._has_short_deadline:
            raise SlowError

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.exclusive(), self._writing():
            if not self._db.in_transaction:
                self._wal.fit()
            with self._db:
                yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with explained(self.path):
            try:
                yield
            except apsw.Error as error:
                self._free_wal_after(error)
                raise

    def _free_wal_after(self, error: apsw.Error) -> None:
        """What a failed write put into the WAL would keep the disk full."""
        if isinstance(error, apsw.FullError | apsw.IOError) and not self._db.in_transaction:
            self._wal.truncate()

    def exclusive(self) -> AbstractContextManager[None]:
        if self.pace and not self._db.in_transaction:
            return self.pace.write_lease()
        return nullcontext()

    def yield_to_gateway(self, lease: WriteLease) -> None:
        self.pace = Pace(limits.SLICE_ROWS_MAX, limits.SLICE_PAGES_MAX, lease)

    def _pack_storage(self) -> PackStorage:
        return FilePackStorage(self.location)

    def _in_group(self) -> AbstractContextManager[None]:
        return explained(self.path)

    def claim(self, names: Sequence[str]) -> Collection[str]:
        return ()  # A transaction locks the whole file.

    def tune_for_small_commits(self) -> None:
        self._db.set_busy_timeout(0)
        # The same few pages change all the time, and a checkpoint writes each only once.
        self._wal.pages_max = SERVING_PAGES
        self._db.pragma("cache_size", -8 * limits.KIB)

    def begin(self) -> bool:
        with explained(self.path):
            try:
                self._wal.fit()
                self._db.execute("BEGIN IMMEDIATE")
            except apsw.BusyError:
                return False
        self._is_grouped = True
        return True

    def commit(self) -> None:
        self._is_grouped = False
        with explained(self.path):
            try:
                self._db.execute("COMMIT")
            except apsw.Error as error:
                self._free_wal_after(error)
                raise

    def roll_back(self) -> None:
        self._is_grouped = False
        if self._db.in_transaction:
            with explained(self.path):
                self._db.execute("ROLLBACK")

    def is_writing(self) -> bool:
        return self._db.in_transaction

    def _new_refs(self, count: int) -> Iterable[int]:
        query = "UPDATE counters SET transcript = transcript + ? RETURNING transcript"
        last = self._one(query, count)
        return range(last - count + 1, last + 1)

    def key_batches(self, prefix: str = "", with_flags: int = 0) -> Iterator[KeyBatch]:
        if prefix:
            source, where, order = "keys k CROSS JOIN sessions s", "key >= ?2 AND key < ?3", "key"
        else:
            source, where, order = "sessions s CROSS JOIN keys k", "s.id >= ?2 AND ?3 = ?3", "s.id"
        query = f"""SELECT json_array(json_group_array(id), json_group_array(key)) FROM (
            SELECT s.id, key FROM {source} ON k.id = s.id WHERE s.flags & ?1 = ?1 AND {where}
            ORDER BY {order} LIMIT {limits.SCAN_ROWS_MAX})"""
        start: int | str = prefix or 0
        while True:
            found = self._one(query, with_flags, start, prefix + "\U0010ffff\U0010ffff")
            ids, keys = _KEY_BATCH.decode(found)
            if ids:
                yield ids, keys
            if len(ids) < limits.SCAN_ROWS_MAX:
                return
            start = keys[-1] + "\0" if prefix else ids[-1] + 1
