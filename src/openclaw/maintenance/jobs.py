"""The long jobs on a store, as data.

The CLI performs one itself, or hands it to the gateway that serves the store, whose helper process
then calls the same code.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import filterfalse

from msgspec import Struct, field

from _fastcore import flags
from openclaw import clock, files, limits
from openclaw.config.paths import Location, Paths
from openclaw.config.settings import Settings
from openclaw.engine import opening
from openclaw.errors import BusyError, InvalidInputError, NotFoundError
from openclaw.maintenance import cleanup, editing, purging, restoring
from openclaw.maintenance.export.trajectory_export import Exported, export_trajectory
from openclaw.maintenance.truncation import Truncated, truncate
from openclaw.store.matching import KeyPattern
from openclaw.store.opening import open_at
from openclaw.store.packs.pack_store import PackStore
from openclaw.store.search import indexing
from openclaw.store.types import Pace, PackRecord

# For one store: each key as it was typed, with the keys that it may stand for.
NamedKeys = tuple[Location, dict[str, list[str]]]
_RECORDS_A_REPORT = 64


class JobContext(Struct):
    settings: Settings
    warn: opening.Warn
    progress: cleanup.ProgressCallbacks = field(default_factory=cleanup.ProgressCallbacks)
    pace: Callable[[Location], Pace | None] = lambda _: None

    @contextmanager
    def open(self, location: Location) -> Iterator[PackStore]:
        with opening.for_writing(location, self.warn, self.pace(location)) as shelf:
            yield shelf


class CleanupJob(Struct, tag="Cleanup"):
    location: Location
    options: cleanup.Options

    def locations(self) -> list[Location]:
        return [self.location]

    def perform(self, context: JobContext) -> cleanup.Summary:
        if opening.is_blank(self.location):
            return cleanup.empty_summary(self.location, context.settings, self.options)
        with context.open(self.location) as shelf:
            sweeps = not opening.warn_if_not_imported(self.location, context.warn)
            return cleanup.apply(
                shelf, context.settings, self.options, context.progress, sweeps=sweeps
            )


class BackgroundCleanupJob(Struct, tag=True):
    """What a running gateway does after writes."""

    location: Location
    active_keys: tuple[str, ...]
    is_thorough: bool  # with the jobs that are due only now and then

    def perform(self, context: JobContext) -> cleanup.BackgroundResult:
        now = clock.now_ms()
        with context.open(self.location) as shelf:
            if self.is_thorough:
                shelf.store.queues.expire_receipts(now - limits.RECEIPT_DAYS * clock.DAY_MS)
                shelf.store.trajectories.expire(now - limits.TRACE_DAYS * clock.DAY_MS)
            return cleanup.apply_in_background(
                shelf, context.settings, now, self.active_keys, self.is_thorough
            )


class IndexJob(Struct, tag="Index"):
    """It touches no pack, and so takes no maintenance lock."""

    location: Location

    def locations(self) -> list[Location]:
        return [self.location]

    def perform(self, context: JobContext) -> None:
        with open_at(self.location) as store:
            store.pace = context.pace(self.location) or store.pace
            indexing.catch_up(store)
            indexing.forget_removed(store)
            store.release_space(only_if_much=True)


class DeleteJob(Struct, tag="Delete"):
    location: Location
    key: str
    expected_session_id: str | None
    archived_only: bool

    def perform(self, context: JobContext) -> editing.EditResult:
        if opening.is_blank(self.location):
            return editing.not_found(self.key)
        with context.open(self.location) as shelf, _undisturbed(shelf):
            if session := shelf.find(self.key):
                editing.check_expected(session.current.session_id, self.expected_session_id)
                if session.flags & flags.RUNNING:
                    raise BusyError(f"{self.key} has just begun another turn")
                if self.archived_only and not session.flags & flags.ARCHIVED:
                    raise InvalidInputError(f"{self.key} is not archived, and archivedOnly is set")
            keys, now = [self.key], clock.now_ms()
            return editing.edit(shelf, context.settings, "delete", keys, now, dry_run=False)[0]


@contextmanager
def _undisturbed(shelf: PackStore) -> Iterator[None]:
    """No gateway's write comes between a check and a removal."""
    store = shelf.store
    if shelf.location.url:
        with store.transaction():
            store.update([])  # all that they have written is now before the store's revision
            yield
    else:
        with store.pace.write_lease() if store.pace else nullcontext():
            yield


class TruncateJob(Struct, tag=True):
    location: Location
    key: str
    max_lines: int

    def perform(self, context: JobContext) -> Truncated:
        if opening.is_blank(self.location):
            return Truncated(True, self.key, False, reason="no session has this key")
        with context.open(self.location) as shelf:
            return truncate(shelf, self.key, self.max_lines, clock.now_ms())


class RestoreJob(Struct, tag="Restore"):
    named: list[NamedKeys]
    stores: list[Location]  # to search by `match`
    match: str
    last: bool

    def locations(self) -> list[Location]:
        return [*self.stores, *(location for location, _ in self.named)]

    def perform(self, context: JobContext) -> restoring.Restored:
        result, pattern = restoring.Restored(), KeyPattern(self.match)
        for location, spellings in self.named:
            if opening.is_blank(location):
                result.not_found += spellings
                continue
            with context.open(location) as shelf:
                named = _named_records(shelf, spellings, result)
                restoring.restore(shelf, _counted(named, len(named), context.progress), result)
        stores = list(filterfalse(opening.is_blank, self.stores))
        latest = _latest_cleanup(stores, context) if self.last else None
        for location in stores:
            with context.open(location) as shelf:
                records = (
                    restoring.removed_at(shelf, latest) if latest else restoring.everything(shelf)
                )
                packs = shelf.store.pack_index.packs()
                at_most = sum(pack.live for pack in packs if pack.newest >= (latest or 0))
                records = _counted(records, at_most, context.progress)
                restoring.restore(shelf, (r for r in records if pattern.matches(r.key)), result)
        return result


def _counted(
    records: Iterable[PackRecord], total: int, progress: cleanup.ProgressCallbacks
) -> Iterator[PackRecord]:
    progress.start(total)
    for number, record in enumerate(records, 1):
        yield record
        if number % _RECORDS_A_REPORT == 0:
            progress.advance(_RECORDS_A_REPORT)


def _named_records(
    shelf: PackStore, spellings: dict[str, list[str]], result: restoring.Restored
) -> list[PackRecord]:
    index = shelf.store.pack_index
    records: dict[tuple[int, int], PackRecord] = {}
    for typed, keys in spellings.items():
        found = next(filter(None, map(index.of_key, [*keys, typed])), None)
        found = found or index.of_session_ids([typed])
        records |= {(record.pack, record.position): record for record in found}
        result.not_found += [typed] * (not found)
    return restoring.best_first(records.values())


def _latest_cleanup(stores: list[Location], context: JobContext) -> int:
    """One cleanup may have spanned the stores, and left some of them alone."""
    latest = 0
    for location in stores:
        with context.open(location) as shelf:
            latest = max(latest, restoring.latest_cleanup(shelf) or 0)
    if not latest:
        raise NotFoundError("there is no cleanup to undo")
    return latest


class PurgeJob(Struct, tag="Purge"):
    named: list[NamedKeys]
    stores: list[Location]  # whose packs or import archive to erase
    older_than_ms: int | None
    import_archive: bool
    dry_run: bool

    def locations(self) -> list[Location]:
        return [*self.stores, *(location for location, _ in self.named)]

    def perform(self, context: JobContext) -> purging.Purged:
        result, dry_run = purging.Purged(), self.dry_run
        progress = context.progress
        for location, spellings in self.named:
            if opening.is_blank(location):
                result.not_found += spellings
                continue
            with context.open(location) as shelf:
                options = spellings.values()
                known = shelf.store.known(
                    [key for each in options for key in each], [], packed=True
                )
                keys = [next(filter(known.__contains__, each), each[0]) for each in options]
                progress.start(purging.KEY_STEPS)
                distinct = list(dict.fromkeys(keys))
                purging.purge_keys(shelf, distinct, result, progress.advance, dry_run=dry_run)
        for location in filterfalse(opening.is_blank, self.stores):
            with context.open(location) as shelf:
                progress.start(self.import_archive + (self.older_than_ms is not None))
                if self.import_archive:
                    purging.purge_import_archive(shelf, result, dry_run=dry_run)
                    progress.advance(1)
                if self.older_than_ms is not None:
                    before = clock.now_ms() - self.older_than_ms
                    purging.purge_packs(shelf, before, result, dry_run=dry_run)
        if result.purged:
            result.may_still_hold.append("backups, exports, and snapshots of the file system")
        return result


class ExportTrajectoryJob(Struct, tag=True):
    location: Location
    key: str
    workspace: str
    name: str | None
    paths: Paths

    def perform(self, context: JobContext) -> Exported:
        with opening.one_session(self.location, [self.key], context.warn) as session:
            if session is None:
                raise NotFoundError(f"there is no session {self.key}")
            files.make_directory(self.workspace)
            return export_trajectory(session, self.workspace, self.name, self.paths)


Job = (
    ExportTrajectoryJob
    | CleanupJob
    | BackgroundCleanupJob
    | IndexJob
    | DeleteJob
    | TruncateJob
    | RestoreJob
    | PurgeJob
)
