"""The read methods that show the tables and the journal as one.

The journal holds times, entries and events. Flags, labels and parents are always in the tables.
"""

import heapq
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from msgspec.structs import astuple, replace

from _fastcore import jsonl
from openclaw.sessions.entry import Row
from openclaw.store.chunks import Stream
from openclaw.store.sql.streams import StoredEvents
from openclaw.store.sqlite.connection import SqliteDb
from openclaw.store.sqlite.journal import Append, Journal
from openclaw.store.sqlite.sessions import SqliteSessions
from openclaw.store.types import Columns, Head, Query, Session, SideTable, Transcript, Usage

_FEW_ROWS = 256


class JournaledEvents(StoredEvents):
    """Stored events, and then those in the journal. It stays right when they are folded."""

    __slots__ = ("_append", "_messages")

    def __init__(self, db: SqliteDb, append: Append, messages: int, tail_bytes: int) -> None:
        self._db, self._ref, self._count = db, append.ref, append.first + append.events
        self._append, self._messages, self.tail_bytes = append, messages, tail_bytes

    def messages(self) -> int:
        return self._messages

    def _tail(self) -> list[bytes]:
        query = "SELECT lines FROM tails WHERE id >= ?1 << 32 AND id < (?1 << 32) + ?2 ORDER BY id"
        stored = self._db.execute(query, (self._ref, self._append.first))
        return [*(lines for (lines,) in stored), self._append.block]

    def lines_from(self, position: int) -> Iterator[bytes]:
        first = self._append.first
        yield from islice(super().lines_from(position), max(0, first - position))
        yield from jsonl.split(self._append.block)[max(0, position - first) :]

    def lines_before(self, position: int) -> Iterator[bytes]:
        first = self._append.first
        yield from reversed(jsonl.split(self._append.block)[: max(0, position - first)])
        yield from super().lines_before(min(position, first))


class JournaledReader(SqliteSessions):
    def __init__(self, db: SqliteDb, path: str) -> None:
        super().__init__(db, path)
        self._journal = Journal(db, path)

    def current_journal(self) -> Journal:
        """The journal as this transaction sees it."""
        self._journal.refresh()
        return self._journal

    def _revision(self) -> int:
        with self.snapshot():
            return self.current_journal().revision

    # Single sessions

    def get(self, key: str) -> Row | None:
        with self.snapshot():
            row = super().get(key)
            return row and self._with_journal([row])[0]

    def _with_journal(self, rows: list[Row]) -> list[Row]:
        """Bring rows that were read from the tables up to date."""
        journal = self.current_journal()
        stale = [row for row in rows if row.id in journal.times]
        for row, entry in zip(stale, journal.entries_of([row.id for row in stale]), strict=True):
            row.updated_at, row.entry = journal.times[row.id], entry
        return rows

    def head(self, key: str) -> Head | None:
        with self.snapshot():
            head = super().head(key)
            if head and (append := self.current_journal().append_of(head.id)):
                head.updated_at, head.entry = append.updated_at, append.entry
                if append.block:
                    head.events = self._continued(head.events, append, head.messages)
                    head.messages, head.leaf = head.messages + append.messages, append.leaf
            return head

    def _continued(self, stored: Stream, append: Append, messages: int) -> Stream:
        tail_bytes = stored.tail_bytes if isinstance(stored, StoredEvents) else 0
        sizes = messages + append.messages, tail_bytes + len(append.block)
        return JournaledEvents(self._db, append, *sizes)

    def _events_with_journal(self, session: int, ref: int | None, stored: Stream) -> Stream:
        """Bring events that were read from the tables up to date."""
        append = self.current_journal().append_of(session)
        if not (append and append.block and append.ref == ref):
            return stored
        return self._continued(stored, append, stored.messages())

    def sessions(self, ids: Sequence[int]) -> Iterator[Session]:
        with self.snapshot():
            appends = {each.session: each for each in self.current_journal().appends_of(ids)}
            found = list(super().sessions(ids))
            for session in found if appends else ():
                if append := appends.get(session.id):
                    session.updated_at, session.entry.narrow = append.updated_at, append.entry
                    self._continue_transcript(session.id, session.current)
        return iter(found)

    def _continue_transcript(self, session: int, transcript: Transcript) -> None:
        transcript.events = self._events_with_journal(session, transcript.ref, transcript.events)

    def transcripts(self, session_id: str) -> list[Transcript]:
        with self.snapshot():
            found = super().transcripts(session_id)
            for each in found if self.current_journal().times else ():
                query = "SELECT min(id) FROM sessions WHERE transcript = ?"
                self._continue_transcript(self._one(query, each.ref), each)
        return found

    # Lists

    def count(self, query: Query) -> int:
        if not (query.since or query.after or query.text):
            return super().count(query)
        with self.snapshot():
            total, times = super().count(query), self.current_journal().times
            if not (unfolded := _among(query, times)):
                return total
            total -= super().count(replace(query, ids=array("q", unfolded)))
            recent = array("q", [each for each in unfolded if times[each] >= query.since])
            if query.after or query.text:
                return total + len(self._matching(query, recent))
            return total + super().count(replace(query, since=0, ids=recent))

    def rows(self, query: Query, limit: int | None = None) -> Iterator[Row]:
        with self.snapshot():
            times = self.current_journal().times
            if not times or limit == 0:
                return super().rows(query, limit)
            if super().count(_timeless(query)) <= _FEW_ROWS:
                return islice(self._matching(query, query.ids), limit)
            recent = self._newest_unfolded(query, limit)
            if limit and len(recent) >= limit:
                query = replace(query, since=recent[limit - 1].updated_at)
            stored = super().rows(query, limit and limit + len(times))
            unfolded = times if limit else set(times)
            others = (row for row in stored if row.id not in unfolded)
            merged = islice(heapq.merge(recent, others, key=_newest_first), limit)
            return iter(list(merged)) if limit else merged

    def _newest_unfolded(self, query: Query, limit: int | None) -> list[Row]:
        """The first unfolded rows that match, in order. There may be more than `limit`."""
        times = self._journal.times
        candidates = takewhile(lambda each: times[each] >= query.since, reversed(times))
        if query.ids is not None:
            candidates = filter(set(query.ids).__contains__, candidates)  # type: ignore[assignment]
        found: list[Row] = []
        size = limit and limit + 1
        while batch := list(islice(candidates, size)):
            found = sorted(found + self._matching(query, array("q", batch)), key=_newest_first)
            # A session that has not been looked at may have the same time, and a smaller key.
            if limit and len(found) >= limit and found[limit - 1].updated_at > times[batch[-1]]:
                break
            size = size and 2 * size
        return found

    def _matching(self, query: Query, ids: "array[int] | None") -> list[Row]:
        """Like `rows`, among a few rows. It tests in Python what the journal can change."""
        rows = self._with_journal(list(super().rows(replace(_timeless(query), ids=ids))))
        rows = [row for row in rows if row.updated_at >= query.since]
        if query.after:
            start = -query.after[0], query.after[1]
            rows = [row for row in rows if _newest_first(row) > start]
        if text := query.text.encode():
            rows = [row for row in rows if text in (row.key.encode() + b" " + row.entry).lower()]
        return sorted(rows, key=_newest_first)

    # The whole store

    def columns(self) -> Columns:
        with self.snapshot():
            found = super().columns()
            for session, at in self.current_journal().times.items():
                found.updated_at[bisect_left(found.ids, session)] = at
        return found

    def ids_at(self, updated_at: int) -> "array[int]":
        with self.snapshot():
            if not (times := self.current_journal().times):
                return super().ids_at(updated_at)
            query = """SELECT id FROM keys WHERE id IN (
                    SELECT id FROM sessions WHERE updated_at = ? AND id NOT IN carray(?)
                    UNION ALL SELECT value FROM carray(?)
                ) ORDER BY key"""
            same = [session for session, at in times.items() if at == updated_at]
            return self._integers(query, updated_at, *map(self._db.numbers, (list(times), same)))

    def ids_without_messages(self) -> "array[int]":
        with self.snapshot():
            ids = super().ids_without_messages()
            written = {
                each.session for each in self.current_journal().appends_of(ids) if each.messages
            }
        return array("q", [each for each in ids if each not in written])

    def side_table(self, name: SideTable) -> Iterator[tuple[Any, ...]]:
        with self.snapshot():
            stored = super().side_table(name)
            recent = self.current_journal().receipts() if name == "receipts" else {}
        yield from (row for row in stored if row[0] not in recent)
        yield from ((digest, *astuple(item)) for digest, item in recent.items())

    def usage(self, largest: int) -> Usage:
        with self.snapshot():
            journal = self.current_journal()
            appends = {each.session: each for each in journal.appends_of(journal.times)}
            usage = super().usage(largest + len(appends))
            rows = super().rows(Query(ids=array("q", appends)))
            by_flags = {each.flags: each for each in usage.by_flags}
            by_key = {each.key: each for each in usage.largest}
            for row in rows:
                append = appends[row.id]
                usage.entry_bytes += len(append.entry) - len(row.entry)
                usage.transcript_bytes += len(append.block)
                for size in filter(None, (by_flags[row.flags], by_key.get(row.key))):
                    size.events += append.events
                    size.stored_bytes += len(append.block)
        usage.largest.sort(key=lambda each: (-each.stored_bytes, each.key))
        del usage.largest[largest:]
        return usage


def _newest_first(row: Row) -> tuple[int, str]:
    return -row.updated_at, row.key


def _timeless(query: Query) -> Query:
    """The part of a query that the tables can always answer."""
    return replace(query, since=0, after=None, text="")


def _among(query: Query, ids: Iterable[int]) -> list[int]:
    return list(ids if query.ids is None else set(ids).intersection(query.ids))
