"""Packs in the database, in parts of one size."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache, partial

from openclaw import limits
from openclaw.errors import StoreError
from openclaw.store.packs.format import checksum
from openclaw.store.packs.storage import PackBytes, open_file
from openclaw.store.postgres import locks
from openclaw.store.postgres.db import PostgresDb

_PART_BYTES = 256 * limits.KIB


class _StoredBytes:
    def __init__(self, db: PostgresDb, name: str, shown: str, size: int) -> None:
        self.name, self.size = shown, size
        self._part = lru_cache(4)(partial(_read_part, db, name))

    def read(self, offset: int, length: int) -> bytes:
        first, start = divmod(offset, _PART_BYTES)
        numbers = range(first, (min(offset + length, self.size) - 1) // _PART_BYTES + 1)
        return b"".join(map(self._part, numbers))[start : start + length]

    def whole(self) -> AbstractContextManager[bytes]:
        return nullcontext(self.read(0, self.size))


def _read_part(db: PostgresDb, name: str, number: int) -> bytes:
    query = "SELECT data FROM pack_parts WHERE name = ? AND number = ?"
    return db.execute(query, (name, number)).get or b""


class PostgresPackStorage:
    def __init__(self, db: PostgresDb, store_path: str) -> None:
        self._db, self._store_path = db, store_path

    def path(self, name: str) -> str:
        return f"{self._store_path}/{name}"

    def names(self) -> list[str]:
        query = "SELECT name FROM pack_parts WHERE number = 0 ORDER BY name"
        return [name for (name,) in self._db.execute(query)]

    def size(self, name: str) -> int:
        query = f"""SELECT number * {_PART_BYTES} + length(data) FROM pack_parts WHERE name = ?
            ORDER BY number DESC LIMIT 1"""
        return self._db.execute(query, (name,)).get or 0

    def open(self, name: str) -> AbstractContextManager[PackBytes]:
        if not (size := self.size(name)):
            raise FileNotFoundError(name)
        return nullcontext(_StoredBytes(self._db, name, self.path(name), size))

    @contextmanager
    def staged(self, name: str) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="openclaw-pack-") as folder:
            yield f"{folder}/{name}"
            with open_file(f"{folder}/{name}") as file:
                self._upload(name, file)

    def _upload(self, name: str, file: PackBytes) -> None:
        """Use a separate connection and take no lock, so that no gateway waits for the upload."""
        db = PostgresDb(self._db.pool, self._db.schema)
        with db.transaction("BEGIN"):
            for number, offset in enumerate(range(0, file.size, _PART_BYTES)):
                part = name, number, file.read(offset, _PART_BYTES)
                db.execute("INSERT INTO pack_parts VALUES (?, ?, ?)", part)
            if checksum(_StoredBytes(db, name, name, file.size)) != checksum(file):
                raise StoreError(f"{self.path(name)} does not read back as written")

    def remove(self, name: str) -> None:
        locks.check_held(self._db)
        self._db.execute("DELETE FROM pack_parts WHERE name = ?", (name,))

    def remove_unfinished(self) -> None:
        """A pack is uploaded in one transaction, so none is ever unfinished."""
