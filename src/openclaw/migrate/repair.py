"""The modes of `doctor --session-sqlite` that mend or undo: compact, restore and recover."""

import os
from functools import partial
from typing import get_args

from openclaw import clock, files
from openclaw.config.paths import Location
from openclaw.errors import CorruptStoreError
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy import import_archive
from openclaw.migrate.losses import lost_database
from openclaw.migrate.marks import forgotten_mark
from openclaw.migrate.report import StoreReport, reporting
from openclaw.store.contract import Store
from openclaw.store.intact import damaged_keys
from openclaw.store.locating import locate
from openclaw.store.merging import IncomingSession, SessionMerger
from openclaw.store.opening import locked, open_at
from openclaw.store.packs import damage
from openclaw.store.search import indexing
from openclaw.store.sqlite.recovery import Losses, Salvaged, salvaged
from openclaw.store.sqlite.store import create_store, move_database, open_store
from openclaw.store.tombstones import reconcile_packs
from openclaw.store.types import Query, SideTable


def compact(location: Location) -> StoreReport:
    with reporting(location) as (report, _):
        databases = locate(location)
        if databases.exists:
            report.is_target = True
            with locked(location), open_at(location) as store:
                before = store.space()
                indexing.forget_destroyed(store)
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
            needs_originals = findings.issues or lost_database(location)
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
            if store.check() != "ok" or any(damaged_keys(store)):
                return path
    except (CorruptStoreError, UnicodeDecodeError):
        return path
    return None


def _set_aside(path: str) -> str:
    aside = f"{path}.corrupt-{clock.file_stamp(clock.now_ms())}"
    move_database(path, aside)
    return aside


def _rebuild(location: Location, path: str, findings: Findings) -> None:
    with salvaged(path) as found:
        aside, losses = _set_aside(path), found.losses
        with create_store(path, location) as store:
            merger = SessionMerger(store)
            for session, is_whole in found.sessions():
                merger.add(IncomingSession(session))
                if not is_whole:
                    problem = "part of it could not be read"
                    findings.add("transcript_malformed", problem, session.key)
            merger.flush()
            _carry_over(found, store, lacks_sessions=bool(findings.issues) or losses.count != 0)
    _report_losses(losses, aside, findings)
    findings.add(
        "sqlite_recovered",
        f"the corrupt database is now {aside}. A new one has the {merger.entries} sessions that "
        "could be read from it, and all packs",
    )


def _carry_over(found: Salvaged, store: Store, *, lacks_sessions: bool) -> None:
    for name in get_args(SideTable):
        if name != "marks":
            store.set_side_table(name, found.side_table(name))
    if lacks_sessions:  # The other marks would keep an import from bringing those sessions back.
        store.add_marks(filter(found.has_mark, map(forgotten_mark, found.session_ids())))
    else:
        store.set_side_table("marks", found.side_table("marks"))
    for key, at in found.restored():
        store.note_restored(store.live_ids([key]), at)


def _report_losses(losses: Losses, aside: str, findings: Findings) -> None:
    if losses.count != 0:
        count = losses.count or "an unknown number of"
        findings.add("sqlite_lost", f"{count} sessions could not be read from {aside}")
    for key in losses.keys:
        findings.add("sqlite_lost", "could not be read", key)
    if not losses.has_newest:
        problem = "part of the journal could not be read: the last seconds' messages may be lost"
        findings.add("sqlite_lost", problem)
    for table, rows in losses.rows.items():
        if rows:
            findings.add("sqlite_lost", f"{rows} rows of the table {table} could not be read")
        else:
            problem = f"a page of the table {table} could not be read: any rows on it are lost"
            findings.add("sqlite_recovered", problem)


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
    for name in damage.damaged_packs(store):
        aside = damage.salvage(store, name, lost)
        findings.add("sqlite_recovered", f"what is intact in {aside} is in a new pack")
    for problem in reconcile_packs(store):
        lost(problem)
