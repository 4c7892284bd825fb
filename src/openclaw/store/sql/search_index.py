"""The search index's bookkeeping. A message's id is `transcript << 32 | position`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from openclaw.sessions.entry import Row
from openclaw.store.sql.db import LOW, SPAN, Db
from openclaw.store.sql.streams import StoredEvents
from openclaw.store.types import Indexed, TranscriptOwner, Unindexed

_OWNERS = """SELECT s.id, k.key, s.updated_at, s.flags, e.json, u.generation,
    t.session_id, t.events, t.tail_bytes FROM (
        SELECT id AS session, 0 AS generation FROM sessions WHERE transcript = ?1
        UNION ALL SELECT session, (SELECT count(*) FROM generations later
            WHERE later.session = g.session AND later.position >= g.position)
        FROM generations g WHERE transcript = ?1
    ) u CROSS JOIN sessions s ON s.id = u.session CROSS JOIN keys k ON k.id = s.id
    CROSS JOIN entries e ON e.id = s.id CROSS JOIN transcripts t ON t.id = ?1"""


class SqlSearchIndex(ABC):
    def __init__(self, db: Db, writing: Callable[[], AbstractContextManager[None]]) -> None:
        self._db, self._writing = db, writing

    @abstractmethod
    def _add_words(self, rows: list[tuple[int, int, bytes]]) -> None: ...
    @abstractmethod
    def _drop_words(self, ids: list[int]) -> None: ...

    def is_behind(self) -> bool:
        return self.has_due()

    def has_due(self) -> bool:
        return bool(self._db.execute("SELECT EXISTS (SELECT 1 FROM search_due)").get)

    def count_due(self) -> int:
        return int(self._db.execute("SELECT count(DISTINCT transcript) FROM search_due").get)

    def due(self) -> Iterator[Unindexed]:
        rows = self._db.scan(
            """SELECT t.id, t.events, t.tail_bytes, coalesce(p.events, 0), p.leaf, p.is_branched
            FROM (SELECT DISTINCT transcript FROM search_due ORDER BY 1) d
            CROSS JOIN transcripts t ON t.id = d.transcript
            LEFT JOIN search_progress p ON p.transcript = t.id ORDER BY d.transcript"""
        )
        for ref, count, tail_bytes, done, leaf, is_branched in rows:
            events = StoredEvents(self._db, ref, count, tail_bytes)
            yield Unindexed(ref, events, done, leaf, bool(is_branched))

    def add(self, batch: Sequence[Indexed]) -> None:
        db = self._db
        with self._writing():
            query = """SELECT t.id, coalesce(p.events, 0) FROM carray(?)
                CROSS JOIN transcripts t ON t.id = value
                LEFT JOIN search_progress p ON p.transcript = t.id"""
            done = dict(db.execute(query, (db.numbers([each.ref for each in batch]),)).fetchall())
            batch = [each for each in batch if done.get(each.ref) == each.start]
            self._add_messages(batch)
            db.executemany(
                """INSERT INTO search_progress VALUES (?, ?, ?, ?) ON CONFLICT (transcript) DO
                UPDATE SET events = excluded.events, leaf = excluded.leaf,
                is_branched = excluded.is_branched""",
                [(each.ref, each.stop, each.leaf, each.is_branched) for each in batch],
            )
            query = """DELETE FROM search_due WHERE transcript IN carray(?) AND NOT EXISTS (
                    SELECT 1 FROM transcripts t CROSS JOIN search_progress p ON p.transcript = t.id
                    WHERE t.id = search_due.transcript AND t.events > p.events)"""
            db.execute(query, (db.numbers([each.ref for each in batch if each.is_complete]),))

    def _add_messages(self, batch: Sequence[Indexed]) -> None:
        db = self._db
        rows = [
            (each.ref << 32 | position, at, words)
            for each in batch
            for position, at, words in each.messages
        ]
        db.executemany("INSERT INTO search_messages VALUES (?, ?, 0)", [row[:2] for row in rows])
        self._add_words(rows)
        for each in batch:
            if each.abandoned is not None:
                query = f"""UPDATE search_messages SET is_abandoned =
                    CASE WHEN id & {LOW} IN carray(?2) THEN 1 ELSE 0 END WHERE {SPAN}"""
                db.execute(query, (each.ref, db.numbers(each.abandoned)))

    def has_stale(self) -> bool:
        return bool(self._db.execute("SELECT EXISTS (SELECT 1 FROM search_stale)").get)

    def drop_stale(self, limit: int) -> bool:
        if not self.has_stale():
            return False
        db = self._db
        with self._writing():
            stale = db.execute("SELECT transcript FROM search_stale ORDER BY 1 LIMIT ?", (limit,))
            refs = [ref for (ref,) in stale]
            query = f"""SELECT id FROM carray(?) CROSS JOIN search_messages
                ON id BETWEEN value << 32 AND (value << 32) + {LOW} LIMIT ?"""
            ids = [message for (message,) in db.execute(query, (db.numbers(refs), limit))]
            self._drop_words(ids)
            db.execute("DELETE FROM search_messages WHERE id IN carray(?)", (db.numbers(ids),))
            for table in ("search_progress", "search_stale"):
                query = f"""DELETE FROM {table} WHERE transcript IN carray(?) AND NOT EXISTS (
                        SELECT 1 FROM search_messages
                        WHERE id BETWEEN transcript << 32 AND (transcript << 32) + {LOW})"""
                db.execute(query, (db.numbers(refs),))
        return True

    def transcripts_of(self, keys: Sequence[str]) -> list[int]:
        rows = self._db.execute(
            """WITH k AS (SELECT keys.id FROM json_each(?) CROSS JOIN keys ON keys.key = value)
            SELECT transcript FROM k CROSS JOIN sessions s ON s.id = k.id
            UNION SELECT transcript FROM k CROSS JOIN generations ON session = k.id""",
            (self._db.texts(keys),),
        )
        return [ref for (ref,) in rows]

    def owners(self, ref: int) -> list[TranscriptOwner]:
        owners = []
        for *row, generation, session_id, count, tail_bytes in self._db.execute(_OWNERS, (ref,)):
            events = StoredEvents(self._db, ref, count, tail_bytes)
            owners.append(TranscriptOwner(Row(*row), generation, session_id, events))
        return sorted(owners, key=TranscriptOwner.order)
