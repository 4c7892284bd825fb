"""Writes a session's attachments as files, under the names that its messages have for them."""

import os
from collections.abc import Iterable

from openclaw import files
from openclaw.store.contract import Store


def write_media(store: Store, key: str, names: Iterable[str], directory: str) -> list[str]:
    """Return the names of those that the store has. A file that is there already stays."""
    written = []
    for name in sorted(set(names).intersection(store.media.names(key))):
        if not os.path.lexists(path := f"{directory}/{name}"):
            files.make_directory(directory)
            with files.create(path) as file:
                file.write(store.media.read(key, name) or b"")
        written.append(name)
    return written
