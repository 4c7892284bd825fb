"""The search index as a GIN index of each message's words, ranked by FTS5's formula."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import starmap
from math import log

from openclaw.store.postgres import locks
from openclaw.store.postgres.db import PostgresDb
from openclaw.store.sql.db import LOW
from openclaw.store.sql.search_index import SqlSearchIndex
from openclaw.store.types import Match, SearchTerms

_WORDS = "string_to_array(btrim(words), ' ')"
_HAS_PHRASE = f"{_WORDS} @> string_to_array(btrim(value), ' ') AND strpos(words, value) > 0"
_RARITY_MIN = 1e-6
# BM25 with k1 = 1.2 and b = 0.75. Spaces are doubled, so adjacent occurrences do not share one.
_RANKED = f"""SELECT w.id >> 32, w.id & {LOW}, score
    FROM search_words w CROSS JOIN search_messages m ON m.id = w.id CROSS JOIN
    LATERAL (SELECT count(*) AS found, sum(weight * 2.2 * times / (times + 0.3 + 0.9 * length / ?3))
        AS score FROM unnest(?1, string_to_array(?2, ' ')::float8[]) sought(phrase, weight),
        LATERAL (SELECT string_to_array(replace(words, ' ', '  '), phrase) AS parts) cut,
        LATERAL (SELECT cardinality(parts) - 1 AS times) counted WHERE times > 0) scored
    WHERE {_WORDS} {{}} ?4 AND found >= ?5 AND at BETWEEN ?6 AND ?7 AND is_abandoned = 0 {{}}
    ORDER BY score DESC, at DESC, w.id DESC LIMIT ?8 OFFSET ?9"""
_FIRST_MATCHES = 64
_SMALL_STEP_SECONDS = 0.01


class PostgresSearchIndex(SqlSearchIndex):
    _db: PostgresDb
    has_own_transactions = True

    def lock(self) -> AbstractContextManager[None]:
        return locks.held(self._db, "index")

    @contextmanager
    def try_lock(self) -> Iterator[bool]:
        owner = PostgresDb(self._db.pool, self._db.schema)
        lock = locks.number_of(owner.schema, "index")
        ((is_ours,),) = owner.begin(f"BEGIN; SELECT pg_try_advisory_xact_lock({lock})")
        try:
            if not is_ours:
                time.sleep(_SMALL_STEP_SECONDS)  # The other indexer's step may do all that is due.
            yield is_ours
        finally:
            owner.end()

    def _add_words(self, rows: list[tuple[int, int, bytes]]) -> None:
        counted = [(number, words.count(b" ") - 1, words.decode()) for number, _, words in rows]
        self._db.executemany("INSERT INTO search_words VALUES (?, ?, ?)", counted)
        self._count(len(counted), sum(row[1] for row in counted))

    def _drop_words(self, ids: list[int]) -> None:
        query = "DELETE FROM search_words WHERE id IN carray(?) RETURNING length"
        gone = self._db.execute(query, (self._db.numbers(ids),))
        self._count(-len(gone), -sum(length for (length,) in gone))

    def _count(self, messages: int, words: int) -> None:
        query = "UPDATE search_totals SET messages = messages + ?, words = words + ?"
        self._db.execute(query, (messages, words))

    def merge(self, pages: int) -> bool:
        return False  # A GIN index maintains itself.

    def shrink(self) -> None:
        """The index is never emptied, because other gateways may be searching it."""

    def size_bytes(self) -> int:
        return 0  # `used_bytes` does not count the index.

    def ranked(self, terms: SearchTerms, refs: Sequence[int] | None) -> Generator[Match]:
        db, phrases = self._db, [phrase.decode() for phrase in terms.phrases]
        db.command("SET LOCAL enable_bitmapscan = on")  # GIN supports only bitmap scans.
        messages, words = db.execute("SELECT messages, words FROM search_totals").get
        having = db.execute(
            f"SELECT (SELECT count(*) FROM search_words WHERE {_HAS_PHRASE}) FROM json_each(?)",
            (db.texts(phrases),),
        )
        rarities = (max(log((messages - n + 0.5) / (n + 0.5)), _RARITY_MIN) for (n,) in having)
        among_refs = "AND w.id >> 32 IN carray(?10)" if refs else ""
        query = _RANKED.format("&&" if terms.is_any_enough else "@>", among_refs)
        arguments = (
            db.texts(f" {'  '.join(phrase.split())} " for phrase in phrases),
            " ".join(map(repr, rarities)),
            words / messages if messages else 1.0,
            db.texts({word for phrase in phrases for word in phrase.split()}),
            1 if terms.is_any_enough else len(phrases),
            terms.since,
            terms.until,
        )
        among = [db.numbers(refs)] if refs else []
        offset, limit = 0, _FIRST_MATCHES
        while True:
            rows = db.execute(query, (*arguments, limit, offset, *among))
            yield from starmap(Match, rows)
            if len(rows) < limit:
                return
            offset, limit = offset + limit, 16 * limit
