"""What `doctor --session-sqlite` reports about one store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from openclaw.config.paths import Location
from openclaw.errors import CorruptStoreError, StoreError
from openclaw.migrate.findings import Findings, Issue, SourceError


class LargeSession(Struct, rename="camel"):
    session_key: str
    events: int
    bytes: int


class DbStats(Struct, rename="camel"):
    db_size_bytes: int
    wal_size_bytes: int
    integrity_check: str
    largest_sessions: list[LargeSession]


class StoreReport(Struct, rename="camel"):
    agent_id: str
    store_path: str
    sqlite_path: str
    legacy_entries: int = 0
    sqlite_entries: int = 0
    imported_entries: int = 0
    imported_transcript_events: int = 0
    validated_entries: int = 0
    validated_transcript_events: int = 0
    packed_transcripts: int = 0  # orphans and old archives
    due_for_packs: int = 0  # sessions that the next cleanup would move into packs
    due_for_destruction: str | None = None  # what it would destroy, in words
    archived_files: int = 0
    restored_files: int = 0
    reclaimed_bytes: int = 0
    issues: list[Issue] = []
    notices: list[Issue] = []
    unreferenced_jsonl_files: list[str] = []
    archived_transcript_files: list[str] = []
    archived_unreferenced_jsonl_files: list[str] = []
    archived_legacy_store_files: list[str] = []
    import_archive: str | None = None
    db_stats: DbStats | None = None
    is_target: bool = False


@contextmanager
def reporting(location: Location) -> Iterator[tuple[StoreReport, Findings]]:
    """A failure ends the work on this store alone, and becomes one of its issues."""
    report = StoreReport(location.agent_id, location.index, location.shown)
    if os.path.exists(location.side_database):
        report.sqlite_path = location.side_database
    findings = Findings()
    try:
        yield report, findings
    except SourceError as error:
        findings.add(error.code, str(error))
    except CorruptStoreError as error:
        findings.add("sqlite_corrupt", str(error))
    except StoreError as error:
        findings.add("sqlite_read_failed", str(error))
    except OSError as error:
        path = error.filename or location.directory
        findings.add("store_unreadable", f"{path}: {error.strerror}")
    report.issues, report.notices = findings.issues, findings.notices
    report.is_target = report.is_target or bool(report.issues)
