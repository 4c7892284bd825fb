"""The search index as a GIN index of each message's words, ranked by FTS5's formula."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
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
# With k1 = 1.2 and b = 0.75. Spaces are doubled, so that two occurrences do not share one.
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

    def __init__(
        self, db: PostgresDb, transaction: Callable[[], AbstractContextManager[None]]
    ) -> None:
        super().__init__(db)
        self._transaction, self._lock = transaction, locks.number_of(db.schema, "index")

    def _writing(self) -> AbstractContextManager[None]:
        return self._transaction()

    def lock(self) -> AbstractContextManager[None]:
        return locks.held(self._db, "index")

    @contextmanager
    def try_lock(self) -> Iterator[bool]:
        owner = PostgresDb(self._db.pool, self._db.schema)
        ((is_ours,),) = owner.begin(f"BEGIN; SELECT pg_try_advisory_xact_lock({self._lock})")
        try:
            if not is_ours:
                time.sleep(_SMALL_STEP_SECONDS)  # the other's may be all that was wanted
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
        return False  # GIN sees to that itself

    def shrink(self) -> None:
        """Other gateways may be searching it."""

    def size_bytes(self) -> int:
        return 0  # `used_bytes` leaves it out

    def ranked(self, terms: SearchTerms, refs: Sequence[int] | None) -> Generator[Match]:
        db, phrases = self._db, [phrase.decode() for phrase in terms.phrases]
        db.command("SET LOCAL enable_bitmapscan = on")  # the only scan that GIN has
        messages, words = db.execute("SELECT messages, words FROM search_totals").get
        having = db.execute(
            f"SELECT (SELECT count(*) FROM search_words WHERE {_HAS_PHRASE}) FROM json_each(?)",
            (db.texts(phrases),),
        )
        rarities = (max(log((messages - n + 0.5) / (n + 0.5)), _RARITY_MIN) for (n,) in having)
        query = _RANKED.format(
            "&&" if terms.is_any_enough else "@>", "AND w.id >> 32 IN carray(?10)" * bool(refs)
        )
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
        given, limit = 0, _FIRST_MATCHES
        while True:
            rows = db.execute(query, (*arguments, limit, given, *among))
            yield from starmap(Match, rows)
            if len(rows) < limit:
                return
            given, limit = given + limit, 16 * limit
