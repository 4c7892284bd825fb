"""Which files a backup takes, and under which names."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from openclaw import files
from openclaw.config.document import Document
from openclaw.config.loading import Config, standard_location
from openclaw.config.paths import Location
from openclaw.migrate.findings import SourceError
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.index import IndexReader, open_index
from openclaw.sessions.entry import parse_lineage
from openclaw.store.locating import locate
from openclaw.store.packs.storage import is_pack_name
from openclaw.store.sqlite.connection import SEARCH_SUFFIX, SIDE_FILE_SUFFIXES

CONFIG_NAME = "openclaw.json"
_OUTSIDE_STORES = "stores"
_TRANSIENT = (files.PARTIAL_SUFFIX, *(".sqlite" + suffix for suffix in SIDE_FILE_SUFFIXES))


class Contents:
    def __init__(
        self, config: Config, document: Document | None, copies: dict[Location, Location]
    ) -> None:
        """`copies` has a copy in files of each store that is in PostgreSQL."""
        self._state, self._copies = config.paths.state, copies
        self._locations = config.all_locations()
        self.databases = {
            path for each in self._locations for path in (each.database, each.side_database)
        }
        self.skipped: list[str] = []
        self.flat_config = self._flattened(document) if document else b""
        self._added = {CONFIG_NAME} if self.flat_config else set()
        self._outside_root = ""
        self.store: str | None = None
        if not self._locations[0].is_in_files:
            self.store = self._name(standard_location(self._state, "{agentId}").index)
        elif template := config.settings.session.store.strip():
            selector = config.paths.expand(template)
            roots = [os.path.dirname(selector.partition("{agentId}")[0])]
            # A standard store is recognized by its two parent directories, so they are kept.
            roots += [each.state for each in config.configured_locations() if each.state]
            self._outside_root = os.path.commonpath(roots)
            self.store = self._name(selector)

    def _flattened(self, document: Document) -> bytes:
        """The config as one file, if its own files would not be found after a restore."""
        paths = [source.path for source in document.sources]
        is_default = paths[0] == f"{self._state}/{CONFIG_NAME}"
        has_links = any(map(os.path.islink, paths))
        if (
            is_default
            and not has_links
            and all(files.is_within(path, self._state) for path in paths)
        ):
            return b""
        return json.dumps(document.data, indent=2).encode()

    def _name(self, path: str) -> str:
        if path.startswith(self._state + "/"):
            return path[len(self._state) + 1 :]
        return f"{_OUTSIDE_STORES}/{os.path.relpath(path, self._outside_root)}"

    def files(self) -> Iterator[tuple[str, str]]:
        """Yield names and paths. Each store is locked meanwhile, so its files are consistent."""
        for location, copy in self._copies.items():
            yield from self._in_place_of(location, copy)
        for location in self._locations:
            if os.path.isdir(location.directory) or os.path.isfile(location.database):
                with files.locked(location.directory):
                    yield from self._not_yet_added(_store_files(location))
        stores = tuple(each.directory + "/" for each in self._locations if each.standard)
        indexes = tuple(f"{each}{SEARCH_SUFFIX}/" for each in self.databases)
        for entry in files.walk(self._state):
            if entry.path.startswith(f"{self._state}/tmp/") or entry.name.endswith(_TRANSIENT):
                continue
            if entry.path.startswith(indexes):
                continue  # It is derived from the store, and is built anew after a restore.
            if not entry.is_file(follow_symlinks=False):
                if self._name(entry.path) not in self._added:
                    self.skipped.append(entry.path)
            elif not (entry.name.endswith(".jsonl.zst") and entry.path.startswith(stores)):
                yield from self._not_yet_added([entry.path])

    def _in_place_of(self, location: Location, copy: Location) -> Iterator[tuple[str, str]]:
        """The copy's files replace those that the store had before it moved to the server."""
        databases = locate(location)
        usual = location.side_database if databases.foreign else location.database
        paths = {usual: copy.database} | {
            f"{location.directory}/{os.path.basename(pack)}": pack for pack in _packs(copy)
        }
        replaced = (*paths, databases.superseded or usual, *_packs(location))
        self._added.update(map(self._name, replaced))
        return ((self._name(name), path) for name, path in paths.items())

    def _not_yet_added(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        for path in paths:
            name = self._name(path)
            if name not in self._added and os.path.isfile(path):
                self._added.add(name)
                yield name, path


def _packs(location: Location) -> list[str]:
    found = files.scan(location.directory)
    return [entry.path for entry in found if is_pack_name(location, entry.name)]


def _store_files(location: Location) -> Iterator[str]:
    yield from (location.database, location.side_database, location.index)
    beside = (
        entry
        for entry in files.scan(location.directory)
        if location.standard
        or is_pack_name(location, entry.name)
        or file_names.is_session_file(entry.name)
        or file_names.parse_archive(entry.name)
        or file_names.is_index_copy(os.path.basename(location.index), entry.name)
    )
    folders = (f"{location.directory}/{name}" for name in ("cold", file_names.PROMPTS_DIRECTORY))
    for entry in chain(beside, *map(files.walk, (*folders, location.import_archive))):
        if entry.is_file(follow_symlinks=False) and not entry.name.endswith(_TRANSIENT):
            yield entry.path
    yield from _transcripts_below(location)


def _transcripts_below(location: Location) -> Iterator[str]:
    """Transcripts in subdirectories. Only Node's index tells them from other programs' files."""
    if not os.path.isfile(location.index):
        return
    with suppress(SourceError, *files.VANISHED), open_index(location.index) as text:
        for found in IndexReader(text, location.index).entries():
            checkpoints = parse_lineage(found.stored.whole()).checkpoints()
            for file in (found.entry.session_file, *(ref.session_file for ref in checkpoints)):
                path = os.path.normpath(os.path.join(location.directory, file or ""))
                is_below = os.path.dirname(path).startswith(location.directory + "/")
                if is_below and path.endswith(file_names.TRANSCRIPT):
                    sidecar = path.removesuffix(file_names.TRANSCRIPT) + file_names.TRAJECTORY
                    present = filter(os.path.isfile, (path, sidecar))
                    yield from (p for p in present if files.is_within(p, location.directory))
