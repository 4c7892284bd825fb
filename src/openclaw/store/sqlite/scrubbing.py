"""Overwrites a database's unused bytes in short steps, where VACUUM would stop all other writers.

Deleted rows linger in free pages and between the cells of pages in use, and no SQL reaches those
bytes. So each step takes the write lock, has the WAL copied into the file, and then writes zeros
straight into the file. It changes no byte that SQLite reads, so a crash at any point is harmless.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache, cached_property, partial

import apsw

from _fastcore import btree
from openclaw import files
from openclaw.errors import CorruptStoreError
from openclaw.store.sqlite.connection import SqliteDb, connect
from openclaw.store.sqlite.pages import LOCK_PAGE, PAGE_BYTES, map_page_of
from openclaw.store.sqlite.wal import retry_checkpoint

_STEP_PAGES = 512
_ROOT, _FREE, _FIRST_OVERFLOW, _LATER_OVERFLOW, _CHILD = range(1, 6)  # in the pointer map
_FILE_HEADER_BYTES, _WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 100, 32, 24

_Range = tuple[int, int]
_Transaction = Callable[[], AbstractContextManager[None]]


class _StablePages:
    """The file's pages, while nothing can change them."""

    def __init__(self, file: apsw.VFSFile) -> None:
        self.page = cache(lambda number: file.xRead(PAGE_BYTES, (number - 1) * PAGE_BYTES))

    def _mapped(self, number: int) -> tuple[int, int]:
        """A page's kind and its parent."""
        map_page = map_page_of(number)
        kind, parent = struct.unpack_from(">BI", self.page(map_page), 5 * (number - map_page - 1))
        return kind, parent

    @cached_property
    def _trunks(self) -> set[int]:
        """The free pages that list the other free pages."""
        trunks, number = set(), int.from_bytes(self.page(1)[32:36])
        while number and number not in trunks:
            trunks.add(number)
            number = int.from_bytes(self.page(number)[:4])
        return trunks

    def stale_ranges(self, number: int) -> list[_Range]:
        if number == 1:
            return btree.stale_ranges(self.page(1), _FILE_HEADER_BYTES)
        if number in (LOCK_PAGE, map_page_of(number)):
            return []
        page, kind = self.page(number), self._mapped(number)[0]
        if kind in (_ROOT, _CHILD):
            return btree.stale_ranges(page, 0)
        if kind == _FREE:
            start = 8 + 4 * int.from_bytes(page[4:8]) if number in self._trunks else 0
        elif kind in (_FIRST_OVERFLOW, _LATER_OVERFLOW):
            start = PAGE_BYTES if any(page[:4]) else 4 + self._bytes_in_last_overflow(number)
        else:
            raise ValueError("the pointer map lacks a page")
        return [(start, PAGE_BYTES)] if page[start:].strip(b"\0") else []

    def _bytes_in_last_overflow(self, number: int) -> int:
        before, (kind, parent) = 0, self._mapped(number)
        while kind == _LATER_OVERFLOW:
            number, before = parent, before + PAGE_BYTES - 4
            kind, parent = self._mapped(number)
        header = _FILE_HEADER_BYTES if parent == 1 else 0
        size = btree.overflow_size(self.page(parent), header, number) - before
        if not 0 < size <= PAGE_BYTES - 4:
            raise ValueError("an overflow chain does not match its cell")
        return size


class _WrittenPages:
    """Finds the pages that others write between two steps, from the frames of the WAL.

    SQLite swaps and copies whole pages, so stale bytes can reach a page that was clean.
    """

    def __init__(self, db: SqliteDb) -> None:
        self._db, self._salt, self._frames = db, b"", 0
        self.numbers: set[int] = set()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold the write lock for this block. Outside it, a reader keeps every frame in the WAL."""
        db = self._db
        if db.in_transaction:
            db.execute("COMMIT")
        self._read_frames(db.execute("PRAGMA wal_checkpoint(NOOP)").get[1])
        yield
        db.execute("BEGIN; SELECT revision FROM counters").fetchall()

    def _read_frames(self, count: int) -> None:
        with files.opened(self._db.filename_wal) as wal:
            salt = os.pread(wal, 8, 16)  # It changes when the WAL starts anew.
            for frame in range(self._frames if salt == self._salt else 0, count):
                offset = _WAL_HEADER_BYTES + frame * (_FRAME_HEADER_BYTES + PAGE_BYTES)
                self.numbers.add(int.from_bytes(os.pread(wal, 4, offset)))
        self._salt, self._frames = salt, count


class _Scrubber:
    def __init__(self, db: SqliteDb, other: SqliteDb, file: apsw.VFSFile) -> None:
        self._db, self._other, self._file = db, other, file
        self._written = _WrittenPages(other)

    def step(self, transaction: _Transaction, start: int) -> bool:
        db = self._db
        with transaction(), self._written.paused():
            is_busy, frames, copied = self._other.execute("PRAGMA wal_checkpoint(PASSIVE)").get
            if is_busy or copied < frames:
                return False
            numbers = self._written.numbers.union(range(start, start + _STEP_PAGES))
            last, pages = db.pragma("page_count"), _StablePages(self._file)
            if sum([self._blank(pages, number) for number in sorted(numbers) if number <= last]):
                # A commit makes every other connection drop its cached copies of these pages.
                db.release_memory()
                db.pragma("user_version", db.pragma("user_version"))
            self._written.numbers.clear()
        return True

    def _blank(self, pages: _StablePages, number: int) -> bool:
        try:
            ranges = pages.stale_ranges(number)
        except (ValueError, struct.error) as error:
            raise CorruptStoreError(
                f"page {number} of {self._db.filename} is corrupt ({error}): "
                "run `openclaw doctor --session-sqlite recover`"
            ) from None
        if ranges:
            page = bytearray(pages.page(number))
            for start, stop in ranges:
                page[start:stop] = bytes(stop - start)
            self._file.xWrite(page, (number - 1) * PAGE_BYTES)
        return bool(ranges)


def scrub(db: SqliteDb, transaction: _Transaction) -> bool:
    """Return False if a reader kept an old state of the database for too long."""
    # Unlike a plain file, this one does not drop the process's locks when it is closed.
    file = apsw.VFSFile(
        "unix", db.filename, [apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_READWRITE, 0]
    )
    try:
        with closing(connect(db.filename)) as other:
            other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            scrubber, start = _Scrubber(db, other, file), 1
            while start <= db.pragma("page_count"):
                if not retry_checkpoint(partial(scrubber.step, transaction, start)):
                    return False
                start += _STEP_PAGES
        file.xSync(apsw.SQLITE_SYNC_FULL)
    finally:
        file.xClose()
    return True
