"""Erases sessions from the legacy files that an import left or moved aside."""

import codecs
import os
import re
from collections.abc import Collection, Iterator, Mapping

from _fastcore import flags
from _fastcore.keys import classify, normalize
from openclaw import files, limits
from openclaw.config.paths import Location
from openclaw.migrate import reserved_keys
from openclaw.migrate.findings import SourceError
from openclaw.migrate.legacy import file_names, import_archive
from openclaw.migrate.legacy.index import IndexEntry, IndexReader, Text, open_index
from openclaw.migrate.legacy.named_files import (
    is_own_file,
    link_target,
    pointed_trajectory,
    transcript_names,
)
from openclaw.sessions import jsontext
from openclaw.sessions.authorship import IsWanted, with_replies
from openclaw.sessions.entry import parse_lineage
from openclaw.sessions.events import Event, parse_event
from openclaw.store.chunks import compress, reblock, zstd
from openclaw.store.opening import open_at
from openclaw.store.redaction import redacted_lines

_SUFFIXES = (file_names.TRANSCRIPT, file_names.TRAJECTORY, file_names.TRAJECTORY_POINTER)


class LegacyCopies:
    """The entries that some keys have in old indexes, and the transcripts that they name."""

    def __init__(self, location: Location, keys: Collection[str]) -> None:
        self._location = location
        self._directories = import_archive.runs(location)
        # While its index is there, the sessions directory is Node's store and not ours to change.
        self._is_vacated = not os.path.exists(location.index)
        if self._is_vacated:
            self._directories.append(location.directory)
        self._spans: dict[str, list[tuple[int, int]]] = {}
        self._nested: dict[str, set[str]] = {}  # like `stems`, for files in a subdirectory
        self._all_keys: set[str] = set()
        self.keys: set[str] = set()
        self.stems: dict[str, set[str]] = {}  # file name stems, by session id
        self.damaged: list[str] = []
        self.outside: list[str] = []  # files that a link or pointer names, but that are not ours
        for path in dict.fromkeys(self._indexes()):
            self._read_index(path, keys)

    def names(self) -> tuple[set[str], set[str]]:
        """For an instance that was given no keys: all the keys and session ids in the files."""
        return self._all_keys, {file_names.session_id_of(entry.name) for entry in self._files()}

    def _indexes(self) -> Iterator[str]:
        name = os.path.basename(self._location.index)
        for entry in self._files():
            if entry.name != name and not file_names.is_index_copy(name, entry.name):
                continue
            if entry.is_file(follow_symlinks=False):
                yield os.path.realpath(entry.path)
            elif entry.is_symlink():
                path = link_target(entry.path, self._location)
                if self._may_change(path):
                    yield path

    def _may_change(self, path: str) -> bool:
        if self._is_vacated and is_own_file(path, self._location):
            return True
        if os.path.isfile(path):
            self.outside.append(path)
        return False

    def _files(self) -> Iterator[os.DirEntry[str]]:
        for directory in self._directories:
            yield from (e for e in files.scan(directory) if not e.is_dir(follow_symlinks=False))

    def _read_index(self, path: str, keys: Collection[str]) -> None:
        with open_index(path) as text:
            reader = IndexReader(text, path)
            try:
                for found in reader.entries():
                    if not keys:
                        self._all_keys.add(normalize(found.key))
                    elif key := self._key_among(keys, found):
                        self.keys.add(key)
                        self._spans.setdefault(path, []).append((found.start, found.stop))
                        self._note_files(found)
            except SourceError:
                self.damaged.append(path)
            if any(normalize(damage.key or "") in keys for damage in reader.damage):
                self.damaged.append(path)

    def _key_among(self, keys: Collection[str], found: IndexEntry) -> str | None:
        key = normalize(found.key)
        if key in keys:
            return key
        if not classify(key) & flags.INCOGNITO:
            return None
        names = [each for each in keys if reserved_keys.may_become(key, each)]
        # After a clash, only the store can tell which name the session got.
        holders = self._holders(found.entry.session_id) if names else []
        return next((n for n in holders or [reserved_keys.usual_name(key)] if n in names), None)

    def _holders(self, session_id: str) -> list[str]:
        with open_at(self._location) as store:
            packed = store.pack_index.of_session_ids([session_id])
            return store.keys_using(session_id) + [record.key for record in packed]

    def _note_files(self, found: IndexEntry) -> None:
        lineage = parse_lineage(found.stored.whole())
        named = [(found.entry.session_id, found.entry.session_file)]
        named += [(ref.session_id or "", ref.session_file) for ref in lineage.checkpoints()]
        named += [(session_id, None) for session_id in lineage.session_ids()]
        for session_id, file in named:
            stems = self.stems.setdefault(session_id, set())
            if file:
                stems.add(file_names.stem_of(file_names.base_name(file)))
                names = transcript_names(self._location.directory, found.key, session_id, file)
                nested = (file_names.stem_of(name) for name in names if "/" in name)
                self._nested.setdefault(session_id, set()).update(nested)

    def _paths(self, session_ids: Collection[str]) -> Iterator[str]:
        stems = {stem for each in session_ids for stem in self.stems.get(each, ())}
        names = {*session_ids, *map(file_names.sanitize, session_ids)}
        for entry in self._files():
            is_named = file_names.stem_of(entry.name) in stems
            is_transcript = ".jsonl" in entry.name or file_names.is_session_file(entry.name)
            if is_transcript and (is_named or file_names.session_id_of(entry.name) in names):
                yield entry.path
        for stem in {stem for each in session_ids for stem in self._nested.get(each, ())}:
            paths = (f"{self._location.directory}/{stem}{suffix}" for suffix in _SUFFIXES)
            yield from filter(self._may_change, paths)

    def _named_by(self, path: str) -> Iterator[str]:
        """The file that a link or a trajectory's pointer leads to."""
        target, is_own = "", False
        if os.path.islink(path):
            is_nested = os.path.dirname(path) not in self._directories
            target = os.path.realpath(path) if is_nested else link_target(path, self._location)
            is_own = target.endswith(file_names.TRANSCRIPT)
        elif path.endswith(file_names.TRAJECTORY_POINTER):
            target, is_own = pointed_trajectory(path, self._location)
        if is_own and self._may_change(target):
            yield target
        elif not is_own and os.path.isfile(target):
            self.outside.append(target)
        elif is_own and os.path.dirname(target) == os.path.realpath(self._location.directory):
            # The import moved the link and its target into the same directory.
            yield os.path.join(os.path.dirname(path), os.path.basename(target))

    def _all_paths(self, session_ids: Collection[str]) -> list[str]:
        paths = list(self._paths(session_ids))
        # Links and pointers go last, because a second run finds their files through them.
        return [target for path in paths for target in self._named_by(path)] + paths

    def redact(self, key_of: Mapping[str, str], is_wanted: IsWanted) -> None:
        """Erase single messages from the files of these ids, and delete their trajectories."""
        for key in set(key_of.values()):
            for path in self._all_paths({each for each in key_of if key_of[each] == key}):
                if file_names.TRAJECTORY in os.path.basename(path):
                    files.remove(path)
                elif ".jsonl" in path and os.path.isfile(path) and not os.path.islink(path):
                    _redact_file(path, key, is_wanted)

    def erase(self, session_ids: Collection[str]) -> None:
        """Delete the files of these ids, and then the index entries."""
        paths = self._all_paths(session_ids)
        for path in paths:
            files.remove(path)
        for directory in set(map(os.path.dirname, paths)):
            files.sync(directory)
        for path, spans in self._spans.items():
            with open_index(path) as text, files.publish(path) as file:
                for start, stop in _other_spans(text, spans):
                    for position in range(start, stop, limits.MIB):
                        file.write(text[position : min(stop, position + limits.MIB)])


def _redact_file(path: str, key: str, is_wanted: IsWanted) -> None:
    is_compressed = path.endswith(".zst")

    def marked() -> Iterator[tuple[bytes, Event, bool]]:
        with zstd.open(path) if is_compressed else open(path, "rb") as file:
            lines = (line.removeprefix(codecs.BOM_UTF8).strip() for line in file)
            # A torn line has no author that could be told, and the import has left it out.
            yield from with_replies(key, filter(_is_event, lines), is_wanted)

    if any(is_erased for _, _, is_erased in marked()):
        blocks = reblock(line + b"\n" for line in redacted_lines(marked(), set()))
        with files.publish(path) as file:
            file.writelines(map(compress, blocks) if is_compressed else blocks)


def _is_event(line: bytes) -> bool:
    try:
        return bool(parse_event(line))
    except jsontext.UNREADABLE:
        return False


def _other_spans(text: Text, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The spans of a JSON object that remain once some members, and a comma each, are cut out."""
    kept, position = [], 0
    for start, stop in spans:
        if position < start:
            kept.append((position, start))
        if comma := re.compile(rb"\s*,\s*").match(text, stop):
            position = comma.end()
            continue
        first, last = kept[-1] if kept else (0, 0)
        before = text.rfind(b",", first, last)
        if before >= 0 and not text[before + 1 : last].strip():
            kept[-1] = first, before
        position = stop
    return [*kept, (position, len(text))]
