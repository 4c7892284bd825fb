"""Lists the files beside a store, and finds those that no session refers to."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

from msgspec import Struct

from _fastcore import flags
from openclaw import files, limits
from openclaw.batching import batched
from openclaw.clock import MINUTE_MS
from openclaw.config.paths import Location
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.leftovers import has_directory_alone
from openclaw.sessions import jsontext
from openclaw.sessions.entry import parse_lineage
from openclaw.store.chunks import Chunk, Stream, compress
from openclaw.store.contract import Store
from openclaw.store.entries import StoredEntry
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from openclaw.store.packs.pack_store import VanishedError
from openclaw.store.packs.storage import is_pack_name
from openclaw.store.types import Session, Transcript

_SETTLED_MS = 5 * MINUTE_MS
_PROMPT = file_names.PROMPTS_DIRECTORY + r"/sha256/[0-9a-f]{2}/([0-9a-f]{64})\.txt"


class StoreFile(Struct, gc=False):
    name: str  # below the sessions directory
    size: int
    modified_at: int


def scan(store: Store) -> list[StoreFile]:
    """The regular files that count toward a store's size, apart from its database."""
    if store.is_shared:
        size = store.packs.storage.size
        return [StoreFile(p.name, size(p.name), p.newest) for p in store.pack_index.packs()]
    location = store.location
    is_alone = has_directory_alone(location)
    databases = tuple(map(os.path.basename, (location.database, location.side_database)))
    prompts = f"{location.directory}/{file_names.PROMPTS_DIRECTORY}"
    below = files.walk(prompts) if not os.path.islink(prompts) else ()
    found = []
    for entry in chain(files.scan(location.directory), below):
        name = entry.path[len(location.directory) + 1 :]
        if not entry.is_file(follow_symlinks=False) or file_names.is_migrated(name):
            continue
        if name.startswith(databases) or ("/" in name and not re.fullmatch(_PROMPT, name)):
            continue
        if is_alone or is_pack_name(location, name):
            try:
                status = entry.stat()
            except files.VANISHED:
                continue
            found.append(StoreFile(name, status.st_size, status.st_mtime_ns // 1_000_000))
    return found


def unreferenced(
    found: list[StoreFile], store: Store, keeps: Callable[[int], bool], now: int, older_than_ms: int
) -> list[StoreFile]:
    """Old transcripts, sidecars and prompts that none of the kept rows refers to."""
    index_name = os.path.basename(store.location.index)
    leftovers, transcripts, prompts = [], {}, {}
    for file in found:
        age = now - file.modified_at
        if not file.name.isprintable():
            continue  # No release writes such a name, so the file is not ours.
        if file_names.is_index_leftover(index_name, file.name) and age >= _SETTLED_MS:
            leftovers.append(file)
        elif age < older_than_ms:
            continue
        elif file_names.is_session_file(file.name):
            rows = map(store.get, store.keys_using(file_names.stem_of(file.name)))
            if not any(row and keeps(row.id) for row in rows):
                transcripts[file.name] = file
        elif (prompt := re.fullmatch(_PROMPT, file.name)) and age >= _SETTLED_MS:
            prompts[prompt[1].encode()] = file
    for entry in _kept_entries(store, keeps, flags.HAS_LINEAGE) if transcripts else ():
        for checkpoint in parse_lineage(entry).checkpoints():
            transcripts.pop(file_names.base_name(checkpoint.session_file or ""), None)
    for entry in _kept_entries(store, keeps, 0) if prompts else ():
        for digest in re.findall(rb'"hash":"([0-9a-f]{64})"', entry):
            prompts.pop(digest, None)
        if not prompts:
            break
    return [*leftovers, *transcripts.values(), *prompts.values()]


def _kept_entries(store: Store, keeps: Callable[[int], bool], with_flags: int) -> Iterator[bytes]:
    for row_ids, _ in store.key_batches(with_flags=with_flags):
        for batch in batched(filter(keeps, row_ids)):
            yield from (session.entry.whole() for session in store.sessions(batch))


class _FileBytes(Stream):
    """A file's raw bytes. They can be anything, so the chunks count no events."""

    def __init__(self, path: str) -> None:
        self._path = path

    def chunks(self) -> Iterator[Chunk]:
        try:
            with open(self._path, "rb") as file:
                while data := file.read(limits.CHUNK_BYTES_MAX):
                    yield Chunk(compress(data), 0, 0, len(data))
        except files.VANISHED:
            raise VanishedError from None


def as_packed(location: Location, file: StoreFile, now: int) -> Packed:
    session_id = file_names.session_id_of(os.path.basename(file.name))
    content = Transcript(session_id, _FileBytes(f"{location.directory}/{file.name}"))
    entry = StoredEntry(jsontext.patch(b"{}", {"file": file.name, "bytes": file.size}))
    return Packed(Session(file.name, file.modified_at, 0, entry, content), reasons.FILE, now)


def remove_if_unchanged(location: Location, file: StoreFile) -> bool:
    path = f"{location.directory}/{file.name}"
    with suppress(*files.VANISHED):
        status = os.stat(path)
        if (status.st_size, status.st_mtime_ns // 1_000_000) == (file.size, file.modified_at):
            os.unlink(path)
            return True
    return False


def put_back(location: Location, packed: Session) -> bool:
    """Write a packed file to where it was, unless that path is taken."""
    path = f"{location.directory}/{packed.key}"
    if os.path.lexists(path) or not files.is_within(path, location.directory):
        return False
    with files.publish(path) as file:
        file.writelines(packed.current.events.blocks())
    os.utime(path, ns=(packed.updated_at * 1_000_000,) * 2)
    return True
