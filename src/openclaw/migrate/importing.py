"""Imports Node's stores: read, store, read back, and only then move the sources."""

import os
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from _fastcore import flags
from openclaw import files, limits
from openclaw.config.paths import Location
from openclaw.errors import StoreError
from openclaw.migrate import reserved_keys
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy import file_names, import_archive
from openclaw.migrate.legacy.leftovers import copy_prompts
from openclaw.migrate.legacy.source import LegacySource
from openclaw.migrate.marks import MARK_BYTES, complete_mark, forgotten_mark, mark_of
from openclaw.migrate.node_database import NodeDatabase
from openclaw.migrate.report import StoreReport, reporting
from openclaw.migrate.source import Advance, ImportSource
from openclaw.migrate.sources import open_sources
from openclaw.migrate.staleness import database_states, seen_mark
from openclaw.migrate.verification import Verifier
from openclaw.sessions.entry import parse_entry
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.merging import IncomingSession, SessionMerger, relabelled
from openclaw.store.opening import create_at, locked, open_at
from openclaw.store.packs.format import Packed
from openclaw.store.tombstones import IMPORTED, Tombstones, reconcile_packs
from openclaw.store.transcript_merge import covers
from openclaw.store.types import Query, Session

# An import shrinks a store to about a third. The space check may be optimistic, because a disk
# that fills up later is safe too.
_SHRINKS_BY = 4
_LEAN_SESSION_BYTES = 2 * limits.KIB
# Marks ignore trajectories, so a live session whose trajectory was unreadable is imported again.
_INCOMPLETE = "trajectory_unreadable"


class ImportRun(Struct):
    run_id: str
    advance: Advance = lambda _: None
    announce: Callable[[Location, int], None] = lambda _location, _bytes: None
    before_moving: Callable[[], None] = lambda: None
    lists_files: bool = False  # name every moved file in the report


def import_store(origin: Location, target: Location, run: ImportRun) -> StoreReport:
    """If `origin` and `target` differ, the import is a copy and the origin stays untouched."""
    with reporting(target) as (report, findings), ExitStack() as stack:
        report.store_path = origin.index
        if os.path.isdir(target.directory):
            stack.enter_context(files.locked(target.directory))
        job = _Import(origin, target, run, report, findings)
        if origin == target:
            job.finish_interrupted()
        sources = stack.enter_context(open_sources(origin, locate(origin), findings, run.advance))
        if sources:
            if not os.path.isdir(target.directory):
                stack.enter_context(files.locked(target.directory))
            if not target.is_in_files:
                stack.enter_context(locked(target))
            job.import_sources(sources)
    return report


class _Import:
    def __init__(
        self,
        origin: Location,
        target: Location,
        run: ImportRun,
        report: StoreReport,
        findings: Findings,
    ) -> None:
        self._origin, self._target, self._run = origin, target, run
        self._report, self._findings = report, findings
        self._is_copy = origin != target
        self._began_ns = time.time_ns()
        # This is taken before anything is read, so that a later write counts as not imported.
        self._states = database_states(origin.database) if locate(origin).foreign else ()
        self._verifier = Verifier()
        self._marks = bytearray()

    def finish_interrupted(self) -> None:
        for run in import_archive.unfinished_runs(self._target):
            self._report.is_target = True
            self._move(run, None)

    def import_sources(self, sources: Sequence[ImportSource]) -> None:
        databases = locate(self._target)
        databases.refuse_if_left_behind()
        if databases.exists:
            with open_at(self._target) as store:
                sources = [each for each in sources if not self._is_imported(each, store)]
        if not sources:
            return
        self._report.is_target, self._report.sqlite_path = True, databases.ours
        size = sum(source.size_bytes() for source in sources)
        self._check_space(size)
        self._run.announce(self._target, size)
        nodes = [each for each in sources if isinstance(each, NodeDatabase)]
        with (open_at if databases.exists else create_at)(self._target) as store:
            store.size_cache_for(size // _LEAN_SESSION_BYTES)
            for node in nodes:
                store.add_marks(map(forgotten_mark, node.forgotten_ids()))
            self._store_sessions(sources, store)
        is_new_file = self._target.is_in_files and not databases.exists
        self._verifier.verify(self._target, self._findings, may_fork=is_new_file)
        with open_at(self._target) as store:
            for problem in reconcile_packs(store):
                self._findings.add("pack_unreadable", problem)
            store.packs.add(self._new_leftovers(sources, store))
            store.packs.compact()
            self._report.sqlite_entries = store.count(Query())
            if nodes and not self._findings.issues:
                self._marks += complete_mark(self._states)
            for issue in self._findings.issues:
                if issue.code == _INCOMPLETE:
                    self._marks += mark_of(_INCOMPLETE, issue.session_key)
            if not self._findings.blocked:
                marks = bytes(self._marks)
                hashed = (marks[at : at + MARK_BYTES] for at in range(0, len(marks), MARK_BYTES))
                store.add_marks(chain(hashed, [seen_mark(self._states), self._run.run_id.encode()]))
        for source in sources:
            if isinstance(source, LegacySource) and not self._findings.blocked:
                self._archive_files(source)

    def _is_imported(self, source: ImportSource, store: Store) -> bool:
        """A transcript file can change while its index does not, so only a database is marked."""
        marks = (complete_mark(self._states), seen_mark(self._states))
        return isinstance(source, NodeDatabase) and all(map(store.has_mark, marks))

    def _check_space(self, source_bytes: int) -> None:
        free, needed = shutil.disk_usage(self._target.directory).free, source_bytes // _SHRINKS_BY
        if free < needed and self._target.is_in_files:
            raise StoreError(
                f"the import needs about {needed >> 20} MiB in {self._target.directory}, where "
                f"{free >> 20} MiB are free: free some space, or import elsewhere with --from"
            )

    def _is_new(self, source: ImportSource, session: Session, store: Store) -> bool:
        """A source that stays in place is read again, and must not bring back deleted sessions."""
        if isinstance(source, LegacySource) and not self._is_copy:
            return True
        sizes = [(each.session_id, each.events.count()) for each in session.transcripts]
        updated_at = None if session.updated_at == source.now else session.updated_at
        mark = mark_of(session.key, updated_at, sizes)
        self._marks += mark
        if not store.has_mark(mark):
            return True
        return store.has_mark(mark_of(_INCOMPLETE, session.key)) and bool(store.get(session.key))

    def _store_sessions(self, sources: Sequence[ImportSource], store: Store) -> None:
        merger = SessionMerger(store, is_packed=store.packs.holds, on_stored=self._verifier.expect)
        reserved: list[IncomingSession] = []
        tombstones, holders = Tombstones(store), _label_holders(store)
        with store.bulk_load():
            for source in sources:
                for incoming in source.entries():
                    self._report.legacy_entries += 1
                    source.attach(incoming.session)
                    if not self._is_new(source, incoming.session, store):
                        continue
                    if not (session := self._without_purged(incoming.session, tombstones, store)):
                        continue
                    incoming.session = _with_free_label(session, holders) if holders else session
                    if incoming.session.flags & flags.INCOGNITO:
                        reserved.append(incoming)
                    else:
                        merger.add(incoming)
            merger.flush()
        reserved_keys.rename([each.session for each in reserved], store, self._findings)
        for incoming in reserved:
            merger.add(incoming)
        merger.flush()
        self._note_other_sides(merger, store)
        self._report.imported_entries = merger.entries
        self._report.imported_transcript_events = merger.events

    def _without_purged(
        self, session: Session, tombstones: Tombstones, store: Store
    ) -> Session | None:
        rest = tombstones.screen(session)
        if rest is not session:
            store.set_state(IMPORTED, b"true")
            note = "has what was purged here, which is left out: purge again to erase the original"
            self._findings.add("session_purged", note, session.key)
        return rest

    def _note_other_sides(self, merger: SessionMerger, store: Store) -> None:
        for key, generation in merger.set_aside:
            note = (
                "was continued both here and in Node. The more recent side is the conversation; "
                f"read the other with `openclaw sessions show {shlex.quote(key)} "
                f"--generation {generation}`"
            )
            self._findings.add("transcript_diverged", note, key)
        for key in filter(store.pack_index.of_key, merger.beside_packed):
            note = (
                "is live as Node has it, and what was removed here is in a pack: "
                f"`openclaw sessions restore {shlex.quote(key)}` adds that as an earlier generation"
            )
            self._findings.add("transcript_diverged", note, key)

    def _new_leftovers(self, sources: Sequence[ImportSource], store: Store) -> Iterator[Packed]:
        tombstones = Tombstones(store)
        for source in sources:
            for packed in source.leftovers():
                if not (session := self._without_purged(packed.session, tombstones, store)):
                    continue
                live = store.session(session.key)
                is_there = (live and covers(live, session)) or store.packs.holds(session)
                if self._is_new(source, session, store) and not is_there:
                    self._report.packed_transcripts += 1
                    yield replace(packed, session=session)

    def _archive_files(self, source: LegacySource) -> None:
        self._report.unreferenced_jsonl_files = source.orphan_transcripts()
        if self._is_copy:
            copy_prompts(self._origin, self._target)
            return
        self._run.before_moving()
        self._move(import_archive.begin(self._target, self._run.run_id, self._began_ns), source)

    def _move(self, run: str, source: LegacySource | None) -> None:
        report = self._report
        report.import_archive = run
        orphans = set(map(os.path.basename, report.unreferenced_jsonl_files))

        def moved(name: str) -> None:
            report.archived_files += 1
            if not file_names.is_session_file(name):
                report.archived_legacy_store_files.append(f"{run}/{name}")
            elif name in orphans:
                report.archived_unreferenced_jsonl_files.append(f"{run}/{name}")
            elif self._run.lists_files:
                report.archived_transcript_files.append(f"{run}/{name}")

        used = source.used_files if source else ()
        changed = import_archive.finish(self._target, run, moved, used)
        remaining = filter(os.path.lexists, report.unreferenced_jsonl_files)
        report.unreferenced_jsonl_files = list(remaining)
        if changed and source:
            self._findings.add(
                "store_changed",
                f"files in {self._target.directory} changed during the import, and stay there: "
                "stop the Node gateway and import again",
            )


def _label_holders(store: Store) -> dict[str, set[str]]:
    holders: dict[str, set[str]] = {}
    for row in store.rows(Query(with_flags=flags.LABELLED)):
        holders.setdefault(parse_entry(row.entry).label or "", set()).add(row.key)
    return holders


def _with_free_label(session: Session, holders: dict[str, set[str]]) -> Session:
    """Labels that repeat within Node's store are kept, but none is taken from a session here."""
    if session.flags & flags.CRON:  # Node gives all runs of a job one label.
        return session
    return relabelled(session, lambda label: session.key not in holders.get(label, {session.key}))
