"""The inbox, the outbox and the receipts."""

from collections.abc import Mapping, Sequence
from typing import Any

import apsw
import msgspec
from msgspec.structs import astuple

from openclaw import limits
from openclaw.store.sqlite.connection import bound
from openclaw.store.sqlite.writing import SqliteWriter
from openclaw.store.types import Letter


class SqliteMail:
    def __init__(self, db: apsw.Connection, store: SqliteWriter) -> None:
        self._db, self._store = db, store

    def inbox(self, key: str) -> list[tuple[int, bytes]]:
        query = "SELECT id, body FROM inbox WHERE key = ? ORDER BY id"
        rows: list[Any] = self._db.execute(query, (key,)).fetchall()
        return rows

    def change_inbox(self, key: str, taken: Sequence[int], added: Sequence[bytes]) -> None:
        with self._store.whole():
            self._db.executemany("DELETE FROM inbox WHERE id = ?", zip(taken))
            self._db.executemany("INSERT INTO inbox VALUES (NULL, ?, ?)", ((key, b) for b in added))

    def post(self, letters: Sequence[Letter]) -> list[int]:
        query = "INSERT INTO outbox VALUES (NULL, ?, ?, ?) RETURNING id"
        with self._store.transaction():
            return [
                letter_id for (letter_id,) in self._db.executemany(query, map(astuple, letters))
            ]

    def waiting(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT id, body FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
        rows: list[Any] = self._db.execute(query, (after, limit)).fetchall()
        return rows

    def acknowledge(self, ids: Sequence[int]) -> int:
        with self._store.transaction():
            self._db.execute("DELETE FROM outbox WHERE id IN carray(?)", (bound(ids),))
            return self._db.changes()

    def receipt(self, digest: bytes) -> bytes | None:
        query = "SELECT body FROM receipts WHERE digest = ?"
        body: bytes | None = self._db.execute(query, (digest,)).get
        return body

    def add_receipts(self, receipts: Mapping[bytes, Letter]) -> None:
        rows = [(digest, *astuple(letter)) for digest, letter in receipts.items()]
        with self._store.whole():
            self._db.executemany("INSERT OR REPLACE INTO receipts VALUES (NULL, ?, ?, ?, ?)", rows)

    def expire_receipts(self, before: int) -> None:
        # Ids rise with time, so the old ones are found at the start without an index.
        oldest = f"SELECT id FROM receipts ORDER BY id LIMIT {limits.BATCH_ROWS_MAX}"
        while True:
            with self._store.transaction():
                self._db.execute(
                    f"DELETE FROM receipts WHERE id IN ({oldest}) AND at < ?", (before,)
                )
                if not self._db.changes():
                    return

    def erase(self, keys: Sequence[str]) -> None:
        listed = (msgspec.json.encode(keys).decode(),)
        with self._store.transaction():
            for table in ("inbox", "outbox", "receipts", "cron_runs"):
                query = f"DELETE FROM {table} WHERE key IN (SELECT value FROM json_each(?))"
                self._db.execute(query, listed)
