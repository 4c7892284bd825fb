"""The pack index, in SQL."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import starmap
from typing import Any

from msgspec.structs import astuple

from openclaw.store.sql.db import ALL_ROWS
from openclaw.store.sql.writing import MARK_DUE, SqlTables, mark_due
from openclaw.store.types import PackInfo, PackRecord

_RECORDS = """SELECT pack, position, k.key, session_id, reason, removed_at, updated_at, archived,
    events, k.id FROM removed r JOIN keys k ON k.id = r.key"""
_IS_NOT_LIVE = "NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = keys.id)"


class SqlPackIndex(SqlTables):
    def packs(self) -> list[PackInfo]:
        query = "SELECT id, name, records, live, newest FROM packs ORDER BY newest, id"
        return list(starmap(PackInfo, self._db.execute(query)))

    def add_pack(self, name: str, records: int, newest: int) -> int:
        query = "INSERT INTO packs (name, records, live, newest) VALUES (?, ?, 0, ?) RETURNING id"
        return int(self._write(query, name, records, newest)[0][0])

    def empty_pack(self, pack: int) -> None:
        with self._store.transaction():
            self._db.execute(f"{MARK_DUE} DISTINCT key FROM removed WHERE pack = ?", (pack,))
            query = f"""DELETE FROM keys WHERE id IN (SELECT key FROM removed WHERE pack = ?1)
                AND {_IS_NOT_LIVE}
                AND NOT EXISTS (SELECT 1 FROM removed r WHERE r.key = keys.id AND pack != ?1)"""
            self._db.execute(query, (pack,))
            self._db.execute("DELETE FROM removed WHERE pack = ?", (pack,))
            self._db.execute("UPDATE packs SET live = 0 WHERE id = ?", (pack,))

    def drop_pack(self, pack: int) -> None:
        with self._store.transaction():
            self.empty_pack(pack)
            self._db.execute("DELETE FROM packs WHERE id = ?", (pack,))

    def add(self, records: Sequence[PackRecord]) -> None:
        with self._store.transaction():
            unnumbered = [record for record in records if not record.row_id]
            ids = self._store.key_ids([record.key for record in unnumbered])
            for record, row_id in zip(unnumbered, ids, strict=True):
                record.row_id = row_id
            mark_due(self._db, ids)  # The others come from live rows, which changes no word.
            query = "INSERT INTO removed VALUES (?1, ?2, ?10, ?4, ?5, ?6, ?7, ?8, ?9)"
            self._db.executemany(query, map(astuple, records))
            self._adjust_live(Counter(record.pack for record in records), 1)

    def forget(self, records: Sequence[PackRecord]) -> None:
        query = "DELETE FROM removed WHERE pack = ? AND position = ? RETURNING pack, key"
        with self._store.transaction():
            gone = self._db.executemany(query, [(r.pack, r.position) for r in records]).fetchall()
            self._adjust_live(Counter(pack for pack, _ in gone), -1)
            self.release_keys([key for _, key in gone])

    def release_keys(self, row_ids: Sequence[int]) -> None:
        query = f"""DELETE FROM keys WHERE id IN carray(?) AND {_IS_NOT_LIVE}
                AND NOT EXISTS (SELECT 1 FROM removed r WHERE r.key = keys.id) RETURNING id"""
        db = self._db
        with self._store.transaction():
            mark_due(db, row_ids)
            if released := [row_id for (row_id,) in db.execute(query, (db.numbers(row_ids),))]:
                db.execute(
                    "DELETE FROM restored WHERE session IN carray(?)", (db.numbers(released),)
                )

    def _adjust_live(self, by_pack: Counter[int], sign: int) -> None:
        changes = [(sign * count, pack) for pack, count in by_pack.items()]
        self._db.executemany("UPDATE packs SET live = live + ? WHERE id = ?", changes)

    def of_key(self, key: str) -> list[PackRecord]:
        return list(self._select("k.key = ? ORDER BY removed_at DESC, updated_at DESC", key))

    def of_ids(self, row_ids: Sequence[int]) -> list[PackRecord]:
        return list(self._select("r.key IN carray(?)", self._db.numbers(row_ids)))

    def of_session_ids(self, session_ids: Sequence[str]) -> list[PackRecord]:
        listed = self._db.texts(session_ids)
        return list(self._select("session_id IN (SELECT value FROM json_each(?))", listed))

    def in_pack(self, pack: int, start: int, limit: int) -> list[PackRecord]:
        where = "pack = ? AND position >= ? ORDER BY position LIMIT ?"
        return list(self._select(where, pack, start, limit))

    def newest_first(self, before: int | None = None) -> Iterator[PackRecord]:
        where = "removed_at < ? ORDER BY removed_at DESC, pack DESC, position DESC"
        rows = self._db.scan(f"{_RECORDS} WHERE {where}", (ALL_ROWS if before is None else before,))
        return starmap(PackRecord, rows)

    def latest(self, reasons: Collection[str], before: int) -> int | None:
        query = """SELECT removed_at FROM removed WHERE reason IN (SELECT value FROM json_each(?))
            AND removed_at < ? ORDER BY 1 DESC LIMIT 1"""
        found: int | None = self._db.execute(query, (self._db.texts(reasons), before)).get
        return found

    def count_by_reason(self, removed_at: int) -> dict[str, int]:
        query = "SELECT reason, count(*) FROM removed WHERE removed_at = ? GROUP BY reason"
        return dict(self._db.execute(query, (removed_at,)).fetchall())

    def _select(self, where: str, *arguments: Any) -> Iterator[PackRecord]:
        return starmap(PackRecord, self._db.execute(f"{_RECORDS} WHERE {where}", arguments))
