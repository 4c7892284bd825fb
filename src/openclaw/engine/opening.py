"""Opens the store at a location: ours if there is one, else Node's, in place and for reading."""

import os
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from msgspec import Struct

from openclaw import files
from openclaw.config.paths import Location
from openclaw.errors import StoreError
from openclaw.migrate import staleness
from openclaw.migrate.findings import Findings
from openclaw.store.contract import Store
from openclaw.store.locating import Databases, locate
from openclaw.store.opening import ensure_store, locked, open_at
from openclaw.store.types import Session, WriteLease

# The readers of Node's formats are imported on use, since most commands need none.

Warn = Callable[[str], None]
_REPEAT_SECONDS = 60


class OpenedStore(Struct):
    store: Store
    exists: bool  # Whether our database exists.
    awaits_import: bool  # Whether Node's files hold sessions that our database lacks.


def import_command(location: Location) -> str:
    if not location.is_in_files:
        return "openclaw doctor --fix"
    store = shlex.quote(location.index)
    return f"openclaw doctor --session-sqlite import --session-sqlite-store {store}"


def warn_if_not_imported(location: Location, warn: Warn) -> bool:
    found = os.path.exists(location.index)
    if found:
        warn(f"{location.index} is not imported; to add it, run `{import_command(location)}`")
    return found


def _warn_if_node_wrote(store: Store, warn: Warn) -> None:
    if path := staleness.changed_database(store):
        warn(
            f"Node's database {path} has changed since it was imported, so our copy may be out of "
            f"date. Stop Node's gateway, and run `{import_command(store.location)}`"
        )


def warn_if_stale(store: Store, warn: Warn) -> None:
    """Warn if Node's files, of either format, may hold what our store lacks."""
    warn_if_not_imported(store.location, warn)
    _warn_if_node_wrote(store, warn)


class NodeWatch:
    """For a program that keeps a store open: warns when Node writes, at most once a minute."""

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._states: staleness.FileStates = ()
        self._quiet_until: dict[str, float] = {}

    def check(self, store: Store) -> None:
        location = store.location
        states = staleness.file_states(location.index)
        if staleness.is_beside_node(store):
            states += staleness.database_states(location.database)
        if states != self._states:
            self._states = states
            warn_if_stale(store, self._warn_unless_repeated)

    def _warn_unless_repeated(self, warning: str) -> None:
        now = time.monotonic()
        if now >= self._quiet_until.get(warning, now):
            self._quiet_until[warning] = now + _REPEAT_SECONDS
            self._warn(warning)


def lost_store_problem(location: Location) -> str | None:
    """Describe the problem if a location that has no database of ours once had one."""
    if (databases := locate(location)).superseded:
        return databases.left_behind
    if not location.is_in_files or os.path.exists(location.index):
        return None
    if not os.path.isdir(location.directory):
        return None
    from openclaw.migrate.losses import lost_database

    with files.locked(location.directory):
        problem = lost_database(location)
    advice = "restore a backup, or run `openclaw doctor --session-sqlite recover`"
    return problem and f"{problem}: {advice}"


def _located(location: Location) -> Databases:
    databases = locate(location)
    databases.refuse_if_left_behind()
    return databases


def warn_of(findings: Findings, warn: Warn) -> None:
    for issue in findings.issues:
        warn(issue.line())


@contextmanager
def for_reading(
    location: Location, warn: Warn, *, probe_messages: bool = False
) -> Iterator[OpenedStore]:
    databases = _located(location)
    if databases.exists:
        with open_at(location) as store:
            _warn_if_node_wrote(store, warn)
            yield OpenedStore(store, True, warn_if_not_imported(location, warn))
        return
    from openclaw.migrate import in_place

    if problem := lost_store_problem(location):
        warn(problem)
    findings = Findings()
    with in_place.view(location, databases, findings, probe_messages=probe_messages) as seen:
        warn_of(findings, warn)
        yield OpenedStore(seen[0], False, seen[1])


@contextmanager
def for_export(location: Location, warn: Warn) -> Iterator[Store]:
    """Hold the maintenance lock, so that no session moves into a pack during the export."""
    lock = locked(location) if locate(location).exists else nullcontext()
    with lock, with_transcripts(location, warn) as store:
        yield store


@contextmanager
def with_transcripts(
    location: Location, warn: Warn, *, with_leftovers: bool = False
) -> Iterator[Store]:
    """Open the store with its whole transcripts, whichever release wrote it."""
    databases, findings = _located(location), Findings()
    if databases.exists:
        with open_at(location) as store:
            warn_if_stale(store, warn)
            yield store
        return
    from openclaw.migrate import in_place

    with in_place.full_view(location, databases, findings, with_leftovers=with_leftovers) as view:
        warn_of(findings, warn)
        yield view


@contextmanager
def one_session(location: Location, keys: Sequence[str], warn: Warn) -> Iterator[Session | None]:
    """The session of the first of the keys that has one, be it live or evicted."""
    databases = _located(location)
    if databases.exists:
        with open_at(location) as store, store.snapshot(), store.packs:
            warn_if_stale(store, warn)
            yield next(filter(None, map(store.find, keys)), None)
        return
    from openclaw.migrate import in_place

    findings = Findings()
    with in_place.find(location, databases, findings, keys) as session:
        yield session
    warn_of(findings, warn)


@contextmanager
def for_writing(
    location: Location, warn: Warn, lease: WriteLease | None = None, *, takes_copy: bool = False
) -> Iterator[Store]:
    """Our store, under the lock that keeps other maintenance out. A gateway's job has a `lease`."""
    from openclaw.store.tombstones import reconcile_packs  # Readers start faster without it.

    if location.is_in_files or not takes_copy:  # Node's files are the source's, which has them.
        refuse_unless_imported(location, locate(location))
    with locked(location, warn, waits_forever=lease is None):
        ensure_store(location)
        with open_at(location) as store:
            if not takes_copy:
                _warn_if_node_wrote(store, warn)
            if lease:
                store.yield_to_gateway(lease)
            store.barrier()  # A plan may remove only rows that were written before it.
            for problem in reconcile_packs(store):
                warn(problem)
            yield store


def refuse_unless_imported(location: Location, databases: Databases) -> None:
    if databases.exists:
        return
    databases.refuse_if_left_behind()
    from openclaw.migrate.sources import open_sources

    with open_sources(location, databases, Findings()) as sources:
        if sources:
            raise StoreError(
                f"{sources[-1].path} was written by the Node release, and is only read in place. "
                f"Import it first: {import_command(location)}"
            )
