"""The search index's bookkeeping, and the token usage that is collected with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from operator import itemgetter

import msgspec

from openclaw.errors import CorruptStoreError
from openclaw.sessions.token_usage import Spending
from openclaw.store.search.types import Due, KeyChange, KeyProgress
from openclaw.store.sql.db import LOW, Db

IN_SLOT = f"session = ?1 AND place BETWEEN ?2 << 32 AND (?2 << 32) + {LOW}"
_PROGRESS = msgspec.msgpack.Decoder(KeyProgress)


class SqlSearchIndex(ABC):
    def __init__(self, db: Db, writing: Callable[[], AbstractContextManager[None]]) -> None:
        self._db, self._writing = db, writing

    @abstractmethod
    def is_sound(self) -> bool: ...

    def is_behind(self) -> bool:
        return bool(self.unindexed(1, None)) or not self.is_sound()

    def count_due(self) -> int:
        return int(self._db.execute("SELECT count(DISTINCT session) FROM search_due").get)

    def due(self, limit: int, after: int = 0, *, only_indexed: bool = False) -> list[Due]:
        indexed = "AND EXISTS (SELECT 1 FROM search_progress p WHERE p.session = d.session)"
        query = f"""SELECT session, mark FROM search_due WHERE session IN (
                SELECT DISTINCT session FROM search_due d WHERE session > ?
                {indexed if only_indexed else ""} ORDER BY session LIMIT ?
            ) ORDER BY session"""
        rows = self._db.execute(query, (after, limit))
        return [Due(key, [mark for _, mark in own]) for key, own in groupby(rows, itemgetter(0))]

    def unindexed(self, limit: int, sessions: Sequence[int] | None) -> list[int]:
        db = self._db
        if sessions is None:
            rows = db.execute("SELECT DISTINCT session FROM search_due LIMIT ?", (limit,))
        else:
            query = "SELECT DISTINCT session FROM search_due WHERE session IN carray(?) LIMIT ?"
            rows = db.execute(query, (db.numbers(sessions), limit))
        return [session for (session,) in rows]

    def progress(self, sessions: Sequence[int]) -> dict[int, tuple[int, KeyProgress]]:
        query = """SELECT session, part, transcripts FROM carray(?)
            CROSS JOIN search_progress ON session = value"""
        rows = self._db.execute(query, (self._db.numbers(sessions),))
        try:
            return {session: (part, _PROGRESS.decode(packed)) for session, part, packed in rows}
        except msgspec.DecodeError:
            raise CorruptStoreError(
                "the records of the search index are corrupt: "
                "run `openclaw doctor --session-sqlite recover`"
            ) from None

    def key_names(self, sessions: Sequence[int]) -> dict[int, str]:
        query = "SELECT id, key FROM keys WHERE id IN carray(?)"
        return dict(self._db.execute(query, (self._db.numbers(sessions),)).fetchall())

    def _record(self, changes: Sequence[KeyChange]) -> None:
        """Store everything of the changes but their words."""
        db = self._db
        slots = [(each.due.session, slot) for each in changes for slot in each.dropped]
        db.executemany(f"DELETE FROM token_usage WHERE {IN_SLOT}", slots)
        db.executemany(
            f"INSERT INTO token_usage VALUES (?{', ?' * 15}) ON CONFLICT DO NOTHING",
            [
                _usage_row(change.due.session, each)
                for change in changes
                for each in change.spending
            ],
        )
        kept = [each for each in changes if each.progress.transcripts]
        db.executemany(
            """INSERT INTO search_progress VALUES (?, ?, ?, ?) ON CONFLICT (session) DO UPDATE
            SET parent = excluded.parent, transcripts = excluded.transcripts""",
            [(c.due.session, c.part, c.parent, msgspec.msgpack.encode(c.progress)) for c in kept],
        )
        gone = [(each.due.session,) for each in changes if not each.progress.transcripts]
        db.executemany("DELETE FROM search_progress WHERE session = ?", gone)
        done = [(c.due.session, mark) for c in changes if c.is_complete for mark in c.due.marks]
        db.executemany("DELETE FROM search_due WHERE session = ? AND mark = ?", done)

    def keys(self, prefix: str, part: str = "") -> list[tuple[int, str]]:
        query = "SELECT id, key FROM keys WHERE key >= ? AND key < ? AND instr(key, ?) > 0"
        return self._db.execute(query, (prefix, prefix + "\U0010ffff" * 2, part)).fetchall()

    def key_ids(self, keys: Sequence[str]) -> list[int]:
        query = "SELECT k.id FROM json_each(?) CROSS JOIN keys k ON k.key = value"
        return [row_id for (row_id,) in self._db.execute(query, (self._db.texts(keys),))]

    def children(self, parent: str) -> list[str]:
        query = "SELECT k.key FROM search_progress JOIN keys k ON k.id = session WHERE parent = ?"
        return [key for (key,) in self._db.execute(query, (parent,))]

    def spending(self, since: int, until: int) -> Iterator[tuple[int, Spending]]:
        query = "SELECT * FROM token_usage WHERE at BETWEEN ? AND ? ORDER BY at, session, place"
        for row in self._db.scan(query, (since, until)):
            place, at, identity, author, provider, model = row[1:7]
            yield (
                row[0],
                Spending(
                    place, at, identity, author, provider, model, row[7:11], row[11], row[12:]
                ),
            )


def _usage_row(session: int, each: Spending) -> tuple[int | str, ...]:
    names = each.author, each.provider, each.model
    return session, each.place, each.at, each.identity, *names, *each.tokens, each.cost, *each.costs
