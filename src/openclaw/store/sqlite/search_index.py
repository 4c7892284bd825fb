"""The search index in Tantivy files beside the database, in parts of bounded size.

Tantivy cannot be made to erase a word from its files, so a part that has words of a destroyed
transcript is built anew. All of a key's messages are in one part.
"""

import fcntl
import heapq
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from itertools import islice, starmap
from time import monotonic
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import astuple

from openclaw import files, limits
from openclaw.batching import batched
from openclaw.errors import StoreError
from openclaw.store.search.types import KeyChange, Match, Ranking, Statistics
from openclaw.store.sql.search_index import SqlSearchIndex
from openclaw.store.sql.writing import mark_due
from openclaw.store.sqlite.connection import SEARCH_SUFFIX, SqliteDb
from openclaw.store.sqlite.journaled_reads import JournaledReader

if TYPE_CHECKING:  # Tantivy is imported only by what searches.
    from openclaw.store.sqlite.search_part import PartWriter, SearchPart

_DISCARDED = -1  # as a part's number of commits
_CHECK_SECONDS = 0.02
_QUICK_POSTINGS_MAX = 300_000
# Opening a part takes longer than searching it, so all connections of a process share it.
_open_parts: "WeakValueDictionary[str, SearchPart]" = WeakValueDictionary()


class _PartRow(Struct, gc=False):
    id: int
    name: str
    commits: int = 0
    messages: int = 0
    words: int = 0
    is_stale: int = 0


class SqliteSearchIndex(SqlSearchIndex):
    _db: SqliteDb

    def __init__(self, db: SqliteDb, store: JournaledReader) -> None:
        super().__init__(db, store.transaction)
        self._store = store
        self._directory = db.filename + SEARCH_SUFFIX if db.filename else None
        self._opened: dict[str, SearchPart] = {}  # by name
        self._sound: list[SearchPart] = []
        self._is_locked = False
        self._checked: tuple[list[_PartRow], float] = [], 0.0

    @contextmanager
    def lock(self) -> Iterator[None]:
        with files.locked(self._directory) if self._directory else nullcontext():
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    def unindexed(self, limit: int, sessions: Sequence[int] | None) -> list[int]:
        with self._store.snapshot():
            unfolded: Iterable[int] = self._store.current_journal().times
            due = super().unindexed(limit, sessions)
        if not unfolded:
            return due
        if sessions is not None:
            unfolded = set(sessions).intersection(unfolded)
        return list({*due, *islice(unfolded, limit)})

    def size_bytes(self) -> int:
        query = """SELECT total(pgsize) FROM sqlite_schema s CROSS JOIN dbstat d
            ON d.name = s.name AND aggregate = 1
            WHERE (s.name GLOB 'search_*' OR s.name GLOB 'token_usage*') AND rootpage"""
        return int(self._db.execute(query).get)

    def file_bytes(self) -> int:
        return files.tree_size(self._directory) if self._directory else 0

    # The parts

    def _rows(self) -> list[_PartRow]:
        return list(starmap(_PartRow, self._db.execute("SELECT * FROM search_parts ORDER BY id")))

    def is_sound(self) -> bool:
        rows, (checked, until) = self._rows(), self._checked
        # The check takes many system calls, so a tight loop of searches skips most of them.
        if rows != checked or monotonic() > until:
            for name in set(self._opened).difference(row.name for row in rows):
                self._opened.pop(name, None)
            self._sound = list(filter(None, map(self._open_if_sound, rows)))
            self._checked = rows, monotonic() + _CHECK_SECONDS
        return len(self._sound) == len(rows)

    def _open_if_sound(self, row: _PartRow) -> "SearchPart | None":
        from openclaw.store.sqlite import search_part

        if row.commits == _DISCARDED:
            return None
        if not self._directory:
            return self._opened.get(row.name)
        commits = search_part.stamped_commits(path := f"{self._directory}/{row.name}")
        if commits is None and not self._is_locked:
            # Files change while an indexer works, but Tantivy keeps them fit to be searched.
            with self._unless_indexing() as is_idle:
                commits = search_part.stamped_commits(path) if is_idle else row.commits
        # Messages beyond the recorded commits do a search no harm, but would be added twice.
        if commits is None or commits < row.commits or (self._is_locked and commits > row.commits):
            self._opened.pop(row.name, None)
            return None
        with suppress(StoreError, OSError):
            if (part := self._opened.get(row.name) or _open_parts.get(path)) is None:
                part = _open_parts[path] = search_part.SearchPart(path, is_new=False)
                part.commits = row.commits
            elif part.commits < row.commits:
                part.reload(row.commits)
            self._opened[row.name] = part
            return part
        return None

    @contextmanager
    def _unless_indexing(self) -> Iterator[bool]:
        assert self._directory
        if not os.path.isdir(self._directory):
            yield True
            return
        with files.opened(self._directory) as descriptor:
            yield files.try_lock(descriptor, fcntl.LOCK_SH)

    def has_stale(self) -> bool:
        return any(row.is_stale for row in self._rows())

    def discard_bad_parts(self) -> bool:
        import shutil  # It imports three compression libraries.

        rows, self._checked = self._rows(), ([], 0.0)
        bad = [row for row in rows if row.is_stale or not self._open_if_sound(row)]
        for row in bad:
            with self._writing():
                query = "UPDATE search_parts SET commits = ? WHERE id = ?"
                self._db.execute(query, (_DISCARDED, row.id))
            self._opened.pop(row.name, None)
        kept = {row.name for row in rows if row not in bad}
        for entry in files.scan(self._directory) if self._directory else ():
            if entry.name not in kept:
                (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        for row in bad:
            self._forget_part(row.id)
        return bool(bad)

    def _forget_part(self, part: int) -> None:
        db = self._db
        listed = db.execute("SELECT session FROM search_progress WHERE part = ?", (part,))
        for batch in batched([session for (session,) in listed], self._rows_in_a_step()):
            with self._writing():
                mark_due(db, batch)
                for table in ("search_progress", "token_usage"):
                    db.execute(
                        f"DELETE FROM {table} WHERE session IN carray(?)", (db.numbers(batch),)
                    )
        with self._writing():
            db.execute("DELETE FROM search_parts WHERE id = ?", (part,))

    def _rows_in_a_step(self) -> int:
        return self._store.pace.rows if self._store.pace else limits.SCAN_ROWS_MAX

    # Writing

    def add(self, changes: Iterable[KeyChange]) -> None:
        rows = {row.id: row for row in self._rows()}
        writers: dict[int, PartWriter] = {}
        recorded: list[KeyChange] = []
        with ExitStack() as stack:
            for change in changes:
                row = rows.get(change.part) or self._part_with_room(rows, change)
                row.is_stale |= bool(change.dropped)
                if change.messages:
                    if row.id not in writers:
                        writers[row.id] = stack.enter_context(closing(self._writer(row)))
                    writers[row.id].add(change.due.session, change.messages)
                    row.messages += len(change.messages)
                change.part, change.messages = row.id, []
                recorded.append(change)
            for number, writer in writers.items():
                rows[number].commits += 1
                rows[number].words += writer.words
                writer.commit(rows[number].commits)
        self._record_with_parts(recorded, list(rows.values()))

    def _part_with_room(self, rows: dict[int, _PartRow], change: KeyChange) -> _PartRow:
        from openclaw.store.sqlite.search_part import SearchPart

        if not change.progress.transcripts:
            return _PartRow(0, "")
        for row in rows.values():
            if row.messages < limits.SEARCH_PART_MESSAGES:
                return row
        row = _PartRow(max(rows, default=0) + 1, os.urandom(6).hex())
        path = self._directory and f"{self._directory}/{row.name}"
        part = self._opened[row.name] = SearchPart(path, is_new=True)
        part.stamp(0)
        # The row comes first, so that no key is ever recorded in a part that has none.
        with self._writing():
            self._db.execute("INSERT INTO search_parts VALUES (?, ?, ?, ?, ?, ?)", astuple(row))
        rows[row.id] = row
        return row

    def _writer(self, row: _PartRow) -> "PartWriter":
        if (part := self._opened.get(row.name)) is None:
            raise StoreError(f"the search index in {self._directory} was damaged: search again")
        return part.writer(is_bulk=not self._store.pace)

    def _record_with_parts(self, changes: Sequence[KeyChange], rows: Sequence[_PartRow]) -> None:
        """The numbers of commits come last, so a part that is only half recorded is not sound."""
        db = self._db
        for batch in batched(changes, self._rows_in_a_step()):
            with self._writing():
                stale = db.numbers([each.part for each in batch if each.dropped])
                db.execute("UPDATE search_parts SET is_stale = 1 WHERE id IN carray(?)", (stale,))
                self._record(batch)
        with self._writing():
            db.executemany(
                "REPLACE INTO search_parts VALUES (?, ?, ?, ?, ?, ?)", map(astuple, rows)
            )

    # Reading. `is_sound` must come first in each snapshot, since it finds the parts.

    def statistics(self) -> Statistics:
        rows = self._checked[0]
        return Statistics(sum([row.messages for row in rows]), sum([row.words for row in rows]))

    def frequencies(self, words: Sequence[bytes], enough: int | None = None) -> list[int]:
        counts = [0] * len(words)
        for part in self._sound:
            with part.checked():
                for index, word in enumerate(words):
                    counts[index] += part.frequency(word.decode())
        if enough is None and sum(counts) > _QUICK_POSTINGS_MAX:
            self._store.refuse_if_deadline_is_short()  # Nothing can interrupt Tantivy.
        return counts

    def words_starting_with(self, prefix: str, limit: int) -> list[str]:
        found = []
        for part in self._sound:
            with part.checked():
                found += part.words_starting_with(prefix, limit)
        return found

    def ranked(self, ranking: Ranking) -> Generator[Match]:
        def matches(part: "SearchPart") -> Iterator[Match]:
            with part.checked():
                yield from part.ranked(
                    ranking, has_own_weights=len(self._sound) == 1 and ranking.is_plain
                )

        yield from heapq.merge(*map(matches, self._sound), reverse=True)
