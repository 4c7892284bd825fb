"""The long jobs on a store, as data.

The CLI performs a job itself, or sends it to the gateway that serves the store, whose job process
then runs the same code.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain, filterfalse
from typing import TYPE_CHECKING

from msgspec import Struct, field

from openclaw import clock, files, limits
from openclaw.config.loading import Config
from openclaw.config.paths import Location, Paths
from openclaw.engine import opening
from openclaw.engine.truncation import Truncated, truncate
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.maintenance import cleanup, destruction, removals, restoring, unfinished
from openclaw.maintenance.purge.target import Purged, PurgeTarget
from openclaw.sessions.authorship import Person
from openclaw.store.contract import Store
from openclaw.store.locating import is_blank, locate
from openclaw.store.matching import KeyPattern
from openclaw.store.opening import open_at
from openclaw.store.packs import reasons
from openclaw.store.search import indexing
from openclaw.store.types import PackRecord, WriteLease

if TYPE_CHECKING:  # Only a delete needs the commands, and a cleanup starts faster without them.
    from openclaw.engine.batch import WriteBatch

# For one store: each key as it was typed, with the keys that it may stand for.
NamedKeys = tuple[Location, dict[str, list[str]]]
_RECORDS_PER_REPORT = 64


class JobContext(Struct):
    config: Config
    warn: opening.Warn
    progress: cleanup.ProgressCallbacks = field(default_factory=cleanup.ProgressCallbacks)
    lease_for: Callable[[Location], WriteLease | None] = lambda _: None

    def open(self, location: Location) -> AbstractContextManager[Store]:
        return opening.for_writing(location, self.warn, self.lease_for(location))


class _StoreJob(Struct):
    location: Location

    def locations(self) -> list[Location]:
        return [self.location]


class CleanupJob(_StoreJob, tag="Cleanup"):
    options: cleanup.Options

    def perform(self, context: JobContext) -> cleanup.Summary:
        if is_blank(self.location):
            return cleanup.empty_summary(self.location, context.config, self.options)
        with context.open(self.location) as store:
            sweeps = not opening.warn_if_not_imported(self.location, context.warn)
            return cleanup.apply(
                store, context.config, self.options, context.progress, sweeps=sweeps
            )


class BackgroundCleanupJob(_StoreJob, tag=True):
    """The cleanup that a running gateway starts after writes."""

    active_keys: tuple[str, ...]
    is_thorough: bool  # adds the periodic work: expiry and the disk budget

    def perform(self, context: JobContext) -> cleanup.BackgroundResult:
        now = clock.now_ms()
        with context.open(self.location) as store:
            if self.is_thorough:
                store.queues.expire_receipts(now - limits.RECEIPT_DAYS * clock.DAY_MS)
                store.trajectories.expire(now - limits.TRACE_DAYS * clock.DAY_MS)
            return cleanup.apply_in_background(
                store, context.config, now, self.active_keys, self.is_thorough
            )


class IndexJob(_StoreJob, tag="Index"):
    """Updates the search index. It changes no pack, so it takes no maintenance lock."""

    def perform(self, context: JobContext) -> None:
        with open_at(self.location) as store:
            if lease := context.lease_for(self.location):
                store.yield_to_gateway(lease)
            indexing.catch_up(store)
            store.release_space(only_if_much=True)


class DeleteJob(_StoreJob, tag="Delete"):
    key: str
    expected_session_id: str | None = None
    archived_only: bool = False

    def prepare(self, batch: "WriteBatch", *, stop_turn: bool = False) -> bool:
        from openclaw.engine.commands import prepare_delete

        return prepare_delete(
            batch, self.key, self.expected_session_id, self.archived_only, stop_turn=stop_turn
        )

    def perform(self, context: JobContext) -> list[str]:
        """Return the path of the session's pack, or an empty list if there is no such session."""
        from openclaw.maintenance.editing import delete

        if is_blank(self.location):
            return []
        with context.open(self.location) as store, store.exclusive():
            ((packs, error),) = delete(store, context.config, {self.key: self.prepare})
        if error:
            raise error
        return list(packs)


class TruncateJob(_StoreJob, tag=True):
    key: str
    max_lines: int

    def perform(self, context: JobContext) -> Truncated:
        if is_blank(self.location):
            return Truncated(True, self.key, False, reason="no session has this key")
        with context.open(self.location) as store:
            return truncate(store, self.key, self.max_lines, clock.now_ms())


class _MultiStoreJob(Struct):
    named: list[NamedKeys]
    stores: list[Location]  # where a restore searches by `match`, or a purge erases in bulk

    def locations(self) -> list[Location]:
        return [*self.stores, *(location for location, _ in self.named)]


class RestoreJob(_MultiStoreJob, tag="Restore"):
    match: str
    last: bool
    cleanup_id: str | None = None
    # These choose among the records of a named key.
    session_id: str | None = None
    removed_at: int | None = None

    def perform(self, context: JobContext) -> restoring.Restored:
        result, pattern = restoring.Restored(), KeyPattern(self.match)
        for location, spellings in self.named:
            if is_blank(location):
                result.not_found += spellings
                continue
            with context.open(location) as store:
                named = self._named_records(store, spellings, result)
                restoring.restore(store, _counted(named, len(named), context.progress), result)
        stores = list(filterfalse(is_blank, self.stores))
        latest = _latest_cleanup(stores, context) if self.last else None
        if self.cleanup_id is not None:
            latest = _known_cleanup(stores, context, self.cleanup_id)
        if latest:
            result.cleanup_id = removals.cleanup_id(latest)
        for location in stores:
            with context.open(location) as store, unfinished.recording(store, "restore"):
                records = (
                    restoring.removed_at(store, latest) if latest else restoring.everything(store)
                )
                packs = store.pack_index.packs()
                at_most = sum(pack.live for pack in packs if pack.newest >= (latest or 0))
                records = _counted(records, at_most, context.progress)
                restoring.restore(store, (r for r in records if pattern.matches(r.key)), result)
        return result

    def _named_records(
        self, store: Store, spellings: dict[str, list[str]], result: restoring.Restored
    ) -> list[PackRecord]:
        index = store.pack_index
        records: dict[tuple[int, int], PackRecord] = {}
        for typed, keys in spellings.items():
            found = next(filter(None, map(index.of_key, [*keys, typed])), None)
            found = list(filter(self._is_chosen, found or index.of_session_ids([typed])))
            records |= {(record.pack, record.position): record for record in found}
            if not found:
                result.not_found.append(typed)
        return restoring.best_first(records.values())

    def _is_chosen(self, record: PackRecord) -> bool:
        is_same_time = self.removed_at in (None, record.removed_at)
        return is_same_time and self.session_id in (None, record.session_id)


class RecoverJob(_MultiStoreJob, tag="Recover"):
    backups: list[Location]  # the unpacked store of a backup, for each of `named`

    def perform(self, context: JobContext) -> object:
        from openclaw.maintenance.backup_sessions import Recovered, recover

        result = Recovered()
        for (location, spellings), backup in zip(self.named, self.backups, strict=True):
            if not files.is_within(backup.database, context.config.paths.scratch) or backup.url:
                raise InvalidInputError("use `openclaw backup restore --session` for this job")
            if not locate(backup).exists:
                result.not_found += spellings
                continue
            with context.open(location) as store, open_at(backup) as source:
                recover(source, store, spellings, result)
        return result


def _counted(
    records: Iterable[PackRecord], total: int, progress: cleanup.ProgressCallbacks
) -> Iterator[PackRecord]:
    progress.start(total)
    for number, record in enumerate(records, 1):
        yield record
        if number % _RECORDS_PER_REPORT == 0:
            progress.advance(_RECORDS_PER_REPORT)


def _latest_cleanup(stores: list[Location], context: JobContext) -> int:
    """The time of the operator's last cleanup in any store. It may not have changed them all."""
    # A cleanup that is dated in the future ran under a wrong clock, so it is tried last.
    for now in (clock.now_ms(), limits.TIME_MS_MAX):
        latest = 0
        for location in stores:
            with context.open(location) as store:
                latest = max(latest, removals.latest_cleanup(store, now))
        if latest:
            return latest
    raise NotFoundError(
        f"there is no cleanup of yours to undo: {removals.LIST_HINT}, with the id of each "
        "background cleanup for `restore --cleanup ID`"
    )


def _known_cleanup(stores: list[Location], context: JobContext, cleanup_id: str) -> int:
    at = removals.cleanup_time(cleanup_id)
    for location in stores:
        with context.open(location) as store:
            if store.pack_index.latest(reasons.BY_CLEANUP, at + 1) == at:
                return at
    raise NotFoundError(f"nothing of the cleanup {cleanup_id} is left: {removals.LIST_HINT}")


class PurgeJob(_MultiStoreJob, tag="Purge"):
    older_than_ms: int | None
    import_archive: bool
    dry_run: bool
    person: str | None = None
    match: str | None = None

    def perform(self, context: JobContext) -> Purged:
        from openclaw.maintenance.purge.purging import Purge  # A cleanup starts faster without it.

        purge = Purge(context.config, context.open, dry_run=self.dry_run)
        result, stores = purge.result, list(filterfalse(is_blank, self.stores))
        if self.person is not None:
            person = Person.find(context.config.settings, self.person)
            targets = purge.targets_of_person(stores, person)
        elif self.match is not None:
            targets = {each: _matching(context, each, KeyPattern(self.match)) for each in stores}
        else:
            targets = {location: _named(context, location, keys) for location, keys in self.named}
        stored = {location: each for location, each in targets.items() if not is_blank(location)}
        context.progress.start(2 * len(stored))
        has_worked = bool(stored) and purge.run(stored, context.progress.advance)
        if self.named:
            keys = (key for target in targets.values() for key in target.keys)
            result.not_found = sorted(set(keys).difference(result.purged))
        elif (typed := self.person or self.match) is None:
            for location in stores:
                self._erase_in_bulk(context, location, result)
        elif not (has_worked or result.unknown_authorship or result.not_imported):
            result.not_found = [typed]
        if has_worked:
            result.may_still_hold.append("backups, exports, and snapshots of the file system")
        return result

    def _erase_in_bulk(self, context: JobContext, location: Location, result: Purged) -> None:
        from openclaw.maintenance.purge import erasing

        with context.open(location) as store:
            context.progress.start(self.import_archive + (self.older_than_ms is not None))
            if self.import_archive:
                erasing.erase_import_archive(store, result, dry_run=self.dry_run)
                context.progress.advance(1)
            if self.older_than_ms is None:
                return
            before, size = clock.now_ms() - self.older_than_ms, store.packs.size_bytes()
            records = destruction.packed_before(store, before)
            result.packed_sessions += len(records)
            if not self.dry_run:
                erasing.forget(store, records, before)
                result.may_still_hold += erasing.finish(store)
                result.unfinished |= erasing.is_unfinished(store)
            result.freed_bytes += size - store.packs.size_bytes()


def _named(context: JobContext, location: Location, spellings: dict[str, list[str]]) -> PurgeTarget:
    options = spellings.values()
    if is_blank(location):
        return PurgeTarget({each[0] for each in options})
    with context.open(location) as store:
        known = store.known([key for each in options for key in each], [], packed=True)
    return PurgeTarget({next(filter(known.__contains__, each), each[0]) for each in options})


def _matching(context: JobContext, location: Location, pattern: KeyPattern) -> PurgeTarget:
    with context.open(location) as store:
        live = (key for _, keys in store.key_batches() for key in keys)
        packed = (r.key for r in store.pack_index.newest_first() if r.reason != reasons.FILE)
        return PurgeTarget(set(filter(pattern.matches, chain(live, packed))))


class ExportTrajectoryJob(_StoreJob, tag=True):
    key: str
    workspace: str
    name: str | None
    paths: Paths

    def perform(self, context: JobContext) -> object:
        from openclaw.maintenance.export.trajectory_export import export_trajectory

        with opening.one_session(self.location, [self.key], context.warn) as session:
            if session is None:
                raise NotFoundError(f"there is no session {self.key}")
            files.make_directory(self.workspace)
            return export_trajectory(session, self.workspace, self.name, self.paths)


# `sessions.maintain` takes these from the CLI and the library.
PublicJob = CleanupJob | RestoreJob | RecoverJob | PurgeJob | IndexJob | DeleteJob
Job = PublicJob | ExportTrajectoryJob | BackgroundCleanupJob | TruncateJob
