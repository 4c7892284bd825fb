"""The search index in FTS5. Transcripts above a watermark are due, so an import marks none."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import dropwhile, starmap
from math import inf
from typing import Any

from openclaw import limits
from openclaw.store.sql.db import LOW
from openclaw.store.sql.search_index import SqlSearchIndex
from openclaw.store.sqlite.connection import SqliteDb
from openclaw.store.sqlite.journaled_reads import JournaledReader
from openclaw.store.types import Indexed, Match, SearchTerms, TranscriptOwner

_DUE_MAX = 4096  # transcripts that the watermark passes in one step
_MANY_MATCHES, _BEST_MATCHES = 800, 64
_IS_WANTED = "at BETWEEN ? AND ? AND NOT is_abandoned"
_UNSEEN = "FROM transcripts WHERE id > (SELECT searched FROM counters)"


class SqliteSearchIndex(SqlSearchIndex):
    _db: SqliteDb
    has_own_transactions = False

    def __init__(self, db: SqliteDb, store: JournaledReader) -> None:
        super().__init__(db, store.atomic)
        self._store = store

    def lock(self) -> AbstractContextManager[None]:
        return nullcontext()  # `add` skips what another process has indexed meanwhile.

    def try_lock(self) -> AbstractContextManager[bool]:
        return nullcontext(True)

    def is_behind(self) -> bool:
        with self._store.snapshot():
            return self._store.has_unfolded_sessions() or self.has_due()

    def has_due(self) -> bool:
        return super().has_due() or bool(self._db.execute(f"SELECT 1 {_UNSEEN} LIMIT 1").get)

    def count_due(self) -> int:
        return super().count_due() + int(self._db.execute(f"SELECT count(*) {_UNSEEN}").get)

    def add(self, batch: Sequence[Indexed]) -> None:
        with self._writing():
            super().add(batch)
            self._move_watermark()

    def owners(self, ref: int) -> list[TranscriptOwner]:
        store = self._store
        with store.snapshot():
            owners = super().owners(ref)
            for owner in owners if store.has_unfolded_sessions() else ():
                store.with_journal([owner.row])
                owner.events = store.events_with_journal(owner.row.id, ref, owner.events)
        return owners

    def _add_words(self, rows: list[tuple[int, int, bytes]]) -> None:
        self._db.executemany("INSERT INTO search_words (rowid, words) VALUES (?1, ?3)", rows)

    def _drop_words(self, ids: list[int]) -> None:
        self._db.executemany("DELETE FROM search_words WHERE rowid = ?", zip(ids))

    def _move_watermark(self) -> None:
        most = self._store.pace.rows if self._store.pace else _DUE_MAX
        sql = f"""SELECT max(id) FROM (SELECT id {_UNSEEN} ORDER BY id LIMIT ?1) WHERE NOT EXISTS (
                SELECT 1 FROM search_due d, counters WHERE d.transcript <= searched
                LIMIT 1 OFFSET ?1)"""
        if last := self._db.execute(sql, (most,)).get:
            self._db.execute(
                f"""INSERT OR IGNORE INTO search_due SELECT id {_UNSEEN} AND id <= :last AND events
                > ifnull((SELECT events FROM search_progress WHERE transcript = id), 0);
                UPDATE counters SET searched = :last""",
                {"last": last},
            )

    def merge(self, pages: int) -> bool:
        with self._writing():
            before = self._db.total_changes()
            self._command("merge", pages)
            return self._db.total_changes() - before >= 2

    def scrub(self) -> None:
        """Erase the words of deleted messages, which FTS5 keeps until it rewrites their segment."""
        with self._store.transaction():
            self.shrink()
            while self.drop_stale(limits.SCAN_ROWS_MAX):
                pass
            self._command("optimize")

    def shrink(self) -> None:
        query = "SELECT 2 * (SELECT count(*) FROM search_stale) > count(*) FROM search_progress"
        if self._store.pace or not (self.has_stale() and self._db.execute(query).get):
            return
        with self._store.transaction():
            self._command("delete-all")
            self._db.execute(
                """DELETE FROM search_messages; DELETE FROM search_progress; DELETE FROM search_due;
                DELETE FROM search_stale; UPDATE counters SET searched = 0"""
            )

    def _command(self, name: str, argument: int | None = None) -> None:
        query = "INSERT INTO search_words (search_words, rank) VALUES (?, ?)"
        self._db.execute(query, (name, argument))

    def size_bytes(self) -> int:
        query = """SELECT total(pgsize) FROM sqlite_schema s CROSS JOIN dbstat d
            ON d.name = s.name AND aggregate = 1 WHERE s.name GLOB 'search_*' AND rootpage"""
        return int(self._db.execute(query).get)

    def ranked(self, terms: SearchTerms, refs: Sequence[int] | None) -> Generator[Match]:
        # A word never contains a quote, so a phrase cannot inject FTS5 syntax.
        operator = b" OR " if terms.is_any_enough else b" AND "
        words = operator.join([b'"%b"' % phrase for phrase in terms.phrases]).decode()
        matches = "search_words WHERE search_words MATCH ?"
        arguments: list[Any] = [words]
        if refs:
            matches += " AND rowid BETWEEN ? AND ? AND rowid >> 32 IN carray(?)"
            arguments += (min(refs) << 32, (max(refs) << 32) + LOW, self._db.numbers(refs))
        scored = f"SELECT rowid AS id, -bm25(search_words) AS score FROM {matches}"
        many = f"SELECT 1 FROM {matches} LIMIT 1 OFFSET {_MANY_MATCHES}"
        below = inf
        if self._db.execute(many, arguments).get:
            self._store.refuse_if_deadline_is_short()
            # Looking up each match's time is most of the cost, so start with only the best matches.
            query = f"{scored} ORDER BY score DESC LIMIT {_BEST_MATCHES}"
            best: list[Any] = self._db.execute(query, arguments).fetchall()
            below = best[-1][1]  # Matches beyond the limit may tie with this score.
            yield from self._in_order(dict(each for each in best if each[1] > below), terms)
        cursor = self._db.execute(
            f"""SELECT id >> 32, id & {LOW}, score FROM ({scored}) CROSS JOIN search_messages
            USING (id) WHERE {_IS_WANTED} ORDER BY score DESC, at DESC, id DESC""",
            (*arguments, terms.since, terms.until),
        )
        try:
            yield from dropwhile(lambda match: match.score > below, starmap(Match, cursor))
        finally:
            cursor.close(force=True)

    def _in_order(self, scores: dict[int, float], terms: SearchTerms) -> Iterator[Match]:
        query = f"SELECT id, at FROM search_messages WHERE id IN carray(?) AND {_IS_WANTED}"
        rows = self._db.execute(query, (self._db.numbers(list(scores)), terms.since, terms.until))
        for score, _, number in sorted(((scores[n], at, n) for n, at in rows), reverse=True):
            yield Match(number >> 32, number & LOW, score)
