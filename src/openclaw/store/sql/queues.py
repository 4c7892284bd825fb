"""The inbox, the outbox and the receipts."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import astuple

from openclaw import limits
from openclaw.batching import batched
from openclaw.store.sql.db import Db
from openclaw.store.sql.writing import SqlTables
from openclaw.store.types import OutboxItem


class SqlMessageQueues(SqlTables):
    def inbox(self, key: str) -> list[tuple[int, bytes]]:
        query = "SELECT id, body FROM inbox WHERE key = ? ORDER BY id"
        return self._db.execute(query, (key,)).fetchall()

    def change_inbox(self, key: str, removed: Sequence[int], added: Sequence[bytes]) -> None:
        with self._store.atomic():
            self._db.executemany("DELETE FROM inbox WHERE id = ?", zip(removed))
            rows = [(key, body) for body in added]
            self._db.executemany("INSERT INTO inbox (key, body) VALUES (?, ?)", rows)

    def add_to_outbox(self, items: Sequence[OutboxItem]) -> list[int]:
        query = "INSERT INTO outbox (key, at, body) VALUES (?, ?, ?) RETURNING id"
        with self._store.transaction():
            return [item_id for (item_id,) in self._db.executemany(query, map(astuple, items))]

    def outbox(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT id, body FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
        return self._db.execute(query, (after, limit)).fetchall()

    def outbox_waits(self, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT at, body FROM outbox ORDER BY id LIMIT ?"
        return self._db.execute(query, (limit,)).fetchall()

    def acknowledge(self, ids: Sequence[int]) -> int:
        query = "DELETE FROM outbox WHERE id IN carray(?) RETURNING id"
        return len(self._write(query, self._db.numbers(ids)))

    def receipt(self, digest: bytes) -> bytes | None:
        query = "SELECT body FROM receipts WHERE digest = ?"
        body: bytes | None = self._db.execute(query, (digest,)).get
        return body

    def add_receipts(self, receipts: Mapping[bytes, OutboxItem]) -> None:
        with self._store.atomic():
            write_receipts(self._db, receipts)

    def expire_receipts(self, before: int) -> None:
        # Ids rise with time, so the old ones are found at the start without an index.
        oldest = f"SELECT id FROM receipts ORDER BY id LIMIT {limits.BATCH_ROWS_MAX}"
        query = f"DELETE FROM receipts WHERE id IN ({oldest}) AND at < ? RETURNING id"
        while self._write(query, before):
            pass

    def erase_replies(self, is_wanted: Callable[[bytes], bool]) -> None:
        for table in ("outbox", "receipts"):
            rows = self._db.scan(f"SELECT id, body FROM {table} ORDER BY id")
            self._delete(table, [number for number, body in rows if is_wanted(body)])

    def erase(self, keys: Sequence[str]) -> None:
        listed = self._db.texts(keys)
        for table in ("inbox", "outbox", "receipts", "cron_runs"):
            query = f"SELECT id FROM {table} WHERE key IN (SELECT value FROM json_each(?))"
            self._delete(table, [number for (number,) in self._db.execute(query, (listed,))])

    def _delete(self, table: str, ids: Sequence[int]) -> None:
        """The caller has found the ids first, so that no other writer waits for its scan."""
        for batch in batched(ids):
            query = f"DELETE FROM {table} WHERE id IN carray(?) RETURNING id"
            self._write(query, self._db.numbers(batch))


def write_receipts(db: Db, receipts: Mapping[bytes, OutboxItem]) -> None:
    query = """INSERT INTO receipts (digest, key, at, body) VALUES (?, ?, ?, ?)
        ON CONFLICT (digest) DO UPDATE SET body = excluded.body"""
    db.executemany(query, [(digest, r.key, r.at, r.body) for digest, r in receipts.items()])
