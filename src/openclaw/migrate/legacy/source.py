"""A store of 2026.7.1 and before: `sessions.json`, and a file for each transcript."""

import os
from collections.abc import Iterator
from functools import cached_property

from _fastcore import flags, jsonl
from _fastcore.keys import normalize
from openclaw import clock, files
from openclaw.config.paths import Location
from openclaw.migrate.entries import to_session
from openclaw.migrate.findings import Findings, SourceError
from openclaw.migrate.legacy import file_names, read_ahead
from openclaw.migrate.legacy.index import IndexEntry, IndexReader, open_index
from openclaw.migrate.legacy.leftovers import has_directory_alone, read_leftover
from openclaw.migrate.legacy.transcripts import TranscriptReader
from openclaw.migrate.source import Advance
from openclaw.sessions.entry import parse_entry, parse_lineage
from openclaw.store.merging import IncomingSession
from openclaw.store.packs.format import Packed
from openclaw.store.types import Session, Transcript

_FILES_NAMED_MAX = 20


def index_copies(location: Location) -> list[str]:
    """Backups of the index and leftovers of writing it, newest first."""
    name = os.path.basename(location.index)
    copies = [
        (entry.stat().st_mtime, entry.path)
        for entry in files.scan(location.directory)
        if file_names.is_index_copy(name, entry.name) and entry.is_file(follow_symlinks=False)
    ]
    return [path for _, path in sorted(copies, reverse=True)]


class LegacySource:
    """An import passes `advance` and reads everything. Without it, the directory is not listed."""

    def __init__(self, location: Location, findings: Findings, advance: Advance | None) -> None:
        self.location = location
        self.path = location.index
        self.findings = findings
        self._advance = advance
        self._directory = location.directory
        self.now = clock.now_ms()
        self._transcripts = TranscriptReader(location, findings, advance)
        self._has_current: Session | None = None  # the last session, if it was read ahead
        self.used_files = jsonl.Seen()
        self._linked: set[str] = set()
        self._owners: dict[str, str] = {}

    def size_bytes(self) -> int:
        return files.size_of(self.path) + self._transcripts.listing.size_bytes

    def entry_bytes(self) -> int:
        return files.size_of(self.path)

    def stored_bytes(self, transcript: Transcript) -> tuple[int, int]:
        events, trajectory = transcript.events.blocks(), transcript.trajectory.blocks()
        return sum(map(len, events)), sum(map(len, trajectory))

    def entries(self) -> Iterator[IncomingSession]:
        spellings = jsonl.Seen()
        respelled: set[str] = set()
        for written, session, from_copy in self._index_entries():
            key = session.key
            is_repeated = not spellings.add(written)
            is_taken = is_repeated or key in respelled or (key != written and key in spellings)
            if key != written:
                respelled.add(key)
            if is_taken and not from_copy:
                rule = "the last" if is_repeated else "the most recent"
                problem = f"is in the index twice: {rule} is live, the other an earlier generation"
                self.findings.add("entry_duplicate", problem, key)
            if not (is_taken and from_copy):
                yield IncomingSession(session, self._is_listed if is_repeated else None)

    def _to_session(self, found: IndexEntry, findings: Findings) -> Session:
        return to_session(normalize(found.key), found.stored, found.entry, self.now, findings)

    def _is_listed(self, session: Session) -> bool:
        return _state(session) in self._listed

    @cached_property
    def _listed(self) -> jsonl.Seen:
        """This takes a second pass over the index, so it runs only if a key is repeated."""
        listed = jsonl.Seen()
        with open_index(self.path) as text:
            for found in IndexReader(text, self.path).entries():
                listed.add(_state(self._to_session(found, Findings())))
        return listed

    def _index_entries(self) -> Iterator[tuple[str, Session, bool]]:
        """The intact entries of the index and, if that is damaged, of its newest complete copy."""
        name, count = os.path.basename(self.path), 0
        if os.path.exists(self.path):
            with open_index(self.path) as text:
                reader = IndexReader(text, self.path)
                for written, session in self._sessions_in(reader):
                    count += 1
                    yield written, session, False
            for damage in reader.damage:
                self.findings.add("entry_invalid", f"in {name}: {damage.problem}", damage.key)
            if reader.is_complete:
                return
        if copy := next(filter(_is_complete, index_copies(self.location)), None):
            problem = f"{name} is not whole, so entries that it lacks come from {copy}"
            self.findings.add("store_recovered", problem)
            for found in self._still_wanted(copy):
                yield found.key, self._to_session(found, self.findings), True
        elif not count and os.path.exists(self.path):
            raise SourceError(
                "store_unreadable",
                f"{self.path} holds no readable entry and has no complete copy. Put a backup "
                "there, or replace it with {} to have the transcripts kept without their keys",
            )

    def _sessions_in(self, reader: IndexReader) -> Iterator[tuple[str, Session]]:
        """Each key as it is written, and its session."""
        if self._advance and self.size_bytes() >= read_ahead.WORTHWHILE_BYTES:
            for pair in read_ahead.ReadAhead(reader, self._transcripts, self.now).sessions():
                self._has_current = pair[1]
                yield pair
        for found in reader.entries():
            yield found.key, self._to_session(found, self.findings)
            if self._advance:
                self._advance(found.stop - found.start)

    def _still_wanted(self, copy: str) -> Iterator[IndexEntry]:
        """A copy may be old, and must not bring back what has been deleted or reset since."""
        ended = self._archived_ids
        with open_index(copy) as text:
            for found in IndexReader(text, copy).entries():
                session_id = found.entry.session_id
                if (
                    session_id not in ended
                    or self._transcripts.size(session_id + file_names.TRANSCRIPT) >= 0
                ):
                    yield found

    def attach(self, session: Session) -> None:
        if session is not self._has_current:
            self._transcripts.attach_current(session, parse_entry(session.entry.narrow))
        self._note_used_files()
        if session.flags & flags.HAS_LINEAGE:
            session.earlier = self._earlier(session)
        if self._advance and session.current.session_id in self._archived_ids:
            self._owners[session.current.session_id] = session.key

    def _note_used_files(self) -> None:
        transcripts = self._transcripts
        if transcripts.used:
            for name in transcripts.used:
                self.used_files.add(name)
            self._linked.update(transcripts.linked)
            transcripts.used, transcripts.linked = [], []

    @cached_property
    def _archived_ids(self) -> set[str]:
        return set(map(file_names.session_id_of, self._transcripts.listing.archives))

    def _earlier(self, session: Session) -> list[Transcript]:
        lineage = parse_lineage(session.entry.whole())
        named = [(ref.session_id, ref.session_file) for ref in lineage.checkpoints()]
        earlier = []
        for session_id, file in [*((each, None) for each in lineage.session_ids()), *named]:
            if not session_id:
                continue
            if self._advance and session_id in self._archived_ids:
                self._owners[session_id] = session.key
            if transcript := self._transcripts.read(session.key, session_id, file, self.used_files):
                self._note_used_files()
                transcript.ended_at = session.updated_at
                earlier.append(transcript)
        return earlier

    def orphan_transcripts(self) -> list[str]:
        """The paths of the transcripts that no entry names."""
        names = sorted(self._unused) if has_directory_alone(self.location) else []
        return [f"{self._directory}/{n}" for n in names if not n.endswith(file_names.TRAJECTORY)]

    @cached_property
    def _unused(self) -> list[str]:
        """The transcripts and trajectories that no entry has led to."""
        names = (e.name for e in files.scan(self._directory) if e.name not in self._linked)
        return [n for n in names if n.endswith(file_names.TRANSCRIPT) and n not in self.used_files]

    def _own_strays(self) -> list[str]:
        names = self._unused + self._transcripts.listing.archives
        if has_directory_alone(self.location):
            return names
        own = {
            n
            for n in self._transcripts.listing.archives
            if file_names.session_id_of(n) in self._owners
        }
        if others := sorted(set(names) - own):
            more = len(others) - _FILES_NAMED_MAX
            rest = f" and {more} more" if more > 0 else ""
            listed = ", ".join(others[:_FILES_NAMED_MAX]) + rest
            problem = f"another store may share {self._directory}, so these stay there: {listed}"
            self.findings.add("files_skipped", problem)
        return list(own)

    def leftovers(self) -> Iterator[Packed]:
        names = self._own_strays()
        stems = {file_names.stem_of(n) for n in names if not n.endswith(file_names.TRAJECTORY)}
        for name in sorted(names):
            is_sidecar = name.endswith(file_names.TRAJECTORY) and file_names.stem_of(name) in stems
            if not is_sidecar and self._transcripts.size(name) > 0:
                yield read_leftover(self.location, name, self._owners.get, self.findings)


def _state(session: Session) -> str:
    return ascii((session.key, session.current.session_id, session.updated_at))


def _is_complete(path: str) -> bool:
    with open_index(path) as text:
        reader = IndexReader(text, path)
        try:
            return sum(1 for _ in reader.entries()) > 0 and reader.is_complete
        except SourceError:
            return False
