"""The contract's writes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import apsw
import msgspec

from _fastcore import flags
from openclaw import limits
from openclaw.errors import NotFoundError
from openclaw.sessions import jsontext
from openclaw.sessions.entry import parse_entry
from openclaw.store.chunks import reblock, seal
from openclaw.store.entries import EntrySplitter
from openclaw.store.sqlite.connection import bound, explained
from openclaw.store.sqlite.reading import SqliteReader
from openclaw.store.sqlite.streams import SPAN, ChunkWriter, StoredEvents, id_hash, read_tail
from openclaw.store.types import Generation, Pace, Session, Transcript, Update
from openclaw.store.updates import with_entry, with_lines

_SERVING_WAL_PAGES = 3000


class SqliteWriter(SqliteReader):
    pace: Pace | None = None
    _is_grouped = False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._turn(), explained(self.path), self._db:
            yield

    def _turn(self) -> AbstractContextManager[None]:
        return self.pace.turn() if self.pace and not self._db.in_transaction else nullcontext()

    def whole(self) -> AbstractContextManager[None]:
        # After `begin` a failure undoes everything anyway, and a savepoint copies each page.
        return explained(self.path) if self._is_grouped else self.transaction()

    def serve(self) -> None:
        self._db.set_busy_timeout(0)
        # The same few pages change all the time, and a checkpoint writes each only once.
        self._db.wal_autocheckpoint(_SERVING_WAL_PAGES)
        self._db.pragma("cache_size", -8 * limits.KIB)

    def begin(self) -> bool:
        with explained(self.path):
            try:
                self._db.execute("BEGIN IMMEDIATE")
            except apsw.BusyError:
                return False
        self._is_grouped = True
        return True

    def commit(self) -> None:
        self._is_grouped = False
        with explained(self.path):
            self._db.execute("COMMIT")

    def roll_back(self) -> None:
        self._is_grouped = False
        if self._db.in_transaction:
            with explained(self.path):
                self._db.execute("ROLLBACK")

    def is_writing(self) -> bool:
        return self._db.in_transaction

    @cached_property
    def _splitter(self) -> EntrySplitter:
        return EntrySplitter()

    def _next_revision(self) -> int:
        return int(self._one("UPDATE counters SET revision = revision + 1 RETURNING revision"))

    def put(self, key: str, entry: bytes) -> None:
        with self.transaction():
            self.adopt([with_entry(self.session(key), key, entry, self._splitter)])

    def patch(self, key: str, changes: Mapping[str, Any]) -> None:
        with self.transaction():
            session = self.session(key)
            if session is None:
                raise NotFoundError(f"no session has the key {key}")
            entry = jsontext.patch(session.entry.whole(), changes)
            self.adopt([with_entry(session, key, entry, self._splitter)])

    def append(self, key: str, lines: Sequence[bytes]) -> None:
        with self.transaction():
            self.update([with_lines(self.head(key), key, lines)])

    def update(self, updates: Sequence[Update]) -> None:
        db = self._db
        with self.whole():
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
                    transcripts.append(
                        (update.events, update.messages, size, update.leaf, head.ref)
                    )
                    tails.append((head.ref << 32 | head.events.count(), update.block))
                    if head.events.tail_bytes + size >= limits.TAIL_BYTES_MAX:
                        full.append(head.ref)
            db.executemany(
                "UPDATE sessions SET updated_at = ?, flags = ?, revision = ? WHERE id = ?", rows
            )
            db.executemany("UPDATE entries SET json = ? WHERE id = ?", entries)
            self._write_labels(labels)
            if tails:
                db.executemany(
                    """UPDATE transcripts SET events = events + ?, messages = messages + ?,
                    tail_bytes = tail_bytes + ?, leaf = ? WHERE id = ?""",
                    transcripts,
                )
                db.executemany("INSERT INTO tails VALUES (?, ?)", tails)
                db.execute(
                    "INSERT OR IGNORE INTO search_due SELECT value FROM carray(?)",
                    (bound([each[-1] for each in transcripts]),),
                )
            for ref in full:
                self._seal_tail(ref)

    def _write_labels(self, labels: Sequence[tuple[int, str | None]]) -> None:
        if labels:
            self._db.executemany(
                """INSERT INTO labels VALUES (?, ?)
                ON CONFLICT DO UPDATE SET label = excluded.label WHERE label != excluded.label""",
                [pair for pair in labels if pair[1]],
            )
            cleared = [(row_id,) for row_id, label in labels if not label]
            self._db.executemany("DELETE FROM labels WHERE session = ?", cleared)

    def _seal_tail(self, ref: int) -> None:
        first = self._one(f"SELECT min(id) & 0xffffffff FROM tails WHERE {SPAN}", ref)
        writer = ChunkWriter(self._db, "chunks")
        _, _, stored = writer.write(ref, map(seal, reblock(read_tail(self._db, ref))), first)
        writer.flush()
        self._db.execute(f"DELETE FROM tails WHERE {SPAN}", (ref,))
        self._db.execute(
            "UPDATE transcripts SET sealed_bytes = sealed_bytes + ?, tail_bytes = 0 WHERE id = ?",
            (stored, ref),
        )

    def adopt(self, sessions: Sequence[Session]) -> list[int]:
        db = self._db
        with self.whole():
            ids = self.key_ids([session.key for session in sessions])
            transcripts, bulky = self._detach(ids)
            refs = iter(self._write_transcripts(t for each in sessions for t in each.transcripts))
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
                "INSERT OR IGNORE INTO bulky (name, digest, frame) VALUES (?, ?, ?)",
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
        listed = (msgspec.json.encode(keys).decode(),)
        self._db.execute("INSERT OR IGNORE INTO keys (key) SELECT value FROM json_each(?)", listed)
        found = "SELECT k.id FROM json_each(?) j CROSS JOIN keys k ON k.key = j.value"
        return self._integers(found, *listed).tolist()

    def _write_transcripts(self, transcripts: Iterable[Transcript]) -> list[int]:
        events = ChunkWriter(self._db, "chunks")
        trajectories = ChunkWriter(self._db, "trajectories")
        last = self._one("SELECT transcript FROM counters")
        refs, rows = [], []
        for transcript in transcripts:
            if transcript.ref is None:
                last += 1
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
        self._db.execute("UPDATE counters SET transcript = ?", (last,))
        return refs

    def remove(self, ids: Sequence[int], unchanged_since: int) -> list[int]:
        with self.transaction():
            unchanged = self._integers(
                "SELECT id FROM sessions WHERE id IN carray(?) AND revision <= ?",
                bound(ids),
                unchanged_since,
            )
            self._drop_unused(*self._detach(unchanged))
            self._next_revision()
        return unchanged.tolist()

    def _detach(self, ids: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        """Delete rows, and give the transcripts and bulky fields that they used."""
        wanted = bound(ids)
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
        self._db.execute(
            """DELETE FROM sessions WHERE id IN carray(:ids);
            DELETE FROM entries WHERE id IN carray(:ids);
            DELETE FROM labels WHERE session IN carray(:ids);
            DELETE FROM parents WHERE session IN carray(:ids);
            DELETE FROM generations WHERE session IN carray(:ids);
            DELETE FROM entry_bulky WHERE session IN carray(:ids)""",
            {"ids": wanted},
        )
        return transcripts, bulky

    def _drop_unused(self, transcripts: Sequence[int], bulky: Sequence[int]) -> None:
        if bulky:
            self._db.execute(
                """DELETE FROM bulky WHERE id IN carray(?)
                AND NOT EXISTS (SELECT 1 FROM entry_bulky WHERE bulky = bulky.id)""",
                (bound(bulky),),
            )
        unused = transcripts and self._integers(
            """SELECT value AS id FROM carray(?)
            WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE transcript = value)
            AND NOT EXISTS (SELECT 1 FROM generations WHERE transcript = value)""",
            bound(transcripts),
        )
        if not unused:
            return
        refs = (bound(unused),)
        self._db.execute(
            """DELETE FROM transcripts WHERE id IN carray(:refs);
            DELETE FROM search_due WHERE transcript IN carray(:refs);
            INSERT INTO search_stale SELECT transcript FROM search_progress
            WHERE transcript IN carray(:refs)""",
            {"refs": refs[0]},
        )
        for table in ("chunks", "tails", "trajectories"):
            self._db.execute(
                f"""DELETE FROM {table} WHERE id IN (SELECT id FROM carray(?) CROSS JOIN {table}
                ON id BETWEEN value << 32 AND (value << 32) + 0xffffffff)""",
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
                (self._next_revision(), bound([row_id for row_id, _ in pairs])),
            )
            self._drop_unused([ref for _, ref in pairs], ())

    def add_marks(self, marks: Iterable[bytes]) -> None:
        with self.transaction():
            self._db.executemany("INSERT OR IGNORE INTO marks VALUES (?)", zip(marks))
