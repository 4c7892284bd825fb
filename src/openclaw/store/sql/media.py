"""Attachments. A file is kept in parts, so that copying a table never holds many whole files."""

from collections.abc import Collection, Sequence

from openclaw import limits
from openclaw.batching import batched
from openclaw.store.sql.writing import SqlTables
from openclaw.store.types import MediaFile

_PART_BYTES = 64 * limits.KIB
_ADD_PART = "INSERT INTO media (digest, part, data) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
_REFER = """INSERT INTO media_refs (key, name, digest, is_doubted) VALUES (?, ?, ?, 0)
    ON CONFLICT (key, name) DO UPDATE SET is_doubted = 0"""


class SqlMediaStore(SqlTables):
    def add(self, key: str, files: Sequence[MediaFile]) -> None:
        db = self._db
        with self._store.transaction():
            for file in files:
                if not db.execute(
                    "SELECT 1 FROM media WHERE digest = ? LIMIT 1", (file.digest,)
                ).get:
                    starts = enumerate(range(0, len(file.data) or 1, _PART_BYTES))
                    parts = [(file.digest, n, file.data[at : at + _PART_BYTES]) for n, at in starts]
                    db.executemany(_ADD_PART, parts)
                db.execute(_REFER, (key, file.name, file.digest))

    def _references(self, key: str) -> list[tuple[str, str, int]]:
        query = "SELECT name, digest, is_doubted FROM media_refs WHERE key = ? ORDER BY name"
        return self._db.execute(query, (key,)).fetchall()

    def share(self, source: str, target: str, names: Collection[str]) -> None:
        with self._store.transaction():
            for name, digest, _ in self._references(source):
                if name in names:
                    self._db.execute(_REFER, (target, name, digest))

    def names(self, key: str) -> list[str]:
        return [name for name, _, _ in self._references(key)]

    def read(self, key: str, name: str) -> bytes | None:
        query = """SELECT data FROM media_refs r JOIN media m ON m.digest = r.digest
            WHERE r.key = ? AND r.name = ? ORDER BY part"""
        parts = [data for (data,) in self._db.execute(query, (key, name))]
        return b"".join(parts) if parts else None

    def size_bytes(self) -> int:
        return int(self._db.execute("SELECT sum(length(data)) FROM media").get or 0)

    def doubt(self, keys: Sequence[str]) -> None:
        query = """UPDATE media_refs SET is_doubted = 1
            WHERE key IN (SELECT value FROM json_each(?)) RETURNING is_doubted"""
        if self._db.execute("SELECT 1 FROM media_refs LIMIT 1").get:
            for batch in batched(keys):
                self._write(query, self._db.texts(batch))

    def doubted(self) -> list[str]:
        query = "SELECT DISTINCT key FROM media_refs WHERE is_doubted = 1"
        return [key for (key,) in self._db.execute(query)]

    def settle(self, key: str, in_use: Collection[str]) -> None:
        unused = """DELETE FROM media WHERE digest = ?1
            AND NOT EXISTS (SELECT 1 FROM media_refs WHERE digest = ?1)"""
        with self._store.transaction():
            for name, digest, is_doubted in self._references(key):
                if is_doubted and name not in in_use:
                    self._db.execute(
                        "DELETE FROM media_refs WHERE key = ? AND name = ?", (key, name)
                    )
                    self._db.execute(unused, (digest,))
            self._db.execute("UPDATE media_refs SET is_doubted = 0 WHERE key = ?", (key,))
