"""The write methods of `Store`, in SQL."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import msgspec

from _fastcore import flags
from openclaw import limits
from openclaw.sessions.entry import parse_entry
from openclaw.store.chunks import EMPTY, reblock, seal
from openclaw.store.sql.db import ALL_ROWS, LOW, SPAN, Db
from openclaw.store.sql.reading import SqlReader
from openclaw.store.sql.streams import ChunkWriter, StoredEvents, id_hash, read_tail
from openclaw.store.types import Generation, Head, Pace, Session, Transcript, Update

_PARTS_OF_A_ROW = (
    ("sessions", "id"),
    ("entries", "id"),
    *((table, "session") for table in ("labels", "parents", "generations", "entry_bulky")),
)
MARK_DUE = "INSERT INTO search_due (session) SELECT"
_IF_ABSENT = " ON CONFLICT DO NOTHING"
# If another key has appended to the same transcript first, the CASE gives NULL and the write fails.
_GROW = """UPDATE transcripts SET events = CASE WHEN events = ? THEN events + ? END,
    messages = messages + ?, tail_bytes = tail_bytes + ?, leaf = ? WHERE id = ?"""

Growth = tuple[int, int, int, int, str | None, int]  # the arguments of `_GROW`


def mark_due(db: Db, sessions: Sequence[int]) -> None:
    """Tell the search index that the transcripts of these keys have changed."""
    if sessions:
        db.execute(f"{MARK_DUE} value FROM carray(?)", (db.numbers(sessions),))


def grow_transcripts(db: Db, growths: Sequence[Growth], tails: Sequence[tuple[int, bytes]]) -> None:
    if growths:
        db.executemany(_GROW, growths)
        db.executemany("INSERT INTO tails VALUES (?, ?)", tails)
        query = f"""{MARK_DUE} id FROM sessions WHERE transcript IN carray(?1)
            UNION SELECT session FROM generations WHERE transcript IN carray(?1)"""
        db.execute(query, (db.numbers([each[-1] for each in growths]),))


class SqlWriter(SqlReader):
    pace: Pace | None = None
    _is_grouped = False

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]: ...
    @abstractmethod
    def _new_refs(self, count: int) -> Iterable[int]:
        """Allocate ids that no transcript has ever had."""

    def atomic(self) -> AbstractContextManager[None]:
        # After `begin`, a failure undoes everything anyway, so skip the costly savepoint.
        return self._in_group() if self._is_grouped else self.transaction()

    def _in_group(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _next_revision(self) -> int:
        return int(self._one("UPDATE counters SET revision = revision + 1 RETURNING revision"))

    def update(self, updates: Sequence[Update]) -> None:
        db = self._db
        with self.atomic():
            revision = self._next_revision()
            rows, entries, tails, full = [], [], [], []
            growths: list[Growth] = []
            for update in updates:
                head, size = update.head, len(update.block)
                rows.append((update.updated_at, update.flags, revision, head.id))
                if update.entry != head.entry:
                    entries.append((update.entry, head.id))
                if size:
                    assert isinstance(head.events, StoredEvents)
                    count = head.events.count()
                    grown = update.events, update.messages, size, update.leaf
                    growths.append((count, *grown, head.ref))
                    if head.events.tail_bytes + size >= limits.TAIL_BYTES_MAX:
                        full.append(update)
                    else:
                        tails.append((head.ref << 32 | count, update.block))
            query = "UPDATE sessions SET updated_at = ?, flags = ?, revision = ? WHERE id = ?"
            db.executemany(query, rows)
            db.executemany("UPDATE entries SET json = ? WHERE id = ?", entries)
            self._write_changed_labels(updates)
            grow_transcripts(db, growths, tails)
            for update in full:
                self._seal_tail(update)

    def _write_changed_labels(self, updates: Sequence[Update]) -> None:
        labelled = (each for each in updates if (each.flags | each.head.flags) & flags.LABELLED)
        self._write_labels([(u.head.id, u.label) for u in labelled if u.entry != u.head.entry])

    def _write_labels(self, labels: Sequence[tuple[int, str | None]]) -> None:
        if labels:
            query = """INSERT INTO labels VALUES (?, ?) ON CONFLICT (session)
                DO UPDATE SET label = excluded.label WHERE labels.label != excluded.label"""
            self._db.executemany(query, [pair for pair in labels if pair[1]])
            cleared = [(row_id,) for row_id, label in labels if not label]
            self._db.executemany("DELETE FROM labels WHERE session = ?", cleared)

    def _seal_tail(self, update: Update) -> None:
        """Compress a full tail together with the new block, which is never stored as plain text."""
        ref = update.head.ref
        blocks = read_tail(self._db, ref)
        first = update.head.events.count() - sum(block.count(b"\n") for block in blocks)
        writer = ChunkWriter(self._db, "chunks")
        _, _, stored = writer.write(ref, map(seal, reblock([*blocks, update.block])), first)
        writer.flush()
        self._db.execute(f"DELETE FROM tails WHERE {SPAN}", (ref,))
        sql = "UPDATE transcripts SET sealed_bytes = sealed_bytes + ?, tail_bytes = 0 WHERE id = ?"
        self._db.execute(sql, (stored, ref))

    def start_generation(self, head: Head, session_id: str, now: int, drop: Iterable[str]) -> None:
        db = self._db
        with self.atomic():
            (ref,) = self._write_transcripts([Transcript(session_id)])
            query = """INSERT INTO generations SELECT ?1, coalesce(max(position) + 1, 0), ?2, ?3, 1
                FROM generations WHERE session = ?1"""
            db.execute(query, (head.id, head.ref, now))
            db.execute("UPDATE sessions SET transcript = ? WHERE id = ?", (ref, head.id))
            query = """DELETE FROM entry_bulky WHERE session = ? AND (
                    SELECT name FROM bulky WHERE id = entry_bulky.bulky
                ) IN (SELECT value FROM json_each(?)) RETURNING bulky"""
            unlinked = db.execute(query, (head.id, db.texts(drop))).fetchall()
            self._drop_unused((), [field for (field,) in unlinked])

    def barrier(self) -> int:
        return self._revision()

    def probe(self) -> None:
        with self.atomic():
            self._next_revision()

    def put_sessions(self, sessions: Sequence[Session]) -> list[int]:
        db = self._db
        with self.atomic():
            ids = self.key_ids([session.key for session in sessions])
            transcripts, bulky = self._detach(ids)
            refs = iter(self._write_transcripts([t for each in sessions for t in each.transcripts]))
            revision = self._next_revision()
            rows, entries, labels, parents, generations, links = [], [], [], [], [], []
            for row_id, session in zip(ids, sessions, strict=True):
                for position, old in enumerate(session.earlier):
                    generations.append((row_id, position, next(refs), old.ended_at, old.is_archive))
                rows.append((row_id, session.updated_at, session.flags, revision, next(refs)))
                entries.append((row_id, session.entry.narrow))
                if session.flags & flags.LABELLED:
                    labels.append((row_id, parse_entry(session.entry.narrow).label))
                for parent in session.entry.parents():
                    parents.append((row_id, parent))
                for position, field in enumerate(session.entry.bulky):
                    links.append((row_id, position, field.digest))
            fields = {field.digest: field for each in sessions for field in each.entry.bulky}
            db.executemany("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", rows)
            db.executemany("INSERT INTO entries VALUES (?, ?)", entries)
            self._write_labels(labels)
            db.executemany("INSERT INTO parents VALUES (?, ?)", parents)
            db.executemany("INSERT INTO generations VALUES (?, ?, ?, ?, ?)", generations)
            query = "INSERT INTO bulky (name, digest, frame) VALUES (?, ?, ?)" + _IF_ABSENT
            db.executemany(query, map(msgspec.structs.astuple, fields.values()))
            query = "INSERT INTO entry_bulky VALUES (?, ?, (SELECT id FROM bulky WHERE digest = ?))"
            db.executemany(query, links)
            self._drop_unused(transcripts, bulky)
            pairs = zip(ids, sessions, strict=True)
            mark_due(db, ids if transcripts else [i for i, each in pairs if _has_events(each)])
        return ids

    def key_ids(self, keys: Sequence[str]) -> list[int]:
        """The id of each key, which is allocated if the key has none."""
        listed = (self._db.texts(keys),)
        adding = "INSERT INTO keys (key) SELECT value FROM json_each(?) WHERE true"
        self._db.execute(adding + _IF_ABSENT, listed)
        found = "SELECT k.key, k.id FROM json_each(?) CROSS JOIN keys k ON k.key = value"
        return list(map(dict(self._db.execute(found, listed).fetchall()).__getitem__, keys))

    def _write_transcripts(self, transcripts: Sequence[Transcript]) -> list[int]:
        events = ChunkWriter(self._db, "chunks")
        trajectories = ChunkWriter(self._db, "trajectories")
        new_refs = iter(self._new_refs(sum([each.ref is None for each in transcripts])))
        refs, rows = [], []
        for each in transcripts:
            if (ref := each.ref) is None:
                ref, count, messages, stored, traced, traced_size = next(new_refs), 0, 0, 0, 0, 0
                if each.events is not EMPTY:
                    count, messages, stored = events.write(ref, each.events.chunks())
                if each.trajectory is not EMPTY:
                    before = trajectories.size
                    traced = trajectories.write(ref, each.trajectory.chunks())[2]
                    traced_size = trajectories.size - before
                name = each.session_id
                rows.append(
                    (ref, name, id_hash(name), count, messages, stored, traced, traced_size)
                )
            refs.append(ref)
        events.flush()
        trajectories.flush()
        query = "INSERT INTO transcripts VALUES (?, ?, ?, ?, ?, ?, 0, ?, NULL, ?)"
        self._db.executemany(query, rows)
        return refs

    def remove(self, ids: Sequence[int], unchanged_since: int | None) -> list[int]:
        revision = ALL_ROWS if unchanged_since is None else unchanged_since
        query = "SELECT id FROM sessions WHERE id IN carray(?) AND revision <= ? ORDER BY id"
        with self.transaction():
            unchanged = self._integers(query, self._db.numbers(ids), revision)
            self._drop_unused(*self._detach(unchanged))
            self._next_revision()
        return unchanged.tolist()

    def _detach(self, ids: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        """Delete rows, and return the transcripts and bulky fields that they used."""
        wanted = self._db.numbers(ids)
        query = """SELECT transcript AS id FROM sessions WHERE id IN carray(?1)
            UNION ALL SELECT transcript FROM generations WHERE session IN carray(?1)"""
        transcripts = self._integers(query, wanted)
        if not transcripts:
            return (), ()
        query = "SELECT bulky AS id FROM entry_bulky WHERE session IN carray(?)"
        bulky = self._integers(query, wanted)
        for table, column in _PARTS_OF_A_ROW:
            self._db.execute(f"DELETE FROM {table} WHERE {column} IN carray(?)", (wanted,))
        return transcripts, bulky

    def _drop_unused(self, transcripts: Sequence[int], bulky: Sequence[int]) -> None:
        db = self._db
        if bulky:
            query = """DELETE FROM bulky WHERE id IN carray(?)
                AND NOT EXISTS (SELECT 1 FROM entry_bulky e WHERE e.bulky = bulky.id)"""
            db.execute(query, (db.numbers(bulky),))
        query = """SELECT value AS id FROM carray(?)
            WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE transcript = value)
            AND NOT EXISTS (SELECT 1 FROM generations WHERE transcript = value)"""
        unused = transcripts and self._integers(query, db.numbers(transcripts))
        if not unused:
            return
        refs = (db.numbers(unused),)
        db.execute("DELETE FROM transcripts WHERE id IN carray(?)", refs)
        for table in ("chunks", "tails", "trajectories"):
            query = f"""DELETE FROM {table} WHERE id IN (SELECT id FROM carray(?) CROSS JOIN {table}
                ON id BETWEEN value << 32 AND (value << 32) + {LOW})"""
            db.execute(query, refs)

    def drop_generations(self, generations: Iterable[Generation]) -> None:
        db, pairs = self._db, [(generation.row_id, generation.ref) for generation in generations]
        with self.transaction():
            db.executemany("DELETE FROM generations WHERE session = ? AND transcript = ?", pairs)
            query = "UPDATE sessions SET revision = ? WHERE id IN carray(?)"
            db.execute(query, (self._next_revision(), db.numbers([row_id for row_id, _ in pairs])))
            self._drop_unused([ref for _, ref in pairs], ())
            mark_due(db, [row_id for row_id, _ in pairs])

    def add_marks(self, marks: Iterable[bytes]) -> None:
        with self.transaction():
            self._db.executemany("INSERT INTO marks VALUES (?)" + _IF_ABSENT, zip(marks))


def _has_events(session: Session) -> bool:
    return session.current.events is not EMPTY or bool(session.earlier)


class SqlTables:
    """A part of a store that has tables of its own, and writes in the store's transactions."""

    def __init__(self, db: Db, store: SqlWriter) -> None:
        self._db, self._store = db, store

    def _write(self, query: str, *arguments: Any) -> list[Any]:
        """Run one statement as a transaction, and return its rows."""
        with self._store.transaction():
            return self._db.execute(query, arguments).fetchall()
