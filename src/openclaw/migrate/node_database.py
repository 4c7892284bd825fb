"""Reads the SQLite file of Node 2026.7.2 and later. It has credentials, so it is never changed."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import Any

import apsw
import msgspec
from msgspec import Struct

from _fastcore import jsonl, members
from _fastcore.keys import normalize
from openclaw import clock, files
from openclaw.clock import read_time
from openclaw.config.paths import Location
from openclaw.migrate.entries import bare_session, complete_times, to_session
from openclaw.migrate.findings import Findings, SourceError
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.leftovers import ARCHIVE_REASONS, has_directory_alone, read_leftover
from openclaw.migrate.legacy.named_files import is_readable_file
from openclaw.migrate.line_streams import SalvagedStream, compressed_blocks, file_blocks
from openclaw.migrate.source import Advance
from openclaw.migrate.staleness import predates_sessions
from openclaw.sessions import jsontext
from openclaw.sessions.entry import Entry, parse_entry
from openclaw.store.chunks import Stream, reblock, zstd
from openclaw.store.entries import EntrySplitter
from openclaw.store.merging import IncomingSession
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from openclaw.store.sqlite.connection import connect_untouched
from openclaw.store.types import Session, Transcript

_VERSIONS = range(16, 24)  # 2026.7.2-beta.5 to 2026.9.6


class _ColdRow(Struct):
    event_json: str | None = None


class _ColdLine(Struct):
    kind: str = ""
    row: _ColdRow | None = None


_COLD_LINE = msgspec.json.Decoder(_ColdLine)


@contextmanager
def open_node_database(
    path: str, location: Location, findings: Findings, advance: Advance | None = None
) -> Iterator["NodeDatabase | None"]:
    """Yield None for a file from before Node kept sessions in its database."""
    with _as_source_error(path), closing(connect_untouched(path)) as db:
        db.execute("BEGIN")  # All reads see one snapshot, even while Node writes.
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
        version = db.pragma("user_version")
        if "schema_meta" not in tables:
            problem = f"{path} is not a session store of any release: move it out of the way"
            raise SourceError("sqlite_read_failed", problem)
        if predates_sessions(db):
            yield None
        elif version in _VERSIONS:
            yield NodeDatabase(db, path, location, tables, findings, advance)
        else:
            way_out = "upgrade openclaw"
            if version < _VERSIONS[0]:
                way_out = "start Node 2026.9.6 on it once, which upgrades it"
            raise SourceError(
                "sqlite_read_failed",
                f"{path} has Node's schema version {version}, and only {_VERSIONS[0]} to "
                f"{_VERSIONS[-1]} are known: {way_out}",
            )


@contextmanager
def _as_source_error(path: str) -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        way_out = "restore it from a backup"
        if isinstance(error, apsw.SQLError):  # A missing column or table is no sign of damage.
            way_out = "its layout is not one that we know, so upgrade openclaw"
        problem = f"Node's database {path} cannot be read ({error}): {way_out}"
        raise SourceError("sqlite_read_failed", problem) from None


class NodeDatabase:
    def __init__(
        self,
        db: apsw.Connection,
        path: str,
        location: Location,
        tables: set[str],
        findings: Findings,
        advance: Advance | None,
    ) -> None:
        self.path = path
        self.findings = findings
        self.now = clock.now_ms()
        self._db, self._location, self._tables = db, location, tables
        self._advance = advance or (lambda _: None)
        self._spellings: dict[str, str] = {}
        self._listed = jsonl.Seen()

    def size_bytes(self) -> int:
        return files.size_of(self.path) + files.size_of(self.path + "-wal")

    def _rows(self, table: str, query: str, *arguments: Any) -> Iterator[Any]:
        # The error is converted here, or it would be blamed on the store that is being written.
        with _as_source_error(self.path):
            if table in self._tables:
                yield from self._db.execute(query.replace("{}", table), arguments)

    def entries(self) -> Iterator[IncomingSession]:
        splitter = EntrySplitter()
        query = (
            "SELECT session_key, current_session_id, CAST(entry_json AS BLOB), updated_at FROM {}"
        )
        for spelling, session_id, data, updated_at in self._rows("session_nodes", query):
            if data == b"{}":
                continue
            key = normalize(spelling)
            try:
                stored = splitter.split(data)
                entry = parse_entry(stored.narrow)
            except jsontext.UNREADABLE:
                stored, entry = splitter.split(b"{}"), Entry()
            if not entry.session_id:
                self.findings.add("entry_invalid", "its entry is damaged, and was made anew", key)
                known = {"sessionId": session_id, "updatedAt": updated_at}
                stored.narrow = jsontext.patch(stored.narrow, known)
                entry = parse_entry(stored.narrow)
            self._listed.add(spelling)
            if key != spelling:
                self._spellings[key] = spelling
            yield IncomingSession(to_session(key, stored, entry, self.now, self.findings))

    def attach(self, session: Session) -> None:
        key, current = session.key, session.current.session_id
        windows = self._rows(
            "session_windows",
            "SELECT session_id, updated_at FROM {} WHERE session_key IN (?, ?) ORDER BY created_at",
            key,
            self._spellings.get(key, key),
        )
        session.earlier = [
            self._transcript(key, session_id, read_time(ended_at) or session.updated_at)
            for session_id, ended_at in list(windows)
            if session_id != current
        ]
        session.current = self._transcript(key, current, 0)
        complete_times(session, parse_entry(session.entry.narrow))

    def _transcript(self, key: str, session_id: str, ended_at: int) -> Transcript:
        def stream(read: Callable[[str], Iterable[bytes]]) -> Stream:
            blocks = lambda: self._counted(reblock(read(session_id)))  # noqa: E731
            return SalvagedStream(blocks, self.findings, f"transcript {session_id}", key)

        events = stream(partial(self._events, key))
        return Transcript(session_id, events, stream(partial(self._trajectory, key)), ended_at)

    def _counted(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        for block in blocks:
            self._advance(len(block))
            yield block

    def _column_or_null(self, table: str, column: str) -> str:
        """Node adds columns without a new schema version, so the file itself must be asked."""
        columns = self._rows(table, "SELECT name FROM pragma_table_info('{}')")
        return column if (column,) in list(columns) else "NULL"

    @cached_property
    def _compressed_column(self) -> str:
        return self._column_or_null("transcript_events", "event_zstd")

    @cached_property
    def _consumed_column(self) -> str:
        """Node 2026.8.1 has none, because it deletes an input once that is in the transcript."""
        return self._column_or_null("session_pending_inputs", "consumed_event_id")

    def _events(self, key: str, session_id: str) -> Iterator[bytes]:
        yield from self._cold_events(key, session_id)
        query = f"""SELECT seq, CAST(event_json AS BLOB), {self._compressed_column} FROM {{}}
            WHERE session_id = ? ORDER BY seq"""
        for seq, plain, frame in self._rows("transcript_events", query, session_id):
            try:
                yield (plain or zstd.decompress(frame or b"")) + b"\n"
            except zstd.ZstdError:
                problem = f"transcript {session_id}: event {seq} cannot be decompressed"
                self.findings.add("transcript_malformed", problem, key)
        yield from self._pending_events(key, session_id)

    def _cold_events(self, key: str, session_id: str) -> Iterator[bytes]:
        query = "SELECT archive_name, event_count, archive_blob FROM {} WHERE session_id = ?"
        archives = list(self._rows("session_transcript_cold_archives", query, session_id))
        for name, expected, blob in archives:
            path, count = f"{self._location.directory}/cold/{file_names.base_name(name)}", 0
            if blob is None and not is_readable_file(path, self._location):
                problem = f"its cold archive {path} is missing: put it back and import again"
                self.findings.add("transcript_missing", problem, key)
                continue
            for block in compressed_blocks(io.BytesIO(blob)) if blob else file_blocks(path):
                for line in jsonl.split(block):
                    if event := _cold_event(line):
                        count += 1
                        yield event + b"\n"
            if count != expected:
                problem = f"its cold archive {name} has {count} of {expected} events"
                self.findings.add("transcript_malformed", problem, key)

    def _pending_events(self, key: str, session_id: str) -> Iterator[bytes]:
        query = f"""SELECT input_id, accepted_at, state, CAST(message_json AS BLOB) FROM {{}}
            WHERE session_id = ? AND {self._consumed_column} IS NULL ORDER BY seq"""
        for input_id, at, state, message in self._rows("session_pending_inputs", query, session_id):
            timestamp = clock.to_iso(read_time(at) or 0)
            event = {"type": "message", "id": input_id, "timestamp": timestamp}
            if state == "cancelled":
                event["appendMode"] = "side"  # kept, but no part of the conversation
            note = f"the message {input_id}, accepted but never answered, is in its transcript"
            self.findings.add("pending_input", note, key)
            fields = b'"message":' + members.minify(message)
            yield jsontext.join(msgspec.json.encode(event), fields) + b"\n"

    def _trajectory(self, key: str, session_id: str) -> Iterator[bytes]:
        query = "SELECT CAST(event_json AS BLOB) FROM {} WHERE session_id = ? ORDER BY seq"
        try:
            for (line,) in self._rows("trajectory_runtime_events", query, session_id):
                yield line + b"\n"
        except SourceError as error:
            problem = f"the trajectory of {session_id} is not whole, since {error}"
            self.findings.add("trajectory_unreadable", problem, key)

    def stored_bytes(self, transcript: Transcript) -> tuple[int, int]:
        def total(table: str, size: str) -> int:
            query = f"SELECT total({size}) FROM {{}} WHERE session_id = ?"
            return sum(int(each) for (each,) in self._rows(table, query, transcript.session_id))

        plain = "length(CAST(event_json AS BLOB))"
        hot = total("transcript_events", f"coalesce({plain}, length({self._compressed_column}))")
        cold = total("session_transcript_cold_archives", "length(archive_blob)")
        return hot + cold, total("trajectory_runtime_events", plain)

    def entry_bytes(self) -> int:
        query = "SELECT total(length(CAST(entry_json AS BLOB))) FROM {}"
        return sum(int(each) for (each,) in self._rows("session_nodes", query))

    def free_bytes(self) -> int:
        return int(self._db.pragma("freelist_count") * self._db.pragma("page_size"))

    def forgotten_ids(self) -> list[str]:
        """The transcripts that `memory forget` has barred from recall. Node still keeps them."""
        rows = self._rows("memory_session_tombstones", "SELECT session_id FROM {}")
        return [session_id for (session_id,) in rows]

    def leftovers(self) -> Iterator[Packed]:
        unlisted = """SELECT session_key, session_id, updated_at FROM {} WHERE session_id NOT IN
            (SELECT current_session_id FROM session_nodes WHERE entry_json != '{' || '}')"""
        for spelling, session_id, updated_at in self._rows("session_windows", unlisted):
            if spelling not in self._listed:
                key, at = normalize(spelling), read_time(updated_at) or 0
                session = bare_session(key, self._transcript(key, session_id, 0), at)
                yield Packed(session, reasons.OLD_DELETED, clock.now_ms())
        in_database = set()
        query = """SELECT session_key, session_id, reason, created_at, archive_name, encoding,
            archive_blob FROM {}"""
        archives = self._rows("session_transcript_archives", query)
        for spelling, session_id, reason, created_at, name, encoding, blob in archives:
            in_database.add(name)
            key, at = normalize(spelling), read_time(created_at) or 0
            events = SalvagedStream(partial(_blob_blocks, blob, encoding), self.findings, name, key)
            session = bare_session(key, Transcript(session_id, events), at)
            yield Packed(session, ARCHIVE_REASONS.get(reason, reasons.ORPHAN), at)
        if has_directory_alone(self._location):
            for entry in files.scan(self._location.directory):
                is_archive = file_names.parse_archive(entry.name) and entry.name not in in_database
                if is_archive and is_readable_file(entry.path, self._location):
                    yield read_leftover(self._location, entry.name, self._owner, self.findings)

    def _owner(self, session_id: str) -> str | None:
        query = "SELECT session_key FROM {} WHERE session_id = ?"
        owners = list(self._rows("session_windows", query, session_id))
        return normalize(owners[0][0]) if owners else None


def _blob_blocks(blob: bytes, encoding: str) -> Iterable[bytes]:
    return compressed_blocks(io.BytesIO(blob)) if encoding == "zstd" else reblock([blob])


def _cold_event(line: bytes) -> bytes | None:
    try:
        found = jsontext.decode_leniently(_COLD_LINE, line)
    except jsontext.UNREADABLE:
        return None
    event = found.kind == "event" and found.row and found.row.event_json
    return event.encode() if event else None
