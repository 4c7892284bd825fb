"""The contract's writes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import msgspec

from openclaw import limits
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.sessions import jsontext
from openclaw.sessions.events import count_events
from openclaw.store.chunks import reblock, seal
from openclaw.store.entries import EntrySplitter
from openclaw.store.sqlite.connection import bound, explained
from openclaw.store.sqlite.reading import SqliteReader
from openclaw.store.sqlite.streams import SPAN, ChunkWriter, id_hash, read_tail
from openclaw.store.types import Generation, Session, Transcript
from openclaw.store.updates import with_entry


class SqliteWriter(SqliteReader):
    @contextmanager
    def transaction(self) -> Iterator[None]:
        with explained(self.path), self._db:
            yield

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
        if not lines:
            return
        block = b"\n".join([*lines, b""])
        if max(map(len, lines)) > limits.EVENT_BYTES_MAX:
            raise InvalidInputError(f"an event has at most {limits.EVENT_BYTES_MAX >> 20} MiB")
        try:
            events, messages = count_events(block)
        except jsontext.UNREADABLE as error:
            raise InvalidInputError(f"an event must be one line of JSON: {error}") from None
        with self.transaction():
            ref = self._one(
                """UPDATE sessions SET revision = ? WHERE id = (SELECT id FROM keys WHERE key = ?)
                RETURNING transcript""",
                self._next_revision(),
                key,
            )
            if ref is None:
                raise NotFoundError(f"no session has the key {key}")
            total, tail_bytes = self._one(
                """UPDATE transcripts SET events = events + ?, messages = messages + ?,
                tail_bytes = tail_bytes + ? WHERE id = ? RETURNING events, tail_bytes""",
                events,
                messages,
                len(block),
                ref,
            )
            self._db.execute("INSERT INTO tails VALUES (?, ?)", (ref << 32 | total - events, block))
            if tail_bytes >= limits.TAIL_BYTES_MAX:
                self._seal_tail(ref)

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
        with self.transaction():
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
                traced = trajectories.write(last, transcript.trajectory.chunks())[2]
                session_id = transcript.session_id
                rows.append((last, session_id, id_hash(session_id), *sizes, traced))
            refs.append(transcript.ref or last)
        events.flush()
        trajectories.flush()
        self._db.executemany("INSERT INTO transcripts VALUES (?, ?, ?, ?, ?, ?, 0, ?)", rows)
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
        self._db.execute("DELETE FROM transcripts WHERE id IN carray(?)", refs)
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
