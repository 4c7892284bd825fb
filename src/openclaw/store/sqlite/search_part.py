"""One part of the search index: a Tantivy index in a directory of its own, or in memory."""

import os
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from zlib import crc32

import tantivy
from tantivy import FieldType, Occur, Query

from openclaw import files, limits
from openclaw.errors import BrokenIndexError, OpenClawError
from openclaw.store.search.scoring import rarity
from openclaw.store.search.types import Match, Message, Ranking, Term

_COLUMNS = "at", "session", "place"
_STAMP = "stamp"
_BULK_HEAP_BYTES, _SMALL_HEAP_BYTES = 48 * limits.MIB, 16 * limits.MIB  # for each thread
_THREADS_MAX = 2
# Tantivy reads all places of each word of a phrase, so a long one is checked on the hits instead.
_PHRASE_WORDS_MAX = 8
_FIRST_MATCHES = 24


@cache
def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("words", tokenizer_name="whitespace")  # They come folded and spaced.
    builder.add_integer_field("session", indexed=True, fast=True)
    builder.add_integer_field("place", fast=True)
    builder.add_integer_field("at", fast=True)
    return builder.build()


@contextmanager
def _explained(directory: str | None) -> Iterator[None]:
    """Tantivy raises ValueError, or after a Rust panic an error that is no Exception."""
    try:
        yield
    except BaseException as error:
        is_its = isinstance(error, ValueError) or type(error).__name__ == "PanicException"
        if isinstance(error, OpenClawError) or not is_its:
            raise
        raise BrokenIndexError(
            f"the search index in {directory} failed ({error}): check that the disk has room"
        ) from None


def stamped_commits(directory: str) -> int | None:
    """The number of commits, if no file has changed since the last one."""
    with suppress(OSError, ValueError), open(f"{directory}/{_STAMP}", "rb") as file:
        commits, fingerprint = map(int, file.read().split())
        return commits if fingerprint == _fingerprint(directory) else None
    return None


def _fingerprint(directory: str) -> int:
    """Tantivy checks no checksum as it reads, and a file that was cut would crash the process."""
    entries = (each for each in files.scan(directory) if not each.name.startswith((".", _STAMP)))
    facts = sorted((e.name, (status := e.stat()).st_size, status.st_mtime_ns) for e in entries)
    return crc32(ascii(facts).encode())


class SearchPart:
    """Any number of threads may search one part."""

    def __init__(self, directory: str | None, *, is_new: bool) -> None:
        self.directory, self.commits = directory, 0
        with _explained(directory):
            if directory and not is_new:
                self._index = tantivy.Index.open(self._usable(directory))
            else:
                if directory:
                    files.make_directory(directory)
                self._index = tantivy.Index(_schema(), directory)
            self._index.config_reader("manual")
            self._searcher = self._index.searcher()

    def _usable(self, directory: str) -> str:
        """Even a reader makes a lock file, so a read-only directory is read through links."""
        if os.access(directory, os.W_OK):
            return directory
        self._links = tempfile.TemporaryDirectory()
        for entry in files.scan(directory):
            if not entry.name.endswith(".lock"):
                os.symlink(os.path.abspath(entry.path), f"{self._links.name}/{entry.name}")
        return self._links.name

    def reload(self, commits: int) -> None:
        with _explained(self.directory):
            self._index.reload()
            self._searcher, self.commits = self._index.searcher(), commits

    def stamp(self, commits: int) -> None:
        if self.directory:
            with files.publish(f"{self.directory}/{_STAMP}") as file:
                file.write(b"%d %d" % (commits, _fingerprint(self.directory)))

    def mark_broken(self) -> None:
        if self.directory:
            with suppress(OSError):
                files.remove(f"{self.directory}/{_STAMP}")

    def frequency(self, word: str) -> int:
        return self._searcher.doc_freq("words", word)

    def words_starting_with(self, prefix: str, limit: int) -> list[str]:
        return [word for word, _ in self._searcher.terms_with_prefix("words", prefix, limit=limit)]

    def ranked(self, ranking: Ranking, *, has_own_weights: bool) -> Generator[Match]:
        """With `has_own_weights`, the ranking's weights are those that Tantivy would use anyway."""
        searcher, query = self._searcher, self._query(ranking, has_own_weights=has_own_weights)
        limit, below = _FIRST_MATCHES, float("inf")
        while True:
            hits = searcher.search(query, limit, count=False).hits
            # Matches beyond the limit may tie with the last score, and be newer.
            last = hits[-1][0] if len(hits) == limit else -1.0
            if hits := [hit for hit in hits if below >= hit[0] > last]:
                scores, listed = [hit[0] for hit in hits], [hit[1] for hit in hits]
                columns = [searcher.fast_field_values(name, listed) for name in _COLUMNS]
                yield from sorted(zip(scores, *columns, strict=True), reverse=True)
            if last < 0:
                return
            limit, below = 8 * limit, last

    def _query(self, ranking: Ranking, *, has_own_weights: bool) -> Query:
        schema = _schema()
        groups = [[self._term(each, has_own_weights) for each in group] for group in ranking.groups]
        if ranking.is_any_enough:
            groups = [[each for group in groups for each in group]]
        needed = [_joined(Occur.Should, group) for group in groups]
        if ranking.sessions is not None:
            among = Query.term_set_query(schema, "session", list(ranking.sessions))
            needed.append(Query.const_score_query(among, 0))
        if ranking.since or ranking.until < limits.TIME_MS_MAX:
            period = Query.range_query(
                schema, "at", FieldType.Integer, ranking.since, ranking.until
            )
            needed.append(Query.const_score_query(period, 0))
        return _joined(Occur.Must, needed)

    def _term(self, term: Term, has_own_weight: bool) -> Query:
        words = term.phrase.decode().split(" ")[1:-1][:_PHRASE_WORDS_MAX]
        if len(words) == 1:
            query = Query.term_query(_schema(), "words", words[0], "freq")
        else:
            query = Query.phrase_query(_schema(), "words", list(words))
        if has_own_weight:
            return query
        own = sum(rarity(self.frequency(word), self._searcher.num_docs) for word in words)
        return Query.boost_query(query, term.weight / own)

    def writer(self, *, is_bulk: bool) -> "PartWriter":
        return PartWriter(self, self._index, is_bulk=is_bulk)

    @contextmanager
    def checked(self) -> Iterator[None]:
        """An error of Tantivy's in the block has this part built anew."""
        try:
            with _explained(self.directory):
                yield
        except BrokenIndexError:
            self.mark_broken()
            raise


def _joined(occur: Occur, queries: Sequence[Query]) -> Query:
    return queries[0] if len(queries) == 1 else Query.boolean_query([(occur, q) for q in queries])


class PartWriter:
    def __init__(self, part: SearchPart, index: tantivy.Index, *, is_bulk: bool) -> None:
        # The calling thread needs a core to prepare the messages.
        threads = max(1, min((os.cpu_count() or 1) - 1, _THREADS_MAX)) if is_bulk else 1
        self._part, heap_bytes = part, _BULK_HEAP_BYTES if is_bulk else _SMALL_HEAP_BYTES
        self.words = 0
        with _explained(part.directory):
            self._writer = index.writer(threads * heap_bytes, threads)

    def add(self, session: int, messages: Sequence[Message]) -> None:
        add_json = self._writer.add_json
        with _explained(self._part.directory):
            for place, at, words in messages:
                # A word has no quote, backslash or control character, so it needs no escaping.
                fields = words, session, place, at
                add_json((b'{"words":"%b","session":%d,"place":%d,"at":%d}' % fields).decode())
        self.words += b"".join([each[2] for each in messages]).count(b" ") - len(messages)

    def commit(self, commits: int) -> None:
        part = self._part
        with _explained(part.directory):
            self._writer.commit()
            self._writer.wait_merging_threads()
        part.stamp(commits)
        part.reload(commits)

    def close(self) -> None:
        """Give up whatever has not been committed."""
        with suppress(RuntimeError, ValueError):
            self._writer.wait_merging_threads()
