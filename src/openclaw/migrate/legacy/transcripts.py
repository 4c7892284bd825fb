"""Finds and reads the transcript files that the entries of a legacy store name."""

import os
import stat
from collections.abc import Container
from functools import cached_property

from _fastcore import jsonl
from openclaw import files, limits
from openclaw.config.paths import Location
from openclaw.migrate.entries import complete_times
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.named_files import (
    is_readable_file,
    pointed_trajectory,
    transcript_names,
)
from openclaw.migrate.line_streams import FileStream
from openclaw.migrate.source import Advance
from openclaw.sessions.entry import Entry
from openclaw.store.chunks import Sealed, Stream
from openclaw.store.types import Session, Transcript

_READ_AT_ONCE_BYTES_MAX = 4 * limits.MIB


class DirectoryListing:
    """One scan of the directory. To save memory, it keeps only the names of rare kinds of file."""

    def __init__(self, location: Location) -> None:
        self.size_bytes = 0
        self.has_trajectories = False
        self.archives: list[str] = []
        self.pointers = jsonl.Seen()
        self.links: set[str] = set()
        self.irregular: set[str] = set()  # links, directories and the like
        for entry in files.scan(location.directory):
            if not entry.is_file(follow_symlinks=False):
                self.irregular.add(entry.name)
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


class TranscriptReader:
    """An import passes `advance` and reads everything. Without it, the directory is not listed."""

    def __init__(self, location: Location, findings: Findings, advance: Advance | None) -> None:
        self._location, self._directory = location, location.directory
        self.findings, self.advance = findings, advance
        # The caller takes names out of these lists, as often as it likes.
        self.used: list[str] = []
        self.linked: list[str] = []  # the files that links led to

    @cached_property
    def listing(self) -> DirectoryListing:
        return DirectoryListing(self._location)

    def attach_current(self, session: Session, entry: Entry) -> None:
        if found := self.read(session.key, entry.session_id, entry.session_file):
            session.current = found
        elif entry.session_file or self._is_unreadable(entry.session_id + file_names.TRANSCRIPT):
            name = entry.session_file or entry.session_id + file_names.TRANSCRIPT
            problem = f"its transcript {name} is missing, or lies outside the agent's directory"
            self.findings.add("transcript_missing", problem, session.key)
        complete_times(session, entry)

    def _is_unreadable(self, name: str) -> bool:
        """Whether there is something under a name where no transcript was found."""
        if self.advance and "/" not in name:
            return name in self.listing.irregular
        return os.path.lexists(f"{self._directory}/{name}")

    def read(
        self, key: str, session_id: str, file: str | None, taken: Container[str] = ()
    ) -> Transcript | None:
        for name in transcript_names(self._directory, key, session_id, file):
            if (size := self.size(name)) < 0:
                continue
            if name in taken:
                return None
            transcript = Transcript(session_id, self._stream(name, size, key))
            if trajectory := self._trajectory(name, key):
                transcript.trajectory = self._stream(trajectory, self.size(trajectory), key)
            return transcript
        return None

    def _trajectory(self, transcript: str, key: str) -> str | None:
        stem = transcript.removesuffix(file_names.TRANSCRIPT)
        sidecar, pointer = stem + file_names.TRAJECTORY, stem + file_names.TRAJECTORY_POINTER
        is_unlisted = not self.advance or "/" in transcript
        if (is_unlisted or self.listing.has_trajectories) and self.size(sidecar) > 0:
            return sidecar
        if is_unlisted or pointer in self.listing.pointers:
            path, is_own = pointed_trajectory(f"{self._directory}/{pointer}", self._location)
            if is_own:
                return self._name_of(path)
            if path:
                problem = "is missing, another's, or lies outside the agent's directory"
                self.findings.add("trajectory_missing", f"its trajectory {path} {problem}", key)
        return None

    def _name_of(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(path), os.path.realpath(self._directory))

    def _note_use(self, name: str, key: str) -> None:
        self.used.append(name)
        if not self.advance:
            return
        if name in self.listing.links:
            name = self._name_of(f"{self._directory}/{name}")
            self.linked.append(name)
        if "/" in name:
            path = os.path.realpath(f"{self._directory}/{name}")
            self.findings.add("file_stays", f"{path} is read, but an import does not move it", key)

    def size(self, name: str) -> int:
        """The size of a file, or -1 if it is missing or may not be read."""
        path = f"{self._directory}/{name}"
        try:
            status = os.lstat(path)
        except (OSError, ValueError):
            return -1
        if stat.S_ISREG(status.st_mode):
            return status.st_size
        return os.stat(path).st_size if is_readable_file(path, self._location) else -1

    def _stream(self, name: str, size: int, key: str) -> Stream:
        stream: Stream = FileStream(f"{self._directory}/{name}", self.findings, key, self.advance)
        if self.advance and size <= _READ_AT_ONCE_BYTES_MAX:
            stream = Sealed(list(stream.chunks()))
        self._note_use(name, key)
        return stream
