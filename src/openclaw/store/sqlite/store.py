"""The SQLite store: opening, creating, and the space it takes."""

import fcntl
import os
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import BinaryIO

import apsw

from openclaw import files, limits
from openclaw.config.paths import Location
from openclaw.errors import CorruptStoreError, StoreError
from openclaw.store.contract import BulkRemoval, SearchIndex
from openclaw.store.sqlite import connection, pages, rebuilding
from openclaw.store.sqlite.connection import SqliteDb
from openclaw.store.sqlite.journaled_writes import JournaledWriter
from openclaw.store.sqlite.wal import retry_checkpoint
from openclaw.store.types import Query, Space

# SQLite searches its list of free pages for each page that it moves, so that list is kept short.
_FREE_PAGES_MAX = 16_384
_VACUUM_STEP_PAGES = 4096
_REWRITTEN_PAGES_MAX = 16_384


class SqliteStore(JournaledWriter):
    def __init__(self, db: SqliteDb, path: str, location: Location) -> None:
        super().__init__(db, path)
        self.location = location
        self.is_shared = bool(location.url)  # A scratch store may replace a PostgreSQL store.
        self._is_served_here = False

    @cached_property
    def search(self) -> SearchIndex:
        from openclaw.store.sqlite.search_index import SqliteSearchIndex

        return SqliteSearchIndex(self._db, self)

    @property
    def is_read_only(self) -> bool:
        return self._db.is_read_only

    @contextmanager
    def temporary_copy(self) -> Iterator["SqliteStore"]:
        with closing(connection.temporary_copy(self._db)) as db:
            with closing(SqliteStore(db, self.path, self.location)) as copy:
                yield copy

    def register_gateway(self, gateway_id: int) -> None:
        self._is_served_here = True
        if self._db.filename:
            fcntl.flock(self._resources.enter_context(self._open_wal()), fcntl.LOCK_SH)

    def live_gateways(self) -> Collection[int]:
        if self._is_served_here:
            return [0]
        with self._open_wal() as wal:
            return [] if files.try_lock(wal.fileno(), fcntl.LOCK_EX) else [0]

    def _open_wal(self) -> BinaryIO:
        """A gateway locks the WAL, because closing the database file would drop SQLite's locks."""
        return open(self._db.filename_wal, "ab", opener=files.private)

    def space(self) -> Space:
        free = self._db.pragma("freelist_count") * self._db.pragma("page_size")
        file = self.path if self._db.is_read_only else self._db.filename
        return Space(files.size_of(file), files.size_of(f"{file}-wal"), free)

    def place(self) -> str:
        # The database's own file is replaced now and then, but its directory stays.
        return f"directory {os.stat(os.path.dirname(self.location.database)).st_ino}"

    def used_bytes(self) -> int:
        in_use = self._db.pragma("page_count") - self._db.pragma("freelist_count")
        journal = self._one("SELECT pageno - 1 FROM dbstat('main', 1) WHERE name = 'journal'")
        return int((in_use - journal) * self._db.pragma("page_size")) - self.media.size_bytes()

    def size_cache_for(self, rows: int) -> None:
        # The cache must hold the index pages that such a job touches at random.
        cache_bytes = min(max(2 * limits.MIB, 64 * rows), 48 * limits.MIB)
        self._db.pragma("cache_size", -cache_bytes // limits.KIB)

    @contextmanager
    def bulk_removal(self, count: int, revision: int) -> Iterator[BulkRemoval | None]:
        if self.pace or not rebuilding.is_worthwhile(self._db, count, self.count(Query())):
            yield None
            return
        with rebuilding.rebuilding(self._db, self.path) as rebuild:
            yield rebuild if self.barrier() == revision and self.journal.is_empty() else None

    @contextmanager
    def bulk_load(self) -> Iterator[None]:
        """Sorting once is faster than inserting at random. If the block fails, so does creation."""
        is_new = self._db.pragma("journal_mode") == "off"
        query = "SELECT sql FROM sqlite_schema WHERE name = 'sessions_by_time'"
        if definition := is_new and self._one(query):
            self._db.execute("DROP INDEX sessions_by_time")
        yield
        if definition:
            self._db.execute(definition)

    def release_space(self, *, only_if_much: bool = False) -> None:
        with self._writing():
            free = self._db.pragma("freelist_count")
            step = self.pace.pages if self.pace else _VACUUM_STEP_PAGES
            if only_if_much and free < min(_FREE_PAGES_MAX, 16 * step):
                return
            if not only_if_much and self._rewrite_if_nearly_empty(free):
                free = 0
            for _ in range(0, free, step):
                with self.exclusive():
                    self._db.execute(f"PRAGMA incremental_vacuum({step})").fetchall()
            if not only_if_much:
                with self.exclusive():
                    self._wal.checkpoint_unless_busy()

    def _rewrite_if_nearly_empty(self, free: int) -> bool:
        """VACUUM costs time for each page that stays; an incremental vacuum, for each that goes."""
        used = self._db.pragma("page_count") - free
        if self.pace or self._db.in_transaction or used > min(free // 2, _REWRITTEN_PAGES_MAX):
            return False
        with suppress(apsw.FullError):  # VACUUM needs disk space for a second copy.
            self._db.execute("VACUUM")
            return True
        return False

    def compact(self) -> list[str]:
        self.journal.fold_all()
        may_scrub = self.pace and pages.has_usual_layout(self._db)
        is_clean = self._scrub_in_steps() if may_scrub else self._vacuum()
        held = f"{self.path}, which a program is reading: purge again when that has ended"
        return [] if is_clean else [held]

    def _vacuum(self) -> bool:
        with self.exclusive(), self._writing():
            self._db.execute("VACUUM")
            # SQLite waits for readers, but not for another connection's checkpoint.
            query = "PRAGMA wal_checkpoint(TRUNCATE)"
            return retry_checkpoint(lambda: not self._db.execute(query).get[0])

    def _scrub_in_steps(self) -> bool:
        from openclaw.store.sqlite import scrubbing

        def empty_wal() -> bool:
            with self.exclusive():
                return self._wal.checkpoint_unless_busy()

        self.release_space()
        with self._writing():
            return scrubbing.scrub(self._db, self.transaction) and retry_checkpoint(empty_wal)

    def analyze(self) -> None:
        """No statistics are needed, because the queries fix their indexes and join order."""

    def check(self) -> str:
        with connection.explained(self.path):
            found = "; ".join(line for (line,) in self._db.execute("PRAGMA integrity_check(5)"))
        try:
            with self.snapshot():
                journal = self.current_journal()
                journal.appends_of(journal.times)
                journal.receipts()
        except CorruptStoreError:
            return "the journal is damaged" if found == "ok" else found
        return found


@contextmanager
def open_store(path: str, location: Location) -> Iterator[SqliteStore]:
    """Open an existing database of ours."""
    with connection.explained(path), closing(connection.connect(path)) as db:
        with closing(SqliteStore(db, path, location)) as store:
            yield store


@contextmanager
def create_store(path: str, location: Location) -> Iterator[SqliteStore]:
    """A new store, which appears at its path with all that was written to it, or not at all."""
    with files.staged(path) as partial, connection.explained(path):
        files.create(partial).close()
        with closing(connection.connect_new(partial)) as db:
            db.execute("BEGIN")
            with closing(SqliteStore(db, path, location)) as store:
                yield store
            db.execute("COMMIT; PRAGMA journal_mode = WAL").fetchall()
        if files.size_of(path):
            raise StoreError(f"another process has just created {path}; run this again")
        # SQLite would replay the WAL of a deleted database into this one.
        for suffix in connection.SIDE_FILE_SUFFIXES:
            files.remove(path + suffix)


@contextmanager
def scratch_store(shown_path: str, location: Location) -> Iterator[SqliteStore]:
    """A store that lasts as long as the block, and stays in memory while it is small."""
    with connection.explained(shown_path), closing(connection.connect_new("")) as db:
        db.execute("BEGIN")
        yield SqliteStore(db, shown_path, location)


@contextmanager
def memory_store(location: Location) -> Iterator[SqliteStore]:
    """A store of which nothing ever reaches a file."""
    with closing(connection.connect_in_memory()) as db:
        yield SqliteStore(db, "the incognito store", location)


def move_database(source: str, target: str) -> None:
    """Rename a database that nobody has open, with its WAL. Its search index is erased."""
    import shutil  # It imports three compression libraries.

    shutil.rmtree(source + connection.SEARCH_SUFFIX, ignore_errors=True)
    for suffix in (*connection.SIDE_FILE_SUFFIXES, ""):
        if os.path.exists(source + suffix):
            os.rename(source + suffix, target + suffix)
    files.sync(os.path.dirname(target))
