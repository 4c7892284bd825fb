"""The read methods of `Store`, in SQL."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import starmap
from typing import Any, ClassVar

from _fastcore.prune import integers
from openclaw import limits
from openclaw.sessions.entry import Row
from openclaw.store.chunks import EMPTY
from openclaw.store.entries import Bulky, StoredEntry
from openclaw.store.sql.db import ALL_ROWS, Db
from openclaw.store.sql.streams import StoredEvents, StoredTrajectory, id_hash
from openclaw.store.types import Columns, Generation, Head, Query, Session, Transcript

_ROW = "s.id, k.key, s.updated_at, s.flags, e.json"
_ROW_JOINS = "CROSS JOIN keys k ON k.id = s.id CROSS JOIN entries e ON e.id = s.id"
_TRANSCRIPT = "t.session_id, t.id, t.events, t.tail_bytes, t.trajectory_bytes"
HEAD = """SELECT s.id, s.updated_at, s.flags, e.json,
    t.id, t.events, t.messages, t.tail_bytes, t.leaf
    FROM keys k CROSS JOIN sessions s ON s.id = k.id CROSS JOIN entries e ON e.id = k.id
    CROSS JOIN transcripts t ON t.id = s.transcript"""
_HEAD_OF_KEY = f"{HEAD} WHERE k.key = ?"


class SqlReader(ABC):
    _PARTIAL_INDEXES: ClassVar[dict[int, tuple[str, str]]]  # flags: index name and condition
    _HAS_TEXT: ClassVar[str]

    def __init__(self, db: Db, path: str) -> None:
        self._db = db
        self.path = path

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]: ...

    def _one(self, query: str, *arguments: Any) -> Any:
        return self._db.execute(query, arguments).get

    def _integers(self, query: str, *arguments: Any) -> "array[int]":
        """The column `id` of a query, fetched as a single value."""
        joined = f"SELECT CAST(group_concat(id) AS BLOB) FROM ({query}) listed"
        return integers(self._one(joined, *arguments) or b"")

    def get(self, key: str) -> Row | None:
        query = f"""SELECT {_ROW} FROM keys k JOIN sessions s USING (id) JOIN entries e USING (id)
            WHERE k.key = ?"""
        row = self._one(query, key)
        return Row(*row) if row else None

    def live_ids(self, keys: Sequence[str]) -> "array[int]":
        query = """SELECT s.id FROM json_each(?) CROSS JOIN keys k ON k.key = value
            CROSS JOIN sessions s ON s.id = k.id"""
        return self._integers(query, self._db.texts(keys))

    def _revision(self) -> int:
        return int(self._one("SELECT revision FROM counters"))

    def head(self, key: str) -> Head | None:
        row = self._db.execute(_HEAD_OF_KEY, (key,)).get
        return self._head_of(key, row) if row else None

    def _head_of(self, key: str, row: Sequence[Any]) -> Head:
        row_id, updated_at, flags, entry, ref, count, messages, tail_bytes, leaf = row
        events = StoredEvents(self._db, ref, count, tail_bytes)
        return Head(row_id, key, updated_at, flags, entry, ref, events, messages, leaf)

    def oldest(self, with_flags: int, without_flags: int) -> int | None:
        if not self.count(Query(with_flags=with_flags, without_flags=without_flags)):
            return None
        query = "SELECT min(updated_at) FROM sessions WHERE flags & ?1 = ?2"
        return int(self._one(query, with_flags | without_flags, with_flags))

    def count(self, query: Query) -> int:
        if query.is_by_flags_alone:
            tally = "SELECT coalesce(sum(sessions), 0) FROM tallies WHERE flags & ? = ?"
            return int(self._one(tally, query.with_flags | query.without_flags, query.with_flags))
        source, where, arguments = self._filter(query, None)
        joins = _ROW_JOINS if query.text or query.after else ""
        return int(self._one(f"SELECT count(*) FROM {source} {joins} WHERE {where}", *arguments))

    def rows(self, query: Query, limit: int | None = None) -> Iterator[Row]:
        source, where, arguments = self._filter(query, limit)
        ordered = f"""SELECT {_ROW} FROM {source} {_ROW_JOINS} WHERE {where}
            ORDER BY s.updated_at DESC, k.key"""
        if limit is None:
            return starmap(Row, self._db.scan(ordered, arguments))
        return starmap(Row, self._db.execute(f"{ordered} LIMIT ?", (*arguments, limit)))

    def _filter(self, query: Query, limit: int | None) -> tuple[str, str, list[Any]]:
        source = "sessions s INDEXED BY sessions_by_time"
        where = "s.updated_at >= ? AND s.flags & ? = ?"
        mask = query.with_flags | query.without_flags
        arguments: list[Any] = [query.since, mask, query.with_flags]
        for bits, (index, condition) in self._PARTIAL_INDEXES.items():
            if query.with_flags & bits:
                source, where = f"sessions s INDEXED BY {index}", f"{where} AND {condition}"
        if query.text:
            source = "sessions s NOT INDEXED"  # This reads the entries in their order on disk.
            where += f" AND {self._HAS_TEXT}"
            arguments.append(query.text)
        if query.after:
            where += " AND s.updated_at <= ? AND (s.updated_at < ? OR k.key > ?)"
            arguments += (query.after[0], *query.after)
        if is_child := query.parent is not None:
            source = "parents p CROSS JOIN sessions s ON s.id = p.session"
            where += " AND p.parent = ?"
            arguments.append(query.parent)
        if query.label is not None:
            parents = " CROSS JOIN parents p ON p.session = s.id" if is_child else ""
            source = "labels l CROSS JOIN sessions s ON s.id = l.session" + parents
            where += " AND label = ?"
            arguments.append(query.label)
        if query.ids is None:
            return source, where, arguments
        ids = self._db.numbers(query.ids)
        # With many ids, a scan by time soon fills the limit. A few are cheaper to fetch and sort.
        if query.label is not None or is_child or len(query.ids) > 100 * (limit or ALL_ROWS):
            return source, where + " AND +s.id IN carray(?)", [*arguments, ids]
        return "carray(?) CROSS JOIN sessions s ON s.id = value", where, [ids, *arguments]

    def columns(self) -> Columns:
        query = f"""SELECT CAST(group_concat(id) AS BLOB), CAST(group_concat(updated_at) AS BLOB),
            CAST(group_concat(flags) AS BLOB)
            FROM (SELECT * FROM sessions WHERE id > ? ORDER BY id LIMIT {limits.SCAN_ROWS_MAX}) s"""
        with self.snapshot():
            found = Columns(array("q"), array("q"), array("q"), self._revision())
            while (texts := self._one(query, found.ids[-1] if found.ids else 0))[0]:
                found.ids += integers(texts[0])
                found.updated_at += integers(texts[1])
                found.flags += integers(texts[2])
        return found

    def ids_at(self, updated_at: int) -> "array[int]":
        query = "SELECT id FROM sessions JOIN keys USING (id) WHERE updated_at = ? ORDER BY key"
        return self._integers(query, updated_at)

    def ids_without_messages(self) -> "array[int]":
        query = """SELECT s.id FROM transcripts t CROSS JOIN sessions s ON s.transcript = t.id
            WHERE t.messages = 0 AND NOT EXISTS (SELECT 1 FROM generations WHERE session = s.id)"""
        return self._integers(query)

    def session(self, key: str) -> Session | None:
        row_id = self._one("SELECT id FROM keys WHERE key = ?", key)
        return None if row_id is None else next(self.sessions([row_id]), None)

    def sessions(self, ids: Sequence[int]) -> Iterator[Session]:
        wanted = (self._db.numbers(ids),)
        earlier: dict[int, list[Transcript]] = {}
        query = f"""SELECT g.session, g.ended_at, g.is_archive, {_TRANSCRIPT}
            FROM generations g JOIN transcripts t ON t.id = g.transcript
            WHERE g.session IN carray(?) ORDER BY g.session, g.position"""
        for row_id, ended_at, is_archive, *stored in self._db.execute(query, wanted):
            transcript = self._transcript(*stored)
            transcript.ended_at, transcript.is_archive = ended_at, bool(is_archive)
            earlier.setdefault(row_id, []).append(transcript)
        bulky = self._bulky_fields(wanted)
        query = f"""SELECT {_ROW}, {_TRANSCRIPT} FROM sessions s {_ROW_JOINS}
            CROSS JOIN transcripts t ON t.id = s.transcript
            WHERE s.id IN carray(?) ORDER BY s.id"""
        rows = self._db.execute(query, wanted).fetchall()
        for row_id, key, updated_at, flags, narrow, *stored in rows:
            entry = StoredEntry(narrow, bulky.get(row_id, ()))
            current = self._transcript(*stored)
            yield Session(key, updated_at, flags, entry, current, earlier.get(row_id, ()), row_id)

    def _bulky_fields(self, sessions: tuple[Any]) -> dict[int, list[Bulky]]:
        query = """SELECT session, bulky FROM entry_bulky WHERE session IN carray(?)
            ORDER BY session, position"""
        links = self._db.execute(query, sessions).fetchall()
        query = "SELECT id, name, digest, frame FROM bulky WHERE id IN carray(?)"
        rows = self._db.execute(query, (self._db.numbers([field for _, field in links]),))
        fields = {row[0]: Bulky(*row[1:]) for row in rows}
        by_session: dict[int, list[Bulky]] = {}
        for session, field in links:
            by_session.setdefault(session, []).append(fields[field])
        return by_session

    def _transcript(
        self, session_id: str, ref: int, count: int, tail_bytes: int, trajectory_bytes: int
    ) -> Transcript:
        events = StoredEvents(self._db, ref, count, tail_bytes) if count else EMPTY
        trajectory = StoredTrajectory(self._db, ref) if trajectory_bytes else EMPTY
        return Transcript(session_id, events, trajectory, ref=ref)

    def transcripts(self, session_id: str) -> list[Transcript]:
        query = f"SELECT {_TRANSCRIPT} FROM transcripts t WHERE id_hash = ? AND session_id = ?"
        rows = self._db.execute(query, (id_hash(session_id), session_id))
        return list(starmap(self._transcript, rows))

    def keys_using(self, session_id: str) -> list[str]:
        query = """WITH t AS (SELECT id FROM transcripts WHERE id_hash = ? AND session_id = ?)
            SELECT key FROM keys WHERE id IN (
                SELECT s.id FROM t CROSS JOIN sessions s ON transcript = t.id
                UNION SELECT session FROM t CROSS JOIN generations ON transcript = t.id
            ) ORDER BY key"""
        return [key for (key,) in self._db.execute(query, (id_hash(session_id), session_id))]

    def known(self, keys: Sequence[str], session_ids: Sequence[str], *, packed: bool) -> set[str]:
        query = """SELECT k.key FROM json_each(?) CROSS JOIN keys k ON k.key = value
            WHERE ? = 1 OR EXISTS (SELECT 1 FROM sessions s WHERE s.id = k.id)
            UNION ALL SELECT session_id FROM carray(?) CROSS JOIN transcripts ON id_hash = value"""
        hashes = self._db.numbers(list(map(id_hash, session_ids)))
        return {name for (name,) in self._db.execute(query, (self._db.texts(keys), packed, hashes))}

    def generations(self) -> Iterator[Generation]:
        query = """SELECT g.session, t.id, t.session_id, g.ended_at, g.is_archive,
                t.sealed_bytes + t.tail_bytes + t.trajectory_bytes
            FROM generations g JOIN transcripts t ON t.id = g.transcript
            ORDER BY g.ended_at, t.session_id, g.session, g.position"""
        return starmap(Generation, self._db.scan(query))

    def has_mark(self, mark: bytes) -> bool:
        return bool(self._one("SELECT 1 FROM marks WHERE mark = ?", mark))
