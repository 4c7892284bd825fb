"""The search index as a GIN index of each message's words, ranked by BM25."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager

from openclaw import limits
from openclaw.batching import batched
from openclaw.store.postgres import locks
from openclaw.store.postgres.db import PostgresDb
from openclaw.store.search.types import KeyChange, Match, Ranking, Statistics
from openclaw.store.sql.db import ALL_ROWS
from openclaw.store.sql.search_index import IN_SLOT, SqlSearchIndex

_WORDS = "string_to_array(btrim(words), ' ')"
_HAVING = f"SELECT 1 FROM search_words WHERE {_WORDS} @> string_to_array({{}}, ' ')"
# BM25 with k1 = 1.2 and b = 0.75. Spaces are doubled, so adjacent occurrences do not share one.
_RANKED = """SELECT score, at, session, place FROM search_words CROSS JOIN
    LATERAL (SELECT count(DISTINCT piece) AS found,
        sum(weight * 2.2 * times / (times + 0.3 + 0.9 * length / ?4)) AS score
        FROM unnest(?1, string_to_array(?2, ' ')::float8[], ?3) sought(phrase, weight, piece),
        LATERAL (SELECT string_to_array(replace(words, ' ', '  '), phrase) AS parts) cut,
        LATERAL (SELECT cardinality(parts) - 1 AS times) counted WHERE times > 0) scored
    WHERE found >= ?5 AND at BETWEEN ?6 AND ?7 AND {}
    ORDER BY score DESC, at DESC, session DESC, place DESC LIMIT ?8 OFFSET ?9"""
_FIRST_MATCHES = 64
_CHOICES_MAX = 8  # groups with several terms that the GIN index is asked about


class PostgresSearchIndex(SqlSearchIndex):
    _db: PostgresDb

    def lock(self) -> AbstractContextManager[None]:
        return locks.held(self._db, "index")

    def is_sound(self) -> bool:
        return True

    def has_stale(self) -> bool:
        return False  # `add` deletes such words at once.

    def discard_bad_parts(self) -> bool:
        return False

    def size_bytes(self) -> int:
        return 0  # `used_bytes` does not count the index.

    def file_bytes(self) -> int:
        return 0

    def add(self, changes: Iterable[KeyChange]) -> None:
        for batch in batched(changes, limits.SLICE_ROWS_MAX):
            with self._writing():
                self._drop_words(
                    [(each.due.session, slot) for each in batch for slot in each.dropped]
                )
                self._add_words(batch)
                self._record(batch)

    def _add_words(self, changes: Sequence[KeyChange]) -> None:
        db = self._db
        rows = [
            (change.due.session, place, at, words.count(b" ") - 1, words.decode())
            for change in changes
            for place, at, words in change.messages
        ]
        db.executemany("INSERT INTO search_words VALUES (?, ?, ?, ?, ?)", rows)
        query = (
            "INSERT INTO search_vocabulary SELECT value FROM json_each(?) ON CONFLICT DO NOTHING"
        )
        db.execute(query, (db.texts({word for row in rows for word in row[4].split(" ") if word}),))
        self._count(len(rows), sum(row[3] for row in rows))

    def _drop_words(self, slots: Sequence[tuple[int, int]]) -> None:
        db = self._db
        if gone := db.executemany(
            f"DELETE FROM search_words WHERE {IN_SLOT} RETURNING words", slots
        ):
            words = [word for (text,) in gone for word in text.split(" ") if word]
            self._count(-len(gone), -len(words))
            self._allow_gin()
            query = f"""DELETE FROM search_vocabulary WHERE word IN (SELECT value FROM json_each(?))
                AND NOT EXISTS ({_HAVING.format("word")})"""
            db.execute(query, (db.texts(set(words)),))

    def _count(self, messages: int, words: int) -> None:
        query = "UPDATE search_totals SET messages = messages + ?, words = words + ?"
        self._db.execute(query, (messages, words))

    def _allow_gin(self) -> None:
        self._db.command("SET LOCAL enable_bitmapscan = on")  # GIN supports only bitmap scans.

    def statistics(self) -> Statistics:
        return Statistics(*self._db.execute("SELECT messages, words FROM search_totals").get)

    def frequencies(self, words: Sequence[bytes], enough: int | None = None) -> list[int]:
        self._allow_gin()
        having = f"{_HAVING.format('value')} LIMIT ?2"
        query = f"SELECT (SELECT count(*) FROM ({having}) found) FROM json_each(?1)"
        listed = self._db.texts(word.decode() for word in words)
        return [count for (count,) in self._db.execute(query, (listed, enough or ALL_ROWS))]

    def words_starting_with(self, prefix: str, limit: int) -> list[str]:
        query = """SELECT word FROM search_vocabulary WHERE word >= ? AND word < ?
            ORDER BY length(word), word LIMIT ?"""
        return [word for (word,) in self._db.execute(query, (prefix, prefix + "\U0010ffff", limit))]

    def ranked(self, ranking: Ranking) -> Generator[Match]:
        db = self._db
        self._allow_gin()
        terms = [(term, piece) for piece, group in enumerate(ranking.groups) for term in group]
        arguments = (
            db.texts(f" {'  '.join(term.phrase.decode().split())} " for term, _ in terms),
            " ".join(repr(term.weight) for term, _ in terms),
            db.numbers([piece for _, piece in terms]),
            ranking.average_words,
            1 if ranking.is_any_enough else len(ranking.groups),
            ranking.since,
            ranking.until,
        )
        filters = self._filters(ranking)
        conditions = (each.format(f"?{n}") for n, (each, _) in enumerate(filters, 10))
        query, offset, limit = _RANKED.format(" AND ".join(conditions)), 0, _FIRST_MATCHES
        while True:
            rows = db.execute(query, (*arguments, limit, offset, *(value for _, value in filters)))
            yield from rows
            if len(rows) < limit:
                return
            offset, limit = offset + limit, 16 * limit

    def _filters(self, ranking: Ranking) -> list[tuple[str, object]]:
        """Conditions that the indexes can answer, each with its argument."""
        db = self._db
        words = [[w for t in group for w in t.phrase.decode().split()] for group in ranking.groups]
        required, choices = [], [[word for each in words for word in each]]
        if not ranking.is_any_enough:
            pairs = list(zip(ranking.groups, words, strict=True))
            required = [word for group, each in pairs if len(group) == 1 for word in each]
            choices = [each for group, each in pairs if len(group) > 1][:_CHOICES_MAX]
        filters: list[tuple[str, object]] = [(f"{_WORDS} && {{}}", db.texts(c)) for c in choices]
        if required:
            filters.append((f"{_WORDS} @> {{}}", db.texts(set(required))))
        if ranking.sessions is not None:
            filters.append(("session IN carray({})", db.numbers(ranking.sessions)))
        return filters
