"""Resolves the paths in a legacy store, even those from another machine or from before a move."""

import os
import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from openclaw import files, limits
from openclaw.config.paths import Location
from openclaw.migrate.legacy import file_names
from openclaw.sessions import jsontext


class _Trace(Struct, rename="camel"):
    """A trajectory's pointer, or one of its events."""

    session_id: str = ""
    runtime_file: str = ""


_TRACE = msgspec.json.Decoder(_Trace)
_TOPIC = re.compile(r":(?:topic|thread):([^:/]+)$")
_DEPTH_MAX = 4


def _root(location: Location) -> str:
    return os.path.dirname(location.directory) if location.standard else location.directory


def is_own_file(path: str, location: Location) -> bool:
    """A regular file in the agent's own directory, once all links are followed."""
    return os.path.isfile(path) and files.is_within(path, _root(location))


def is_readable_file(path: str, location: Location) -> bool:
    """A regular file, or a link to one that does not lead out of the agent's own directory."""
    return is_own_file(path, location) if os.path.islink(path) else os.path.isfile(path)


def link_target(link: str, location: Location) -> str:
    """Where a link led from the sessions directory, even if an import has moved it since."""
    return os.path.realpath(os.path.join(location.directory, os.readlink(link)))


def pointed_trajectory(pointer: str, location: Location) -> tuple[str, bool]:
    """The file that a pointer names, if any, and whether that is its own session's trajectory."""
    if not is_own_file(pointer, location):
        return "", False
    with open(pointer, "rb") as file:
        named = _trace(file.read(limits.MIB))
    root = _root(location)
    moved = f"{root}/{_after(named.runtime_file, os.path.basename(root))}"
    for path in (os.path.join(location.directory, named.runtime_file), moved):
        if path.endswith(file_names.TRANSCRIPT) and is_own_file(path, location):
            with open(path, "rb") as file:
                first = _trace(file.readline(limits.EVENT_BYTES_MAX))
            return path, bool(first.session_id) and first.session_id == named.session_id
    # Node also writes pointers to the usual sidecar, which callers find by its name instead.
    is_sidecar = named.runtime_file.endswith(file_names.TRAJECTORY)
    return "" if is_sidecar else named.runtime_file, False


def _trace(data: bytes) -> _Trace:
    try:
        return jsontext.decode(_TRACE, data)
    except jsontext.UNREADABLE:
        return _Trace()


def transcript_names(directory: str, key: str, session_id: str, file: str | None) -> Iterator[str]:
    """Where in the sessions directory a transcript may be, the likeliest place first."""
    if file and file.endswith(file_names.TRANSCRIPT):
        below = file.removeprefix(directory + "/")
        yield from _nested(directory, below)
        if below == file:
            yield from _nested(directory, _after(file, os.path.basename(directory)))
        yield file_names.base_name(file)
        parts = file.replace("\\", "/").split("/")
        for depth in range(2, min(len(parts), _DEPTH_MAX + 1)):  # in case the folder was renamed
            tail = "/".join(parts[-depth:])
            if os.path.exists(f"{directory}/{tail}"):
                yield from _nested(directory, tail)
    if "/" not in session_id:
        if topic := _TOPIC.search(key):
            yield f"{session_id}-topic-{topic[1]}{file_names.TRANSCRIPT}"
        yield session_id + file_names.TRANSCRIPT


def _nested(directory: str, name: str) -> Iterator[str]:
    if "/" in name and "\0" not in name:
        path = os.path.join(directory, name)
        if files.is_within(path, directory):
            yield os.path.relpath(path, directory)


def _after(path: str, folder: str) -> str:
    """What follows the last folder of this name, if there is one."""
    _, found, rest = path.replace("\\", "/").rpartition(f"/{folder}/")
    return rest if found else ""
