"""A store of 2026.7.1 and before: `sessions.json`, and a file for each transcript."""

import os
import stat
from collections.abc import Iterator
from functools import cached_property

from _fastcore import flags, jsonl
from _fastcore.keys import normalize
from openclaw import clock, files, limits
from openclaw.config.paths import Location
from openclaw.migrate.entries import complete_times, to_session
from openclaw.migrate.findings import Findings, SourceError
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.index import IndexEntry, IndexReader, open_index
from openclaw.migrate.legacy.leftovers import has_directory_alone, read_leftover
from openclaw.migrate.legacy.named_files import (
    is_readable_file,
    pointed_trajectory,
    transcript_names,
)
from openclaw.migrate.line_streams import FileStream
from openclaw.migrate.source import Advance
from openclaw.sessions.entry import parse_entry, parse_lineage
from openclaw.store.chunks import Sealed, Stream
from openclaw.store.merging import IncomingSession
from openclaw.store.packs.format import Packed
from openclaw.store.types import Session, Transcript

_READ_AT_ONCE_BYTES_MAX = limits.MIB
_FILES_NAMED_MAX = 20


class DirectoryListing:
    """One scan of the directory. To save memory, it keeps only the names of rare kinds of file."""

    def __init__(self, location: Location) -> None:
        self.size_bytes = 0
        self.has_trajectories = False
        self.archives: list[str] = []
        self.pointers = jsonl.Seen()
        self.links: set[str] = set()
        for entry in files.scan(location.directory):
            if entry.is_symlink():
                self.links.add(entry.name)
            if entry.name.endswith(file_names.TRAJECTORY_POINTER):
                self.pointers.add(entry.name)
            if entry.name.endswith(file_names.TRAJECTORY):
                self.has_trajectories = True
            elif file_names.parse_archive(entry.name):
                self.archives.append(entry.name)
            elif not entry.name.endswith(file_names.TRANSCRIPT):
                continue
            self.size_bytes += entry.stat(follow_symlinks=False).st_size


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
        self.used_files = jsonl.Seen()
        self._linked: set[str] = set()
        self._owners: dict[str, str] = {}

    @cached_property
    def listing(self) -> DirectoryListing:
        return DirectoryListing(self.location)

    def size_bytes(self) -> int:
        return files.size_of(self.path) + self.listing.size_bytes

    def entry_bytes(self) -> int:
        return files.size_of(self.path)

    def stored_bytes(self, transcript: Transcript) -> tuple[int, int]:
        events, trajectory = transcript.events.blocks(), transcript.trajectory.blocks()
        return sum(map(len, events)), sum(map(len, trajectory))

    def entries(self) -> Iterator[IncomingSession]:
        spellings = jsonl.Seen()
        respelled: set[str] = set()
        for found, from_copy in self._index_entries():
            key = normalize(found.key)
            is_repeated = not spellings.add(found.key)
            is_taken = is_repeated or key in respelled or (key != found.key and key in spellings)
            if key != found.key:
                respelled.add(key)
            if is_taken and not from_copy:
                rule = "the last" if is_repeated else "the most recent"
                problem = f"is in the index twice: {rule} is live, the other an earlier generation"
                self.findings.add("entry_duplicate", problem, key)
            session = to_session(key, found.stored, found.entry, self.now, self.findings)
            if not (is_taken and from_copy):
                yield IncomingSession(session, self._is_listed if is_repeated else None)

    def _is_listed(self, session: Session) -> bool:
        return _state(session) in self._listed

    @cached_property
    def _listed(self) -> jsonl.Seen:
        """This takes a second pass over the index, so it runs only if a key is repeated."""
        listed = jsonl.Seen()
        with open_index(self.path) as text:
            for found in IndexReader(text, self.path).entries():
                key = normalize(found.key)
                listed.add(_state(to_session(key, found.stored, found.entry, self.now, Findings())))
        return listed

    def _index_entries(self) -> Iterator[tuple[IndexEntry, bool]]:
        """The intact entries of the index and, if that is damaged, of its newest complete copy."""
        name, count, position = os.path.basename(self.path), 0, 0
        if os.path.exists(self.path):
            with open_index(self.path) as text:
                reader = IndexReader(text, self.path)
                for found in reader.entries():
                    count += 1
                    yield found, False
                    if self._advance:
                        self._advance(found.stop - position)
                        position = found.stop
            for damage in reader.damage:
                self.findings.add("entry_invalid", f"in {name}: {damage.problem}", damage.key)
            if reader.is_complete:
                return
        if copy := next(filter(_is_complete, index_copies(self.location)), None):
            problem = f"{name} is not whole, so entries that it lacks come from {copy}"
            self.findings.add("store_recovered", problem)
            yield from ((found, True) for found in self._still_wanted(copy))
        elif not count and os.path.exists(self.path):
            raise SourceError(
                "store_unreadable",
                f"{self.path} holds no readable entry and has no complete copy. Put a backup "
                "there, or replace it with {} to have the transcripts kept without their keys",
            )

    def _still_wanted(self, copy: str) -> Iterator[IndexEntry]:
        """A copy may be old, and must not bring back what has been deleted or reset since."""
        ended = self._archived_ids
        with open_index(copy) as text:
            for found in IndexReader(text, copy).entries():
                session_id = found.entry.session_id
                if session_id not in ended or self._size(session_id + file_names.TRANSCRIPT) >= 0:
                    yield found

    def attach(self, session: Session) -> None:
        entry = parse_entry(session.entry.narrow)
        if found := self._read(session.key, entry.session_id, entry.session_file):
            session.current = found
        elif entry.session_file or os.path.lexists(f"{self._directory}/{entry.session_id}.jsonl"):
            name = entry.session_file or entry.session_id + file_names.TRANSCRIPT
            problem = f"its transcript {name} is missing, or lies outside the agent's directory"
            self.findings.add("transcript_missing", problem, session.key)
        if session.flags & flags.HAS_LINEAGE:
            session.earlier = self._earlier(session)
        if self._advance and entry.session_id in self._archived_ids:
            self._owners[entry.session_id] = session.key
        complete_times(session, entry)

    @cached_property
    def _archived_ids(self) -> set[str]:
        return set(map(file_names.session_id_of, self.listing.archives))

    def _earlier(self, session: Session) -> list[Transcript]:
        lineage = parse_lineage(session.entry.whole())
        named = [(ref.session_id, ref.session_file) for ref in lineage.checkpoints()]
        earlier = []
        for session_id, file in [*((each, None) for each in lineage.session_ids()), *named]:
            if not session_id:
                continue
            if self._advance and session_id in self._archived_ids:
                self._owners[session_id] = session.key
            if transcript := self._read(session.key, session_id, file, only_unused=True):
                transcript.ended_at = session.updated_at
                earlier.append(transcript)
        return earlier

    def _read(
        self, key: str, session_id: str, file: str | None, *, only_unused: bool = False
    ) -> Transcript | None:
        for name in transcript_names(self._directory, key, session_id, file):
            if (size := self._size(name)) < 0:
                continue
            if not self.used_files.add(name) and only_unused:
                return None
            transcript = Transcript(session_id, self._stream(name, size, key))
            self._note_location(name, key)
            if trajectory := self._trajectory(name, key):
                self.used_files.add(trajectory)
                self._note_location(trajectory, key)
                transcript.trajectory = self._stream(trajectory, self._size(trajectory), key)
            return transcript
        return None

    def _trajectory(self, transcript: str, key: str) -> str | None:
        stem = transcript.removesuffix(file_names.TRANSCRIPT)
        sidecar, pointer = stem + file_names.TRAJECTORY, stem + file_names.TRAJECTORY_POINTER
        is_unlisted = not self._advance or "/" in transcript
        if (is_unlisted or self.listing.has_trajectories) and self._size(sidecar) > 0:
            return sidecar
        if is_unlisted or pointer in self.listing.pointers:
            path, is_own = pointed_trajectory(f"{self._directory}/{pointer}", self.location)
            if is_own:
                return self._name_of(path)
            if path:
                problem = "is missing, another's, or lies outside the agent's directory"
                self.findings.add("trajectory_missing", f"its trajectory {path} {problem}", key)
        return None

    def _name_of(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(path), os.path.realpath(self._directory))

    def _note_location(self, name: str, key: str) -> None:
        if not self._advance:
            return
        if name in self.listing.links:
            name = self._name_of(f"{self._directory}/{name}")
            self._linked.add(name)
        if "/" in name:
            path = os.path.realpath(f"{self._directory}/{name}")
            self.findings.add("file_stays", f"{path} is read, but an import does not move it", key)

    def _size(self, name: str) -> int:
        """The size of a file, or -1 if it is missing or may not be read."""
        path = f"{self._directory}/{name}"
        try:
            status = os.lstat(path)
        except (OSError, ValueError):
            return -1
        if stat.S_ISREG(status.st_mode):
            return status.st_size
        return os.stat(path).st_size if is_readable_file(path, self.location) else -1

    def _stream(self, name: str, size: int, key: str) -> Stream:
        stream = FileStream(f"{self._directory}/{name}", self.findings, key, self._advance)
        if self._advance and size <= _READ_AT_ONCE_BYTES_MAX:
            return Sealed(list(stream.chunks()))
        return stream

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
        names = self._unused + self.listing.archives
        if has_directory_alone(self.location):
            return names
        own = {n for n in self.listing.archives if file_names.session_id_of(n) in self._owners}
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
            if not is_sidecar and self._size(name) > 0:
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
