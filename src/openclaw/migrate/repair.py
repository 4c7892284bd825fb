"""The modes of `doctor --session-sqlite` that mend or undo: compact, restore and recover."""

import os
from functools import partial

from openclaw import clock, files
from openclaw.batching import batched
from openclaw.config.paths import Location
from openclaw.errors import CorruptStoreError
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy import import_archive
from openclaw.migrate.losses import lost_database
from openclaw.migrate.report import StoreReport, reporting
from openclaw.migrate.verification import count_lines
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.merging import IncomingSession, SessionMerger
from openclaw.store.opening import locked, open_at
from openclaw.store.packs import damage
from openclaw.store.sqlite.recovery import Losses, readable_sessions
from openclaw.store.sqlite.store import create_store, move_database, open_store
from openclaw.store.types import Query


def compact(location: Location) -> StoreReport:
    with reporting(location) as (report, _):
        databases = locate(location)
        if databases.exists:
            report.is_target = True
            with locked(location), open_at(location) as store:
                before = store.space()
                store.compact()
                after = store.space()
                report.sqlite_entries = store.count(Query())
            freed = before.database_bytes + before.wal_bytes - after.database_bytes
            report.reclaimed_bytes = max(0, freed - after.wal_bytes)
    return report


def roll_back(location: Location) -> StoreReport:
    """Put the legacy files back, and leave the usual database name to Node."""
    with reporting(location) as (report, findings):
        databases = locate(location)
        if databases.exists or import_archive.runs(location):
            report.is_target = True
            with files.locked(location.directory):
                if databases.exists:
                    with open_store(databases.ours, location) as store:
                        store.release_space()
                        report.sqlite_entries = store.count(Query())
                    move_database(databases.ours, location.side_database)
                    report.sqlite_path = location.side_database
                for run in import_archive.runs(location):
                    report.restored_files += import_archive.move_back(location, run, findings)
    return report


def recover(location: Location) -> StoreReport:
    """Undo the moves of an interrupted import, and replace what is corrupt or lost."""
    with reporting(location) as (report, findings):
        paths = (location.directory, location.database, location.side_database)
        if not any(map(os.path.exists, (*paths, location.import_archive))):
            return report
        with files.locked(location.directory):
            if corrupt := _corrupt_database(location):
                _rebuild(location, corrupt, findings)
            elif problem := lost_database(location):
                _start_anew(location, problem, findings)
            if (databases := locate(location)).exists:
                with open_store(databases.ours, location) as store:
                    _mend_packs(store, findings)
                    report.sqlite_entries = store.count(Query())
            needs_originals = corrupt or findings.issues
            list_runs = import_archive.runs if needs_originals else import_archive.unfinished_runs
            runs = list_runs(location)
            report.is_target = bool(runs or findings.notices)
            for run in runs:
                report.restored_files += import_archive.move_back(location, run, findings)
            if report.restored_files and needs_originals:
                advice = "Node's files are back: `openclaw doctor --fix` adds what they hold"
                findings.add("sqlite_recovered", advice)
    return report


def _corrupt_database(location: Location) -> str | None:
    path = location.side_database if files.size_of(location.side_database) else location.database
    try:
        if not locate(location).exists:
            return None
        with open_store(path, location) as store:
            if store.check() != "ok":
                return path
            for ids in batched(store.columns().ids):
                for session in store.sessions(ids):
                    session.entry.whole()  # raises if a field is corrupt
                    streams = (transcript.events for transcript in session.transcripts)
                    if any(count_lines(events) != events.count() for events in streams):
                        return path
    except CorruptStoreError:
        return path
    return None


def _set_aside(path: str) -> str:
    aside = f"{path}.corrupt-{clock.file_stamp(clock.now_ms())}"
    move_database(path, aside)
    return aside


def _rebuild(location: Location, path: str, findings: Findings) -> None:
    aside, losses = _set_aside(path), Losses()
    with create_store(path, location) as store:
        merger = SessionMerger(store)
        for session, is_whole in readable_sessions(aside, losses):
            merger.add(IncomingSession(session))
            if not is_whole:
                findings.add("transcript_malformed", "part of it could not be read", session.key)
        merger.flush()
    if losses.count != 0:
        count = losses.count or "an unknown number of"
        findings.add("sqlite_lost", f"{count} sessions could not be read from {aside}")
    for key in losses.keys:
        findings.add("sqlite_lost", "could not be read", key)
    findings.add(
        "sqlite_recovered",
        f"the corrupt database is now {aside}. A new one has the {merger.entries} sessions that "
        "could be read from it, and all packs",
    )


def _start_anew(location: Location, problem: str, findings: Findings) -> None:
    databases = locate(location)
    if not databases.exists:
        if files.size_of(f"{databases.ours}-wal"):
            _set_aside(databases.ours)
        with create_store(databases.ours, location):
            pass
    findings.add("sqlite_lost", f"{problem}. What was only in the lost database needs a backup")


def _mend_packs(store: Store, findings: Findings) -> None:
    lost = partial(findings.add, "pack_unreadable")
    for name in damage.gone_packs(store):
        damage.forget_lost(store, name, lost)
    for name in damage.damaged_packs(store, thoroughly=True):
        aside = damage.salvage(store, name, lost)
        findings.add("sqlite_recovered", f"what is intact in {aside} is in a new pack")
    for problem in store.packs.reconcile():
        lost(problem)
