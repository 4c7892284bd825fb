"""Erases sessions from the legacy files that an import left or moved aside."""

import os
import re
from collections.abc import Collection, Iterator

from _fastcore.keys import normalize
from openclaw import files, limits
from openclaw.config.paths import Location
from openclaw.migrate import file_names, import_archive
from openclaw.migrate.findings import SourceError
from openclaw.migrate.legacy_index import IndexEntry, IndexReader, Text, open_index
from openclaw.sessions.entry import parse_lineage


class Traces:
    """The entries that some keys have in old indexes, and the transcripts that those name."""

    def __init__(self, location: Location, keys: Collection[str]) -> None:
        self._directories = import_archive.runs(location)
        # While its index is there, the sessions directory is Node's store and not ours to change.
        if not os.path.exists(location.index):
            self._directories.append(location.directory)
        self._spans: dict[str, list[tuple[int, int]]] = {}
        self.keys: set[str] = set()
        self.stems: dict[str, set[str]] = {}  # the names of its files, by session id
        self.damaged: list[str] = []
        name = os.path.basename(location.index)
        for entry in self._files():
            is_index = entry.name == name or file_names.is_index_copy(name, entry.name)
            if is_index and entry.is_file(follow_symlinks=False):
                self._read_index(entry.path, keys)

    def _files(self) -> Iterator[os.DirEntry[str]]:
        for directory in self._directories:
            yield from (e for e in files.scan(directory) if not e.is_dir(follow_symlinks=False))

    def _read_index(self, path: str, keys: Collection[str]) -> None:
        with open_index(path) as text:
            reader = IndexReader(text, path)
            try:
                for found in reader.entries():
                    key = normalize(found.key)
                    renamed = key.replace(":incognito-", ":legacy-incognito-")
                    if key in keys or renamed in keys:
                        self.keys.add(key if key in keys else renamed)
                        self._spans.setdefault(path, []).append((found.start, found.stop))
                        self._note_files(found)
            except SourceError:
                self.damaged.append(path)
            if any(normalize(damage.key or "") in keys for damage in reader.damage):
                self.damaged.append(path)

    def _note_files(self, found: IndexEntry) -> None:
        lineage = parse_lineage(found.stored.whole())
        named = [(found.entry.session_id, found.entry.session_file)]
        named += [(ref.session_id or "", ref.session_file) for ref in lineage.checkpoints()]
        named += [(session_id, None) for session_id in lineage.session_ids()]
        for session_id, file in named:
            stems = self.stems.setdefault(session_id, set())
            if file:
                stems.add(file_names.stem_of(file_names.base_name(file)))

    def erase(self, session_ids: Collection[str]) -> int:
        """Delete the files of these ids, then the entries, and count the files changed."""
        stems = {stem for each in session_ids for stem in self.stems.get(each, ())}
        count = 0
        for entry in self._files():
            is_named = file_names.stem_of(entry.name) in stems
            is_transcript = ".jsonl" in entry.name or file_names.is_session_file(entry.name)
            if is_transcript and (is_named or file_names.session_id_of(entry.name) in session_ids):
                os.unlink(entry.path)
                count += 1
        for directory in self._directories:
            files.sync(directory)
        for path, spans in self._spans.items():
            with open_index(path) as text, files.publish(path) as file:
                for start, stop in _other_spans(text, spans):
                    for position in range(start, stop, limits.MIB):
                        file.write(text[position : min(stop, position + limits.MIB)])
        return count + len(self._spans)


def _other_spans(text: Text, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """What is left of an object without some members, each taking one comma with it."""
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
