"""The modes of `doctor --session-sqlite` that mend or undo: compact, restore and recover."""

from openclaw import clock, files
from openclaw.batching import batched
from openclaw.config.paths import Location
from openclaw.errors import CorruptStoreError
from openclaw.migrate import import_archive
from openclaw.migrate.findings import Findings
from openclaw.migrate.report import Report, reporting
from openclaw.store.locating import locate
from openclaw.store.merging import Arrival, Intake
from openclaw.store.shelf import Shelf
from openclaw.store.sqlite.recovery import readable_sessions
from openclaw.store.sqlite.store import create_store, move_database, open_store
from openclaw.store.types import Query


def compact(location: Location) -> Report:
    with reporting(location) as (report, _):
        databases = locate(location)
        if databases.exists:
            report.is_target = True
            with files.locked(location.directory), open_store(databases.ours) as store:
                before = store.space()
                store.compact()
                after = store.space()
                report.sqlite_entries = store.count(Query())
            freed = before.database_bytes + before.wal_bytes - after.database_bytes
            report.reclaimed_bytes = max(0, freed - after.wal_bytes)
    return report


def roll_back(location: Location) -> Report:
    """Put the legacy files back, and leave the usual database name to Node."""
    with reporting(location) as (report, findings):
        databases = locate(location)
        if databases.exists or import_archive.runs(location):
            report.is_target = True
            with files.locked(location.directory):
                if databases.exists:
                    with open_store(databases.ours) as store:
                        store.release_space()
                        report.sqlite_entries = store.count(Query())
                    move_database(databases.ours, location.side_database)
                    report.sqlite_path = location.side_database
                for run in import_archive.runs(location):
                    report.restored_files += import_archive.move_back(location, run, findings)
    return report


def recover(location: Location) -> Report:
    """Undo the moves of an interrupted import, and replace a corrupt database."""
    with reporting(location) as (report, findings):
        corrupt = _corrupt_database(location)
        if corrupt or import_archive.unfinished_runs(location):
            report.is_target = True
            with files.locked(location.directory):
                runs = import_archive.unfinished_runs(location)
                if corrupt:
                    _rebuild(location, corrupt, report, findings)
                    runs = import_archive.runs(location)
                for run in runs:
                    report.restored_files += import_archive.move_back(location, run, findings)
    return report


def _corrupt_database(location: Location) -> str | None:
    path = location.side_database if files.size_of(location.side_database) else location.database
    try:
        if not locate(location).exists:
            return None
        with open_store(path) as store:
            if store.check() != "ok":
                return path
            for ids in batched(store.columns().ids):
                for session in store.sessions(ids):
                    session.entry.whole()
                    for transcript in session.transcripts:
                        sum(map(len, transcript.events.blocks()))
    except CorruptStoreError:
        return path
    return None


def _rebuild(location: Location, path: str, report: Report, findings: Findings) -> None:
    aside = f"{path}.corrupt-{clock.file_stamp(clock.now_ms())}"
    move_database(path, aside)
    with create_store(path) as store:
        intake = Intake(store)
        for session, is_whole in readable_sessions(aside):
            intake.add(Arrival(session))
            if not is_whole:
                findings.add("transcript_malformed", "part of it could not be read", session.key)
        intake.flush()
    with open_store(path) as store, Shelf(store, location) as shelf:
        for problem in shelf.reconcile():
            findings.add("pack_unreadable", problem)
        report.sqlite_entries = store.count(Query())
    findings.add(
        "sqlite_recovered",
        f"the corrupt database is now {aside}. A new one has the {intake.entries} sessions that "
        "could be read from it, and all packs; `openclaw doctor --fix` adds what Node's files hold",
    )
