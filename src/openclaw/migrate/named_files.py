"""Where the paths in a legacy store lead, even those from another machine or before a move."""

import os
import re
from collections.abc import Iterator

from openclaw import files
from openclaw.migrate import file_names


def transcript_names(directory: str, key: str, session_id: str, file: str | None) -> Iterator[str]:
    """Where in the sessions directory a transcript may be, the likeliest place first."""
    if file and file.endswith(file_names.TRANSCRIPT):
        below = file.removeprefix(directory + "/")
        yield from _nested(directory, below)
        if below == file:
            yield from _nested(directory, _after(file, os.path.basename(directory)))
        yield file_names.base_name(file)
    if "/" not in session_id:
        if topic := re.search(r":(?:topic|thread):([^:/]+)$", key):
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
