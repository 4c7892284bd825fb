"""Classifies the files of a sessions directory by their names."""

import re

from msgspec import Struct

from openclaw import clock

TRANSCRIPT = ".jsonl"
TRAJECTORY = ".trajectory.jsonl"
TRAJECTORY_POINTER = ".trajectory-path.json"
PROMPTS_DIRECTORY = "skills-prompts"

_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ARCHIVE = (
    r"(.+)\.jsonl\.(deleted|reset|bak)\.(\d{4}-\d\d-\d\dT)(\d\d)-(\d\d)-(\d\d(?:\.\d{3})?Z)"
    r"(?:\.[0-9a-f]{32})?(?:\.zst)?"
)


class Archive(Struct, frozen=True):
    """A transcript that Node renamed on a reset, a delete or a truncation."""

    stem: str
    reason: str
    at: int


def parse_archive(name: str) -> Archive | None:
    match = re.fullmatch(_ARCHIVE, name) if ".jsonl." in name else None
    at = match and clock.from_iso(f"{match[3]}{match[4]}:{match[5]}:{match[6]}")
    return Archive(match[1], match[2], at) if match and at is not None else None


def is_session_file(name: str) -> bool:
    """A transcript, a checkpoint or one of a transcript's sidecars."""
    return name.endswith((TRANSCRIPT, TRAJECTORY_POINTER))


def stem_of(name: str) -> str:
    """The transcript's name without `.jsonl`, from its own, a sidecar's or an archive's."""
    for suffix in (TRAJECTORY, TRAJECTORY_POINTER):
        if name.endswith(suffix):
            return name.removesuffix(suffix)
    return name.rpartition(TRANSCRIPT)[0] or name


def session_id_of(name: str) -> str:
    return stem_of(name).partition(".checkpoint.")[0].partition("-topic-")[0]


def base_name(path: str) -> str:
    """The last part of a POSIX or Windows path."""
    return path.replace("\\", "/").rpartition("/")[2]


def is_index_copy(index_name: str, name: str) -> bool:
    return name.startswith(index_name + ".") and not name.endswith(".lock")


def is_index_leftover(index_name: str, name: str) -> bool:
    """Whether this is the temporary file of an interrupted write of the index."""
    pattern = rf"{re.escape(index_name)}\.(?:\d+\.)?{_UUID}\.tmp"
    return name.endswith(".tmp") and bool(re.fullmatch(pattern, name))


def is_migrated(name: str) -> bool:
    return ".migrated" in name and bool(re.search(r"\.migrated(\.\d+)?$", name))


def sanitize(name: str) -> str:
    """Make a file name from stored data, which must not be able to name another directory."""
    return re.sub(r"[^\w.@+=%-]|^\.", "_", name, flags=re.ASCII)[-160:]
