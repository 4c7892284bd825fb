"""Copies the files that Node's transcripts name into the store. The originals stay."""

import os
from hashlib import sha256

from openclaw import files, limits
from openclaw.batching import batched
from openclaw.store import media_use
from openclaw.store.contract import Store
from openclaw.store.search.copies import copies_of
from openclaw.store.types import MediaFile

_KEYS_AT_ONCE = 64


def node_media(state: str) -> dict[str, str]:
    """The paths by name. No path in a transcript is followed, and no link."""
    found = (each for each in files.walk(f"{state}/media") if each.is_file(follow_symlinks=False))
    return {entry.name: entry.path for entry in found}


def import_media(store: Store, paths: dict[str, str]) -> tuple[int, list[str]]:
    """Return the number of attachments added, and the paths of those that are too large."""
    added, too_large = 0, []
    for keys in batched(store.search.keys(""), _KEYS_AT_ONCE):
        with store.snapshot(), store.packs:
            found = copies_of(store, sorted(number for number, _ in keys))
            named = {key: media_use.names_of(found[number]) for number, key in keys}
        with store.transaction():
            for key, names in named.items():
                for name in (names & paths.keys()).difference(
                    store.media.names(key) if names else ()
                ):
                    if os.path.getsize(paths[name]) > limits.IMPORTED_MEDIA_BYTES_MAX:
                        too_large.append(paths[name])
                        continue
                    with open(paths[name], "rb") as file:
                        data = file.read()
                    store.media.add(key, [MediaFile(name, sha256(data).hexdigest(), data)])
                    added += 1
    return added, too_large
