"""Where the bytes of packs are kept: in files beside the store, unless its database holds them."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, Protocol

from openclaw import files
from openclaw.config.paths import Location


class PackBytes(Protocol):
    name: str
    size: int

    def read(self, offset: int, length: int) -> bytes: ...
    def whole(self) -> AbstractContextManager[bytes | mmap.mmap]: ...


class PackStorage(Protocol):
    def path(self, name: str) -> str: ...
    def names(self) -> list[str]: ...
    def size(self, name: str) -> int: ...
    def open(self, name: str) -> AbstractContextManager[PackBytes]:
        """Open a pack, or raise FileNotFoundError."""

    def staged(self, name: str) -> AbstractContextManager[str]:
        """Yield a path to write a pack to. The pack is stored durably unless the block raises."""

    def remove(self, name: str) -> None: ...
    def remove_unfinished(self) -> None: ...


def is_pack_name(location: Location, name: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(location.stem)}\.pack-.+\.jsonl\.zst", name))


def looks_like_pack(path: str) -> bool:
    """Whether a path is named as `PackStore.write` names the packs of any store."""
    return bool(re.search(r"\.pack-[\dT.-]+Z-[\da-f]+\.jsonl\.zst$", path))


def pack_names(location: Location, suffix: str = "") -> list[str]:
    """The names of the packs in the directory. With `suffix`, those of files `<pack><suffix>`."""
    names = (entry.name for entry in files.scan(location.directory) if ".pack-" in entry.name)
    stems = (name.removesuffix(suffix) for name in names if name.endswith(suffix))
    return sorted(name for name in stems if is_pack_name(location, name))


class _PackFile:
    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        self.name, self.size = file.name, os.fstat(self._descriptor).st_size

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._descriptor, length, offset)

    def whole(self) -> mmap.mmap:
        return mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)


@contextmanager
def open_file(path: str) -> Iterator[PackBytes]:
    with open(path, "rb") as file:
        yield _PackFile(file)


class FilePackStorage:
    def __init__(self, location: Location) -> None:
        self._location = location

    def path(self, name: str) -> str:
        return f"{self._location.directory}/{name}"

    def names(self) -> list[str]:
        return pack_names(self._location)

    def size(self, name: str) -> int:
        return files.size_of(self.path(name))

    def open(self, name: str) -> AbstractContextManager[PackBytes]:
        return open_file(self.path(name))

    def staged(self, name: str) -> AbstractContextManager[str]:
        return files.staged(self.path(name))

    def remove(self, name: str) -> None:
        files.remove(self.path(name))
        files.sync(self._location.directory)

    def remove_unfinished(self) -> None:
        for name in pack_names(self._location, files.PARTIAL_SUFFIX):
            files.remove(self.path(name + files.PARTIAL_SUFFIX))
