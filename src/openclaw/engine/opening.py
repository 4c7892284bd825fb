"""Opens the store at a location: ours if there is one, else Node's, in place and for reading."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from msgspec import Struct

from openclaw import files
from openclaw.config.paths import Location
from openclaw.errors import StoreError
from openclaw.migrate.findings import Findings
from openclaw.store.contract import Store
from openclaw.store.locating import Databases, in_files, locate
from openclaw.store.opening import ensure_store, locked, open_at
from openclaw.store.types import Pace, Session

if TYPE_CHECKING:
    from openclaw.store.packs.pack_store import PackStore

# The readers of Node's formats and of packs are imported on use: a list needs neither.

Warn = Callable[[str], None]


class OpenedStore(Struct):
    store: Store
    exists: bool  # as a database of ours
    awaits_import: bool  # Node's sessions are there, and not all in ours


def import_command(location: Location) -> str:
    if location.url:
        return "openclaw doctor --fix"
    store = shlex.quote(location.index)
    return f"openclaw doctor --session-sqlite import --session-sqlite-store {store}"


def warn_if_not_imported(location: Location, warn: Warn) -> bool:
    found = os.path.exists(location.index)
    if found:
        warn(f"{location.index} is not imported; to add it, run `{import_command(location)}`")
    return found


def lost_store_problem(location: Location) -> str | None:
    """For a store with no database of ours: whether it once had one."""
    if location.url and in_files(location).exists:
        return (
            f"{location.shown} is empty, but {in_files(location).ours} is there: to bring its "
            "sessions, take the URL out of session.store and run `openclaw sessions copy --to URL`"
        )
    if location.url or os.path.exists(location.index) or not os.path.isdir(location.directory):
        return None
    from openclaw.migrate.losses import lost_database

    with files.locked(location.directory):
        problem = lost_database(location)
    return (
        problem
        and f"{problem}: restore a backup, or run `openclaw doctor --session-sqlite recover`"
    )


def _warn_of(findings: Findings, warn: Warn) -> None:
    for issue in findings.issues:
        warn(issue.line())


@contextmanager
def for_reading(
    location: Location, warn: Warn, *, probe_messages: bool = False
) -> Iterator[OpenedStore]:
    databases = locate(location)
    if databases.exists:
        with open_at(location) as store:
            yield OpenedStore(store, True, warn_if_not_imported(location, warn))
        return
    from openclaw.migrate import in_place

    if problem := lost_store_problem(location):
        warn(problem)
    findings = Findings()
    with in_place.view(location, databases, findings, probe_messages=probe_messages) as seen:
        _warn_of(findings, warn)
        yield OpenedStore(seen[0], False, seen[1])


@contextmanager
def for_export(location: Location, warn: Warn) -> Iterator[Store]:
    """No maintenance moves a session into a pack meanwhile."""
    lock = locked(location) if locate(location).exists else nullcontext()
    with lock, with_transcripts(location, warn) as store:
        yield store


@contextmanager
def with_transcripts(location: Location, warn: Warn) -> Iterator[Store]:
    """Whichever release wrote the store."""
    databases, findings = locate(location), Findings()
    if databases.exists:
        warn_if_not_imported(location, warn)
        with open_at(location) as store:
            yield store
        return
    from openclaw.migrate import in_place

    with in_place.whole_view(location, databases, findings) as view:
        _warn_of(findings, warn)
        yield view


@contextmanager
def one_session(location: Location, keys: Sequence[str], warn: Warn) -> Iterator[Session | None]:
    """The session of the first of the keys that has one, be it live or dormant."""
    databases = locate(location)
    if databases.exists:
        from openclaw.store.packs.pack_store import PackStore

        warn_if_not_imported(location, warn)
        with open_at(location) as store, store.snapshot(), PackStore(store, location) as shelf:
            yield next(filter(None, map(shelf.find, keys)), None)
        return
    from openclaw.migrate import in_place

    findings = Findings()
    with in_place.find(location, databases, findings, keys) as session:
        yield session
    _warn_of(findings, warn)


@contextmanager
def for_writing(location: Location, warn: Warn, pace: Pace | None = None) -> Iterator["PackStore"]:
    """Our store with its packs, under the lock that keeps other maintenance out."""
    from openclaw.store.packs.pack_store import PackStore

    refuse_unless_imported(location, locate(location))
    place = location.shown if location.url else location.directory
    waiting = f"waiting for another openclaw process to finish with {place}"
    with locked(location, lambda: warn(waiting), is_patient=pace is None):
        ensure_store(location)
        with open_at(location) as store, PackStore(store, location) as shelf:
            store.pace = pace or store.pace
            if location.url:
                store.update([])  # what gateways have written so far is now in the past
            for problem in shelf.reconcile():
                warn(problem)
            yield shelf


def refuse_unless_imported(location: Location, databases: Databases) -> None:
    if databases.exists:
        return
    from openclaw.migrate.sources import open_sources

    with open_sources(location, databases, Findings()) as sources:
        if sources:
            raise StoreError(
                f"{sources[-1].path} was written by the Node release, and is only read in place. "
                f"Import it first: {import_command(location)}"
            )


def is_blank(location: Location) -> bool:
    """No release has kept anything here, so there is no call to create a store."""
    if location.url and locate(location).exists:
        return False
    databases = (location.database, location.side_database)
    return not any(map(files.size_of, databases)) and not any(files.scan(location.directory))
