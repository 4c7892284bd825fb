"""A copy of a file that holds still while a backup reads it, whatever happens to the file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from msgspec import Struct

from openclaw import files, limits
from openclaw.errors import CorruptStoreError, StoreError
from openclaw.store.packs.storage import looks_like_pack
from openclaw.store.sqlite.connection import copy_database, is_ours
from openclaw.store.sqlite.recovery import is_sound, passes_quick_check

_IN_MEMORY_BYTES_MAX = 16 * limits.MIB
_ATTEMPTS_MAX = 3


class StableCopy(Struct):
    file: IO[bytes]
    size: int
    status: os.stat_result
    database: str | None = None  # the path of the copy, if SQLite made it

    def is_corrupt(self) -> bool:
        """For a store's database, which is corrupt if SQLite could not even copy it."""
        if self.database is None:
            return bool(self.size)
        return not (is_sound if is_ours(self.database) else passes_quick_check)(self.database)


@contextmanager
def stable_copy(source: str, scratch_parent: str) -> Iterator[StableCopy | None]:
    """Yield None if the file has vanished."""
    with ExitStack() as stack:
        database = None
        if source.endswith(".sqlite") and files.size_of(source):
            scratch = tempfile.TemporaryDirectory(prefix=".openclaw-backup-", dir=scratch_parent)
            database = _copied_by_sqlite(source, f"{stack.enter_context(scratch)}/copy")
        try:
            file = stack.enter_context(open(database or source, "rb"))
        except files.VANISHED:
            file = None
        if file is None:
            yield None
        elif database or looks_like_pack(source):  # Nothing writes to these.
            status = os.fstat(file.fileno())
            yield StableCopy(file, status.st_size, status, database)
        else:
            with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES_MAX, dir=scratch_parent) as spool:
                yield _spooled(file, spool)


def _copied_by_sqlite(source: str, target: str) -> str | None:
    """If SQLite cannot read the file or encode its name, the backup takes the raw bytes."""
    attempts = _ATTEMPTS_MAX
    while files.size_of(source):
        try:
            copy_database(source, target)
        except (CorruptStoreError, UnicodeEncodeError):
            break
        except StoreError:  # The file or its WAL may have vanished as SQLite was opening them.
            if not (attempts := attempts - 1):
                raise
            files.remove(target)
        else:
            return target
    return None


def _spooled(file: IO[bytes], spool: IO[bytes]) -> StableCopy:
    """Read the file again if it changed meanwhile. One that never rests is taken as it was read."""
    for _ in range(_ATTEMPTS_MAX):
        before = os.fstat(file.fileno())
        spool.seek(0)
        size = 0
        while data := os.pread(file.fileno(), min(limits.MIB, before.st_size - size), size):
            size += spool.write(data)
        after = os.fstat(file.fileno())
        if (size, before.st_mtime_ns) == (after.st_size, after.st_mtime_ns):
            break
    spool.seek(0)
    return StableCopy(spool, size, after)
