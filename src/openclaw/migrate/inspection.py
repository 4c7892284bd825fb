"""The modes of `doctor --session-sqlite` that write nothing: inspect, dry-run and validate."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from _fastcore import flags
from openclaw import files
from openclaw.config.paths import Location
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy.source import LegacySource
from openclaw.migrate.losses import lost_database
from openclaw.migrate.report import DbStats, LargeSession, StoreReport, reporting
from openclaw.migrate.source import ImportSource
from openclaw.migrate.sources import open_sources
from openclaw.store.contract import Store
from openclaw.store.intact import damaged_keys
from openclaw.store.locating import locate
from openclaw.store.opening import open_at
from openclaw.store.packs.damage import pack_problems
from openclaw.store.tombstones import Tombstones
from openclaw.store.transcript_merge import covers
from openclaw.store.types import Query, Session

_LARGEST = 5
_RECOVER = "run `openclaw doctor --session-sqlite recover`"


@contextmanager
def _open_both(
    origin: Location, target: Location, report: StoreReport, findings: Findings
) -> Iterator[tuple[list[ImportSource], Store | None]]:
    with ExitStack() as stack:
        _check_for_losses(target, findings)
        databases, store = locate(target), None
        report.store_path, report.sqlite_path = origin.index, databases.ours
        if databases.exists:
            store = stack.enter_context(open_at(target))
            report.sqlite_entries = store.count(Query())
        opened = open_sources(origin, locate(origin), findings, lambda _: None)
        sources = stack.enter_context(opened)
        report.is_target = bool(sources)
        yield sources, store


def _check_for_losses(location: Location, findings: Findings) -> None:
    # A missing directory is not locked, because locking would create it.
    with files.locked(location.directory) if os.path.isdir(location.directory) else nullcontext():
        if problem := lost_database(location):
            findings.add("sqlite_lost", f"{problem}: restore a backup, or {_RECOVER}")
        if locate(location).exists:
            with open_at(location) as store:
                for problem in pack_problems(store):
                    findings.add("pack_unreadable", f"{problem}: put a copy there, or {_RECOVER}")


def inspect(origin: Location, target: Location) -> StoreReport:
    with reporting(target) as (report, findings):
        with _open_both(origin, target, report, findings) as (sources, store):
            report.legacy_entries = sum(1 for source in sources for _ in source.entries())
            if store:
                report.is_target = True
                report.db_stats = _stats(store, _check(store, findings))
    return report


def _check(store: Store, findings: Findings) -> str:
    """Read the whole database, and return the verdict of its own integrity check."""
    if (verdict := store.check()) != "ok":
        findings.add("sqlite_corrupt", f"{store.path} is corrupt ({verdict}): {_RECOVER}")
        return verdict
    advice = "restore a backup" + (f", or {_RECOVER}" if store.location.is_in_files else "")
    for key in damaged_keys(store):
        findings.add("sqlite_corrupt", f"is damaged in {store.path}: {advice}", key)
    return verdict


def _stats(store: Store, verdict: str) -> DbStats:
    space = store.space()
    heaviest = store.usage(_LARGEST).largest if verdict == "ok" else []
    largest = [LargeSession(each.key, each.events, each.stored_bytes) for each in heaviest]
    return DbStats(space.database_bytes, space.wal_bytes, verdict, largest)


def dry_run(origin: Location, target: Location) -> StoreReport:
    return _read_all(origin, target, compare=False)


def validate(origin: Location, target: Location) -> StoreReport:
    return _read_all(origin, target, compare=True)


def _read_all(origin: Location, target: Location, *, compare: bool) -> StoreReport:
    with reporting(target) as (report, findings):
        with _open_both(origin, target, report, findings) as (sources, store):
            if store:
                _check(store, findings)
            tombstones = Tombstones(store) if store and compare else None
            for source in sources:
                for incoming in source.entries():
                    session = incoming.session
                    source.attach(session)
                    report.legacy_entries += 1
                    events = sum(each.events.count() for each in session.transcripts)
                    wanted = tombstones.screen(session) if tombstones else session
                    if not (compare and wanted) or _is_stored(wanted, store, findings):
                        report.validated_entries += 1
                        report.validated_transcript_events += events
                if isinstance(source, LegacySource):
                    report.unreferenced_jsonl_files = source.orphan_transcripts()
    return report


def _is_stored(session: Session, store: Store | None, findings: Findings) -> bool:
    key, session_id = session.key, session.current.session_id
    if store and session.flags & flags.INCOGNITO:
        key = next(iter(store.keys_using(session_id)), key)  # it was renamed
    stored = store and store.session(key)
    if (stored and covers(stored, session)) or (store and store.packs.holds(session)):
        return True
    if not stored:
        findings.add("sqlite_entry_missing", "is not in the database: import it", session.key)
    elif all(each.session_id != session_id for each in stored.transcripts):
        problem = f"has the id {session_id}, and in the database {stored.current.session_id}"
        findings.add("sqlite_entry_mismatch", problem, session.key)
    else:
        problem = "has events that the database lacks: import again"
        findings.add("sqlite_transcript_count_mismatch", problem, session.key)
    return False
