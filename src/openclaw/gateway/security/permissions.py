"""Files that other users of the machine can read or change, and the fix for their modes."""

import os
import shlex
import stat
from collections.abc import Iterator

from msgspec import Struct

from openclaw import files
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.gateway.auth.credentials import token_path
from openclaw.gateway.security.findings import Finding, Severity
from openclaw.store.packs.storage import pack_names

_GROUP_AND_OTHERS = 0o077


class Kind(Struct, frozen=True):
    name: str
    at_stake: str
    checks: tuple[tuple[int, str, Severity], ...]  # mode bits, check id, severity; first match wins


_STATE = Kind(
    "The state directory",
    "It holds the conversations and the gateway's token.",
    (
        (0o002, "fs.state_dir.perms_world_writable", "critical"),
        (0o020, "fs.state_dir.perms_group_writable", "warn"),
        (0o044, "fs.state_dir.perms_readable", "warn"),
    ),
)
_CONFIG = Kind(
    "A config file",
    "It says who is admitted, and can hold secrets.",
    (
        (0o022, "fs.config.perms_writable", "critical"),
        (0o004, "fs.config.perms_world_readable", "critical"),
        (0o040, "fs.config.perms_group_readable", "warn"),
    ),
)
_SECRETS = Kind(
    "A file of secrets",
    "Whoever has a gateway's token can read every conversation.",
    ((0o066, "fs.credentials.perms_readable", "critical"),),
)
_SESSIONS = Kind(
    "Session data",
    "It shows who wrote, or what.",
    ((0o066, "fs.sessions_store.perms_readable", "warn"),),
)
_DATABASE = Kind(
    "An agent's database",
    "It holds conversations, and credentials too if the Node release wrote it.",
    ((0o066, "fs.auth_profiles.perms_readable", "warn"),),
)


class Exposed(Struct, frozen=True):
    path: str
    mode: int
    finding: Finding


class ModeChange(Struct):
    path: str
    before: str  # in octal
    after: str


class Skipped(Struct):
    path: str
    reason: str


class Fixed(Struct):
    changed: list[ModeChange] = []
    skipped: list[Skipped] = []


def check(config: Config) -> Iterator[Finding]:
    return (each.finding for each in _exposed(config))


def tighten(config: Config) -> Fixed:
    """Fix the state directory first, so that nobody can swap its files during the rest."""
    fixed, state = Fixed(), os.path.realpath(config.paths.state)
    for exposed in _exposed(config):
        path, real = exposed.path, os.path.realpath(exposed.path)
        if real not in (path, state) and not files.is_within(real, state):
            fixed.skipped.append(Skipped(path, "a link leads outside the state directory"))
        elif exposed.mode & stat.S_ISVTX:
            fixed.skipped.append(Skipped(path, "it is a directory that users share, like /tmp"))
        else:
            try:
                fixed.changed.append(ModeChange(path, *_close_to_others(real)))
            except OSError as error:
                fixed.skipped.append(Skipped(path, error.strerror or str(error)))
    return fixed


def _close_to_others(path: str) -> tuple[str, str]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
        os.fchmod(descriptor, mode & ~_GROUP_AND_OTHERS)
        return f"{mode:03o}", f"{stat.S_IMODE(os.fstat(descriptor).st_mode):03o}"
    finally:
        os.close(descriptor)


def _exposed(config: Config) -> Iterator[Exposed]:
    for path, kind in dict(_watched(config)).items():
        try:
            status = os.stat(path)
        except OSError:
            continue
        mode = stat.S_IMODE(status.st_mode)
        fitting = next((each for each in kind.checks if mode & each[0]), None)
        if fitting and (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            verb = "changed" if mode & 0o022 else "read"
            who = "every user" if mode & (0o002 if mode & 0o022 else 0o004) else "its group"
            finding = Finding(
                *fitting[1:],
                f"{kind.name} can be {verb} by {who}",
                f"{path} has mode {mode:03o}. {kind.at_stake}",
                f"Run `chmod {mode & ~_GROUP_AND_OTHERS:03o} {shlex.quote(path)}`.",
            )
            yield Exposed(path, mode, finding)


def _watched(config: Config) -> Iterator[tuple[str, Kind]]:
    state = config.paths.state
    yield state, _STATE
    yield from ((path, _CONFIG) for path in (*config.sources, f"{config.paths.config}.bak"))
    yield from ((path, _SECRETS) for path in (token_path(config), f"{state}/.env"))
    if "://" not in config.settings.session.store:
        for location in config.all_locations():
            yield from _store_files(location)


def _store_files(location: Location) -> Iterator[tuple[str, Kind]]:
    # The directory of a custom store may have other uses, so it is left alone.
    directories = [location.directory] if location.standard else []
    packs = (f"{location.directory}/{name}" for name in pack_names(location))
    for path in (*directories, location.index, location.import_archive, *packs):
        yield path, _SESSIONS
    for database in (location.database, location.side_database):
        yield from ((database + suffix, _DATABASE) for suffix in ("", "-wal", "-shm"))
