"""The contract's writes."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

import msgspec

from _fastcore import flags
from openclaw import limits
from openclaw.sessions.entry import parse_entry
from openclaw.store.chunks import reblock, seal
from openclaw.store.sql.db import ALL_ROWS, LOW, SPAN
from openclaw.store.sql.reading import SqlReader
from openclaw.store.sql.streams import ChunkWriter, StoredEvents, id_hash, read_tail
from openclaw.store.types import Generation, Head, Pace, Session, Transcript, Update

_PARTS_OF_A_ROW = (
    ("sessions", "id"),
    ("entries", "id"),
    *((table, "session") for table in ("labels", "parents", "generations", "entry_bulky")),
)
_UNLESS_THERE = " ON CONFLICT DO NOTHING"
# NULL fails the write, where another key of the same transcript has got in first.
_GROW = """UPDATE transcripts SET events = CASE WHEN events = ? THEN events + ? END,
    messages = messages + ?, tail_bytes = tail_bytes + ?, leaf = ? WHERE id = ?"""


class SqlWriter(SqlReader):
    pace: Pace | None = None
    _is_grouped = False

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]: ...
    @abstractmethod
    def _new_refs(self, count: int) -> Iterable[int]:
        """Ids that no transcript has ever had."""

    def atomic(self) -> AbstractContextManager[None]:
        # After `begin` a failure undoes everything anyway, and a savepoint is costly.
        return self._in_group() if self._is_grouped else self.transaction()

    def _in_group(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _next_revision(self) -> int:
        return int(self._one("UPDATE counters SET revision = revision + 1 RETURNING revision"))

    def update(self, updates: Sequence[Update]) -> None:
        db = self._db
        with self.atomic():
            revision = self._next_revision()
            rows, entries, labels, transcripts, tails, full = [], [], [], [], [], []
            for update in updates:
                head, size = update.head, len(update.block)
                rows.append((update.updated_at, update.flags, revision, head.id))
                if update.entry != head.entry:
                    entries.append((update.entry, head.id))
                    if (update.flags | head.flags) & flags.LABELLED:
                        labels.append((head.id, update.label))
                if size:
                    assert isinstance(head.events, StoredEvents)
                    count = head.events.count()
                    grown = update.events, update.messages, size, update.leaf
                    transcripts.append((count, *grown, head.ref))
                    if head.events.tail_bytes + size >= limits.TAIL_BYTES_MAX:
                        full.append(update)
                    else:
                        tails.append((head.ref << 32 | count, update.block))
            db.executemany(
                "UPDATE sessions SET updated_at = ?, flags = ?, revision = ? WHERE id = ?", rows
            )
            db.executemany("UPDATE entries SET json = ? WHERE id = ?", entries)
            self._write_labels(labels)
            if transcripts:
                db.executemany(_GROW, transcripts)
                db.executemany("INSERT INTO tails VALUES (?, ?)", tails)
                db.execute(
                    "INSERT INTO search_due SELECT value FROM carray(?) WHERE true" + _UNLESS_THERE,
                    (self._db.numbers([each[-1] for each in transcripts]),),
                )
            for update in full:
                self._seal_tail(update)

    def _write_labels(self, labels: Sequence[tuple[int, str | None]]) -> None:
        if labels:
            self._db.executemany(
                """INSERT INTO labels VALUES (?, ?) ON CONFLICT (session)
                DO UPDATE SET label = excluded.label WHERE labels.label != excluded.label""",
                [pair for pair in labels if pair[1]],
            )
            cleared = [(row_id,) for row_id, label in labels if not label]
            self._db.executemany("DELETE FROM labels WHERE session = ?", cleared)

    def _seal_tail(self, update: Update) -> None:
        """With the block that fills it, which so never takes up pages as plain text."""
        ref = update.head.ref
        blocks = read_tail(self._db, ref)
        first = update.head.events.count() - sum(block.count(b"\n") for block in blocks)
        writer = ChunkWriter(self._db, "chunks")
        _, _, stored = writer.write(ref, map(seal, reblock([*blocks, update.block])), first)
        writer.flush()
        self._db.execute(f"DELETE FROM tails WHERE {SPAN}", (ref,))
        self._db.execute(
            "UPDATE transcripts SET sealed_bytes = sealed_bytes + ?, tail_bytes = 0 WHERE id = ?",
            (stored, ref),
        )

    def start_generation(
        self, head: Head, session_id: str, now: int, dropped: Iterable[str]
    ) -> None:
        db = self._db
        with self.atomic():
            (ref,) = self._write_transcripts([Transcript(session_id)])
            db.execute(
                """INSERT INTO generations SELECT ?1, coalesce(max(position) + 1, 0), ?2, ?3, 1
                FROM generations WHERE session = ?1""",
                (head.id, head.ref, now),
            )
            db.execute("UPDATE sessions SET transcript = ? WHERE id = ?", (ref, head.id))
            unlinked = db.execute(
                """DELETE FROM entry_bulky WHERE session = ? AND (
                    SELECT name FROM bulky WHERE id = entry_bulky.bulky
                ) IN (SELECT value FROM json_each(?)) RETURNING bulky""",
                (head.id, db.texts(dropped)),
            )
            self._drop_unused((), [field for (field,) in unlinked.fetchall()])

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
            rows, entries, generations, links = [], [], [], []
            for row_id, session in zip(ids, sessions, strict=True):
                for position, old in enumerate(session.earlier):
                    generations.append((row_id, position, next(refs), old.ended_at, old.is_archive))
                rows.append((row_id, session.updated_at, session.flags, revision, next(refs)))
                entries.append((row_id, session.entry.narrow))
                for position, field in enumerate(session.entry.bulky):
                    links.append((row_id, position, field.digest))
            fields = {field.digest: field for each in sessions for field in each.entry.bulky}
            db.executemany("INSERT INTO sessions VALUES (?, ?, ?, ?, ?)", rows)
            db.executemany("INSERT INTO entries VALUES (?, ?)", entries)
            self._write_labels(
                [
                    (row_id, parse_entry(session.entry.narrow).label)
                    for row_id, session in zip(ids, sessions, strict=True)
                    if session.flags & flags.LABELLED
                ]
            )
            db.executemany(
                "INSERT INTO parents VALUES (?, ?)",
                [
                    (row_id, parent)
                    for row_id, session in zip(ids, sessions, strict=True)
                    for parent in session.entry.parents()
                ],
            )
            db.executemany("INSERT INTO generations VALUES (?, ?, ?, ?, ?)", generations)
            db.executemany(
                "INSERT INTO bulky (name, digest, frame) VALUES (?, ?, ?)" + _UNLESS_THERE,
                map(msgspec.structs.astuple, fields.values()),
            )
            db.executemany(
                "INSERT INTO entry_bulky VALUES (?, ?, (SELECT id FROM bulky WHERE digest = ?))",
                links,
            )
            self._drop_unused(transcripts, bulky)
        return ids

    def key_ids(self, keys: Sequence[str]) -> list[int]:
        """The id of each key, given out now if it has none."""
        listed = (self._db.texts(keys),)
        adding = "INSERT INTO keys (key) SELECT value FROM json_each(?) WHERE true"
        self._db.execute(adding + _UNLESS_THERE, listed)
        found = "SELECT k.key, k.id FROM json_each(?) CROSS JOIN keys k ON k.key = value"
        return list(map(dict(self._db.execute(found, listed).fetchall()).__getitem__, keys))

    def _write_transcripts(self, transcripts: Sequence[Transcript]) -> list[int]:
        events = ChunkWriter(self._db, "chunks")
        trajectories = ChunkWriter(self._db, "trajectories")
        new_refs = iter(self._new_refs(sum([each.ref is None for each in transcripts])))
        refs, rows = [], []
        for transcript in transcripts:
            if transcript.ref is None:
                last = next(new_refs)
                sizes = events.write(last, transcript.events.chunks())
                before = trajectories.size
                traced = trajectories.write(last, transcript.trajectory.chunks())[2]
                session_id = transcript.session_id
                rows.append(
                    (
                        last,
                        session_id,
                        id_hash(session_id),
                        *sizes,
                        traced,
                        trajectories.size - before,
                    )
                )
            refs.append(transcript.ref or last)
        events.flush()
        trajectories.flush()
        self._db.executemany(
            "INSERT INTO transcripts VALUES (?, ?, ?, ?, ?, ?, 0, ?, NULL, ?)", rows
        )
        return refs

    def remove(self, ids: Sequence[int], unchanged_since: int | None) -> list[int]:
        with self.transaction():
            unchanged = self._integers(
                "SELECT id FROM sessions WHERE id IN carray(?) AND revision <= ? ORDER BY id",
                self._db.numbers(ids),
                ALL_ROWS if unchanged_since is None else unchanged_since,
            )
            self._drop_unused(*self._detach(unchanged))
            self._next_revision()
        return unchanged.tolist()

    def _detach(self, ids: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        """Delete rows, and give the transcripts and bulky fields that they used."""
        wanted = self._db.numbers(ids)
        transcripts = self._integers(
            """SELECT transcript AS id FROM sessions WHERE id IN carray(?1)
            UNION ALL SELECT transcript FROM generations WHERE session IN carray(?1)""",
            wanted,
        )
        if not transcripts:
            return (), ()
        bulky = self._integers(
            "SELECT bulky AS id FROM entry_bulky WHERE session IN carray(?)", wanted
        )
        for table, column in _PARTS_OF_A_ROW:
            self._db.execute(f"DELETE FROM {table} WHERE {column} IN carray(?)", (wanted,))
        return transcripts, bulky

    def _drop_unused(self, transcripts: Sequence[int], bulky: Sequence[int]) -> None:
        if bulky:
            self._db.execute(
                """DELETE FROM bulky WHERE id IN carray(?)
                AND NOT EXISTS (SELECT 1 FROM entry_bulky e WHERE e.bulky = bulky.id)""",
                (self._db.numbers(bulky),),
            )
        unused = transcripts and self._integers(
            """SELECT value AS id FROM carray(?)
            WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE transcript = value)
            AND NOT EXISTS (SELECT 1 FROM generations WHERE transcript = value)""",
            self._db.numbers(transcripts),
        )
        if not unused:
            return
        refs = (self._db.numbers(unused),)
        self._db.execute("DELETE FROM transcripts WHERE id IN carray(?)", refs)
        self._db.execute("DELETE FROM search_due WHERE transcript IN carray(?)", refs)
        self._db.execute(
            """INSERT INTO search_stale SELECT transcript FROM search_progress
            WHERE transcript IN carray(?)""",
            refs,
        )
        for table in ("chunks", "tails", "trajectories"):
            self._db.execute(
                f"""DELETE FROM {table} WHERE id IN (SELECT id FROM carray(?) CROSS JOIN {table}
                ON id BETWEEN value << 32 AND (value << 32) + {LOW})""",
                refs,
            )

    def drop_generations(self, generations: Iterable[Generation]) -> None:
        pairs = [(generation.row_id, generation.ref) for generation in generations]
        with self.transaction():
            self._db.executemany(
                "DELETE FROM generations WHERE session = ? AND transcript = ?", pairs
            )
            self._db.execute(
                "UPDATE sessions SET revision = ? WHERE id IN carray(?)",
                (self._next_revision(), self._db.numbers([row_id for row_id, _ in pairs])),
            )
            self._drop_unused([ref for _, ref in pairs], ())

    def add_marks(self, marks: Iterable[bytes]) -> None:
        with self.transaction():
            self._db.executemany("INSERT INTO marks VALUES (?)" + _UNLESS_THERE, zip(marks))
