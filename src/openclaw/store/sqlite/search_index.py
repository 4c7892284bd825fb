"""The search index: FTS5, with the id `transcript << 32 | position` for each message."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import starmap
from typing import Any

import apsw
import msgspec

from openclaw import limits
from openclaw.sessions.entry import Row
from openclaw.store.sqlite.connection import bound
from openclaw.store.sqlite.streams import SPAN, StoredEvents
from openclaw.store.sqlite.writing import SqliteWriter
from openclaw.store.types import Holder, Indexed, Match, Sought, Unindexed

_DUE_MAX = 4096  # transcripts that the watermark passes in one step
_UNSEEN = "FROM transcripts WHERE id > (SELECT searched FROM counters)"
_HOLDERS = """SELECT s.id, k.key, s.updated_at, s.flags, e.json, u.generation,
    t.session_id, t.events, t.tail_bytes FROM (
        SELECT id AS session, 0 AS generation FROM sessions WHERE transcript = ?1
        UNION ALL SELECT session, (SELECT count(*) FROM generations later
            WHERE later.session = g.session AND later.position >= g.position)
        FROM generations g WHERE transcript = ?1
    ) u CROSS JOIN sessions s ON s.id = u.session CROSS JOIN keys k ON k.id = s.id
    CROSS JOIN entries e ON e.id = s.id CROSS JOIN transcripts t ON t.id = ?1"""


class SqliteSearchIndex:
    def __init__(self, db: apsw.Connection, store: SqliteWriter) -> None:
        self._db, self._store = db, store

    def alone(self) -> AbstractContextManager[None]:
        return nullcontext()  # `add` finds out what another process has done meanwhile

    def try_alone(self) -> bool:
        return True

    def is_behind(self) -> bool:
        query = f"SELECT EXISTS (SELECT 1 FROM search_due) OR EXISTS (SELECT 1 {_UNSEEN})"
        return bool(self._db.execute(query).get)

    def count_due(self) -> int:
        query = f"SELECT (SELECT count(*) FROM search_due) + (SELECT count(*) {_UNSEEN})"
        return int(self._db.execute(query).get)

    def due(self) -> Iterator[Unindexed]:
        rows = self._db.execute(
            """SELECT t.id, t.events, t.tail_bytes, ifnull(p.events, 0), p.leaf, p.is_branched
            FROM search_due d CROSS JOIN transcripts t ON t.id = d.transcript
            LEFT JOIN search_progress p ON p.transcript = t.id ORDER BY d.transcript"""
        )
        for ref, count, tail_bytes, done, leaf, is_branched in rows:
            events = StoredEvents(self._db, ref, count, tail_bytes)
            yield Unindexed(ref, events, done, leaf, bool(is_branched))

    def add(self, batch: Sequence[Indexed]) -> None:
        db = self._db
        with self._store.whole():
            stored: dict[int, tuple[int, int]] = {
                ref: (done, count)
                for ref, done, count in db.execute(
                    """SELECT t.id, ifnull(p.events, 0), t.events FROM carray(?)
                    CROSS JOIN transcripts t ON t.id = value
                    LEFT JOIN search_progress p ON p.transcript = t.id""",
                    (bound([each.ref for each in batch]),),
                )
            }
            batch = [each for each in batch if stored.get(each.ref, (-1,))[0] == each.start]
            self._add_messages(batch)
            db.executemany(
                "INSERT OR REPLACE INTO search_progress VALUES (?, ?, ?, ?)",
                [(each.ref, each.stop, each.leaf, each.is_branched) for each in batch],
            )
            done = [e.ref for e in batch if e.is_complete and e.stop == stored[e.ref][1]]
            db.execute("DELETE FROM search_due WHERE transcript IN carray(?)", (bound(done),))
            self._move_watermark()

    def _add_messages(self, batch: Sequence[Indexed]) -> None:
        rows = [
            (each.ref << 32 | position, at, words)
            for each in batch
            for position, at, words in each.messages
        ]
        self._db.executemany("INSERT INTO search_messages VALUES (?1, ?2, ?3 IS NULL)", rows)
        self._db.executemany("INSERT INTO search_words (rowid, words) VALUES (?1, ?3)", rows)
        self._db.executemany(
            f"UPDATE search_messages SET is_abandoned = id & 0xffffffff IN carray(?2) WHERE {SPAN}",
            [(each.ref, bound(each.abandoned)) for each in batch if each.abandoned is not None],
        )

    def _move_watermark(self) -> None:
        most = self._store.pace.rows if self._store.pace else _DUE_MAX
        last = self._db.execute(
            f"""SELECT max(id) FROM (SELECT id {_UNSEEN} ORDER BY id LIMIT ?1)
            WHERE NOT EXISTS (SELECT 1 FROM search_due d, counters WHERE d.transcript <= searched
                LIMIT 1 OFFSET ?1)""",
            (most,),
        ).get
        if last:
            self._db.execute(
                f"""INSERT OR IGNORE INTO search_due SELECT id {_UNSEEN} AND id <= :last AND events
                > ifnull((SELECT events FROM search_progress WHERE transcript = id), 0);
                UPDATE counters SET searched = :last""",
                {"last": last},
            )

    def has_stale(self) -> bool:
        return bool(self._db.execute("SELECT EXISTS (SELECT 1 FROM search_stale)").get)

    def is_mostly_stale(self) -> bool:
        query = "SELECT 2 * (SELECT count(*) FROM search_stale) > count(*) FROM search_progress"
        return self.has_stale() and bool(self._db.execute(query).get)

    def drop_stale(self, limit: int) -> bool:
        if not self.has_stale():
            return False
        db = self._db
        with self._store.whole():
            refs = [ref for (ref,) in db.execute("SELECT * FROM search_stale LIMIT ?", (limit,))]
            ids = [
                message
                for (message,) in db.execute(
                    """SELECT id FROM carray(?) CROSS JOIN search_messages
                    ON id BETWEEN value << 32 AND (value << 32) + 0xffffffff LIMIT ?""",
                    (bound(refs), limit),
                )
            ]
            emptied = [ref for ref in refs if len(ids) < limit or ref < ids[-1] >> 32]
            db.executemany("DELETE FROM search_words WHERE rowid = ?", zip(ids))
            db.execute(
                """DELETE FROM search_messages WHERE id IN carray(:ids);
                DELETE FROM search_progress WHERE transcript IN carray(:refs);
                DELETE FROM search_stale WHERE transcript IN carray(:refs)""",
                {"ids": bound(ids), "refs": bound(emptied)},
            )
        return True

    def merge(self, pages: int) -> bool:
        with self._store.whole():
            before = self._db.total_changes()
            self._command("merge", pages)
            return self._db.total_changes() - before >= 2

    def scrub(self) -> None:
        """A deleted word stays in its segment until that is written anew."""
        with self._store.transaction():
            while self.drop_stale(limits.SCAN_ROWS_MAX):
                pass
            self._command("optimize")

    def clear(self) -> None:
        with self._store.transaction():
            self._command("delete-all")
            self._db.execute(
                """DELETE FROM search_messages; DELETE FROM search_progress; DELETE FROM search_due;
                DELETE FROM search_stale; UPDATE counters SET searched = 0"""
            )

    def _command(self, name: str, argument: int | None = None) -> None:
        query = "INSERT INTO search_words (search_words, rank) VALUES (?, ?)"
        self._db.execute(query, (name, argument))

    def transcripts_of(self, keys: Sequence[str]) -> list[int]:
        rows = self._db.execute(
            """WITH k AS (SELECT keys.id FROM json_each(?) CROSS JOIN keys ON keys.key = value)
            SELECT transcript FROM sessions WHERE id IN k
            UNION SELECT transcript FROM generations WHERE session IN k""",
            (msgspec.json.encode(keys).decode(),),
        )
        return [ref for (ref,) in rows]

    def ranked(self, sought: Sought, refs: Sequence[int] | None) -> Generator[Match]:
        # A word holds no quote, so nothing in a phrase can be syntax.
        joint = b" OR " if sought.is_any_enough else b" AND "
        words = joint.join([b'"%b"' % phrase for phrase in sought.phrases]).decode()
        arguments: list[Any] = [words, sought.since, sought.until]
        among = ""
        if refs:
            among = "AND w.rowid BETWEEN ? AND ? AND w.rowid >> 32 IN carray(?)"
            arguments += (min(refs) << 32, (max(refs) << 32) + 0xFFFFFFFF, bound(refs))
        cursor = self._db.execute(
            f"""SELECT id >> 32, id & 0xffffffff, -bm25(search_words) AS score
            FROM search_words w CROSS JOIN search_messages ON id = w.rowid
            WHERE search_words MATCH ? AND at BETWEEN ? AND ? AND NOT is_abandoned {among}
            ORDER BY score DESC, at DESC, id DESC""",
            arguments,
        )
        try:
            yield from starmap(Match, cursor)
        finally:
            cursor.close(force=True)

    def holders(self, ref: int) -> list[Holder]:
        holders = [
            Holder(Row(*row), generation, session_id, StoredEvents(self._db, ref, count, tail))
            for *row, generation, session_id, count, tail in self._db.execute(_HOLDERS, (ref,))
        ]
        return sorted(holders, key=Holder.order)
