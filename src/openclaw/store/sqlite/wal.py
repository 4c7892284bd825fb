"""Keeps the WAL small enough for the disk that it is on."""

import os
from collections.abc import Callable
from contextlib import suppress
from time import monotonic, sleep

import apsw

from openclaw import files, limits

KEPT_BYTES_MAX = 16 * limits.MIB  # SQLite cuts a larger WAL to this size when it starts anew.
# A gateway checkpoints in the background, before the WAL is so long that a commit has to.
BACKGROUND_CHECKPOINT_PAGES, SERVING_PAGES = 2500, 4000
_USUAL_PAGES = 1000  # SQLite's default
_PAGES_MIN = 8
_PAGE_BYTES = 4096
# A checkpoint can add all of the WAL to the database, and a cleanup needs room for its pack.
_SHARE_OF_ROOM = 8
_MEASURE_SECONDS = 1
_READER_WAIT_SECONDS, _RETRY_SECONDS = 5, 0.005


def retry_checkpoint(attempt: Callable[[], bool]) -> bool:
    """Repeat until no other connection is in the way. Return False if that takes too long."""
    deadline = monotonic() + _READER_WAIT_SECONDS
    while not attempt():
        if monotonic() > deadline:
            return False
        sleep(_RETRY_SECONDS)
    return True


class WalLimit:
    """Makes checkpoints come sooner as the disk fills. Its methods run between transactions."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self.pages_max = self._pages = _USUAL_PAGES
        self._measure_at = 0.0

    def fit(self) -> None:
        if monotonic() < self._measure_at or not self._db.filename:
            return
        disk = os.statvfs(os.path.dirname(self._db.filename))
        size, free = files.size_of(self._db.filename_wal), disk.f_bavail * disk.f_frsize
        pages = self.pages_max
        if disk.f_blocks:  # Some network file systems report no size.
            pages = min(pages, max(_PAGES_MIN, (free + size) // _SHARE_OF_ROOM // _PAGE_BYTES))
            if size > free:
                self.truncate()
        if pages != self._pages:
            self._pages = pages
            self._db.wal_autocheckpoint(pages)
            self._db.pragma("journal_size_limit", min(KEPT_BYTES_MAX, 2 * pages * _PAGE_BYTES))
        if pages == self.pages_max:  # A disk with little room is measured before every write.
            self._measure_at = monotonic() + _MEASURE_SECONDS

    def truncate(self) -> None:
        """Empty the WAL, unless a reader needs it or the database has no room to grow."""
        self._measure_at = 0
        with suppress(apsw.FullError, apsw.IOError, apsw.LockedError):
            self.checkpoint_unless_busy()

    def checkpoint_unless_busy(self) -> bool:
        """Return whether the WAL is empty now."""
        wait_ms = self._db.pragma("busy_timeout")
        self._db.set_busy_timeout(0)
        try:
            return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]
        finally:
            self._db.set_busy_timeout(wait_ms)
