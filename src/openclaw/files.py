"""Private, durable files. Once `publish` has returned, its file survives a power cut."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

from openclaw.errors import InvalidInputError

PARTIAL_SUFFIX = ".partial"
# These mean that a listed file, or a directory above it, has since been deleted or replaced.
VANISHED = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


@contextmanager
def opened(path: str) -> Iterator[int]:
    """A descriptor of a file or a directory, for reading."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(path: str) -> None:
    """On macOS, fsync leaves the data in the drive's cache, and F_FULLFSYNC does not."""
    with opened(path) as descriptor:
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            with suppress(OSError):  # Network file systems refuse it, and have only fsync.
                fcntl.fcntl(descriptor, full_sync)
                return
        os.fsync(descriptor)


def make_directory(path: str) -> None:
    """Create a private directory and parents. os.makedirs would not make the parents private."""
    if not os.path.isdir(path):
        parent = os.path.dirname(os.path.abspath(path))
        make_directory(parent)
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        sync(parent)


def private(path: str, flags: int) -> int:
    """An opener for a file that only its owner may read."""
    return os.open(path, flags, 0o600)


def create(path: str) -> BinaryIO:
    return open(path, "xb", opener=private)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except VANISHED:
        return 0


def scan(directory: str) -> Iterator[os.DirEntry[str]]:
    """The entries of a directory, one at a time; none if it does not exist."""
    try:
        entries = os.scandir(directory)
    except VANISHED:
        return
    with entries:
        yield from entries


def walk(directory: str) -> Iterator[os.DirEntry[str]]:
    """Everything below a directory but directories. Links are not followed."""
    for entry in scan(directory):
        if entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path)
        else:
            yield entry


def tree_size(directory: str) -> int:
    size = 0
    for entry in walk(directory):
        with suppress(*VANISHED):
            size += entry.stat(follow_symlinks=False).st_size
    return size


def is_within(path: str, directory: str) -> bool:
    """Whether a path stays inside a directory once all links are followed."""
    return os.path.realpath(path).startswith(os.path.join(os.path.realpath(directory), ""))


@contextmanager
def staged(path: str) -> Iterator[str]:
    """Give a temporary path, whose file is synced and renamed to `path`, or removed on an error."""
    directory = os.path.dirname(os.path.abspath(path))
    make_directory(directory)
    partial = path + PARTIAL_SUFFIX
    remove(partial)
    try:
        yield partial
        sync(partial)
        os.rename(partial, path)
    finally:
        remove(partial)
    sync(directory)


@contextmanager
def staged_directory(path: str) -> Iterator[str]:
    """Like `staged`, for a directory that must be new or empty."""
    import shutil  # It imports three compression libraries.

    if os.path.lexists(path) and (not os.path.isdir(path) or any(scan(path))):
        raise InvalidInputError(f"{path} is not an empty directory; name a new one")
    path = os.path.realpath(path)
    partial = f"{path}.{os.urandom(3).hex()}{PARTIAL_SUFFIX}"
    make_directory(partial)
    try:
        yield partial
        os.sync()  # An fsync would take a millisecond for each of up to a million files.
        sync(partial)  # On macOS, only this empties the drive's cache.
        os.rename(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    sync(os.path.dirname(path))


def scratch_directory(parent: str) -> AbstractContextManager[str]:
    """A private directory that is removed at the end of the block."""
    from tempfile import TemporaryDirectory  # It imports shutil.

    make_directory(parent)
    return TemporaryDirectory(PARTIAL_SUFFIX, ".openclaw-", parent)


@contextmanager
def publish(path: str) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all."""
    with staged(path) as partial, create(partial) as file:
        yield file


@contextmanager
def locked(directory: str, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold a directory's lock, which the kernel frees however the process ends."""
    try:
        make_directory(directory)
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES):
            raise
    if not os.path.isdir(directory):  # Nothing can be written there, so a reader needs no lock.
        yield
        return
    with opened(directory) as descriptor:
        if not try_lock(descriptor, fcntl.LOCK_EX):
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
