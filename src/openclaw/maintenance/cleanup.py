"""`sessions cleanup`: a preview and a real run make the same plan."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import astuple, replace

from _fastcore.keys import normalize
from openclaw import clock, limits
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.config.retention import Mode, Retention
from openclaw.engine import opening
from openclaw.engine.opening import Warn
from openclaw.maintenance import directory, preview_ids, removals, unfinished
from openclaw.maintenance.destruction import (
    Destroyed,
    Destruction,
    DiskBudget,
    Expired,
    plan_cleanup,
)
from openclaw.maintenance.plan import ERASE, KEEP, Plan, PlanRequest
from openclaw.sessions.keys import stored_key
from openclaw.store.contract import Store
from openclaw.store.packing import move_to_pack
from openclaw.store.packs import reasons
from openclaw.store.packs.storage import is_pack_name
from openclaw.store.types import Query


class ProgressCallbacks(Struct, frozen=True):
    start: Callable[[int], None] = lambda _total: None
    advance: Callable[[int], None] = lambda _steps: None


class Options(Struct, frozen=True):
    now: int
    enforce: bool = False
    fix_missing: bool = False
    fix_dm_scope: bool = False
    active_key: str | None = None
    preview_id: str | None = None  # For several stores, their ids with commas between.


class Unreferenced(Struct, rename="camel"):
    scanned_files: int
    removed_files: int
    freed_bytes: int
    older_than_ms: int


class Summary(Struct, rename="camel"):
    agent_id: str
    store_path: str
    mode: Mode
    dry_run: bool
    before_count: int
    after_count: int
    missing: int
    dm_scope_retired: int
    model_run_pruned: int
    pruned: int
    capped: int
    unreferenced_artifacts: Unreferenced
    disk_budget: DiskBudget | None
    would_mutate: bool
    finished_runs: int = 0
    erased: int = 0
    expired_archives: Expired = field(default_factory=Expired)
    packed: int = 0  # These leave the store, and can be restored.
    destroyed: Destroyed = field(default_factory=Destroyed)
    preview_id: str | UnsetType = UNSET
    cleanup_id: str | UnsetType = UNSET
    warnings: list[str] = []
    applied: bool | UnsetType = UNSET
    applied_count: int | UnsetType = UNSET


class Previewed(Struct):
    summary: Summary
    plan: Plan
    destruction: Destruction
    store: Store


@contextmanager
def preview(
    location: Location, config: Config, options: Options, warn: Warn
) -> Iterator[Previewed]:
    """Plan a cleanup without writing. The store stays at the snapshot that was planned on."""
    with opening.for_reading(location, warn, probe_messages=options.fix_missing) as opened:
        with (store := opened.store).snapshot():
            sweeps = not opened.awaits_import
            run = _CleanupRun(store, config, options, prunes=True, sweeps=sweeps)
            summary = run.summary(dry_run=True)
            summary.preview_id = run.preview_id()
            if options.preview_id is not None:
                preview_ids.check(options.preview_id, summary.preview_id)
            summary.warnings += _unknowns(opened, config.settings.session.maintenance.retention)
            if not opened.exists:
                summary.disk_budget = None
            yield Previewed(summary, run.plan, run.destruction, store)


def _unknowns(opened: opening.OpenedStore, retention: Retention) -> Iterator[str]:
    """Why a real run may destroy more than a preview can count."""
    if not retention.destroys:
        return
    store = opened.store
    if opened.awaits_import:
        yield "Node's old archives count only after the import: preview again then"
    elif opened.exists and set(store.packs.storage.names()) != {
        p.name for p in store.pack_index.packs()
    }:
        yield "a pack that has come or gone is not counted: --preview holds a run to these counts"


def as_document(summaries: Sequence[object], mode: str, *, dry_run: bool, stores: int) -> object:
    """The JSON result. A single store's summary is not wrapped, even with --all-agents."""
    if stores == 1:
        return summaries[0]
    return {"allAgents": True, "mode": mode, "dryRun": dry_run, "stores": summaries}


def empty_summary(location: Location, config: Config, options: Options) -> Summary:
    """The summary of a real run on a store that does not exist. No store is created."""
    with preview(location, config, options, lambda _: None) as previewed:
        summary = previewed.summary
        summary.dry_run, summary.applied, summary.applied_count = False, True, 0
        summary.preview_id = UNSET
        return summary


class BackgroundResult(Struct):
    packed: int = 0
    destroyed: Destroyed = field(default_factory=Destroyed)
    warnings: list[str] = []


def apply_in_background(
    store: Store, config: Config, now: int, active_keys: tuple[str, ...], is_thorough: bool
) -> BackgroundResult:
    """A gateway's cleanup. It makes no repairs, packs no stray files, and caps only in batches."""
    settings = config.settings
    retention = settings.session.maintenance.retention
    if retention.mode != "enforce":
        return BackgroundResult()
    request = PlanRequest(store.location.agent_id, now, active_keys, after_write=True)
    found = directory.scan(store) if is_thorough else None
    plan, destruction = plan_cleanup(store, settings, request, found)
    ids = plan.removed_ids()
    stayed = move_to_pack(
        store,
        ids,
        lambda row: plan.action(row) + reasons.BACKGROUND,
        revision=plan.revision,
        now=now,
    )
    if ids or is_thorough:
        _destroy_and_release(store, config, destruction)
    places = plan.places_used if plan.places_used >= retention.cap_trigger else 0
    packed = max(0, len(ids) - len(stayed) - destruction.moved_and_destroyed)
    return BackgroundResult(packed, destruction.counts(), _warnings(retention, places, destruction))


def apply(
    store: Store, config: Config, options: Options, progress: ProgressCallbacks, *, sweeps: bool
) -> Summary:
    enforces = options.enforce or config.settings.session.maintenance.mode == "enforce"
    run = _CleanupRun(store, config, options, prunes=enforces, sweeps=sweeps and enforces)
    if options.preview_id is not None:
        preview_ids.check(options.preview_id, run.preview_id())
    with unfinished.recording(store, "cleanup", has_work=run.summary(dry_run=True).would_mutate):
        run.move_to_pack(progress)
        if enforces:
            store.trajectories.expire(options.now - limits.TRACE_DAYS * clock.DAY_MS)
        _destroy_and_release(store, config, run.destruction)
    summary = run.summary(dry_run=False)
    summary.applied, summary.applied_count = True, store.count(Query())
    if summary.packed or summary.unreferenced_artifacts.removed_files:
        summary.cleanup_id = removals.cleanup_id(options.now)
    return summary


def _destroy_and_release(store: Store, config: Config, destruction: Destruction) -> None:
    destruction.run(config)
    store.packs.compact()
    store.release_space()
    destruction.measure_again()


class _CleanupRun:
    def __init__(
        self, store: Store, config: Config, options: Options, *, prunes: bool, sweeps: bool
    ) -> None:
        settings = config.settings
        self._store, self._settings, self._options, self._prunes = store, settings, options, prunes
        self._retention = settings.session.maintenance.retention
        agent_id, key, now = store.location.agent_id, options.active_key, options.now
        active = (normalize(key), stored_key(settings, key, agent_id)) if key else ()
        request = PlanRequest(
            agent_id, now, active, options.fix_missing, options.fix_dm_scope, prunes
        )
        if options.fix_dm_scope:
            from openclaw.engine import owner  # Other cleanups start faster without it.

            request = replace(request, recorded_owner=owner.recorded_ids(config))
        found = directory.scan(store)
        # A store that awaits its import is not swept: Node's files would all look unreferenced.
        self._found = found if sweeps else []
        if prunes and not sweeps:  # Nor may a setting destroy those files.
            found = [file for file in found if is_pack_name(store.location, file.name)]
        self.plan, self.destruction = plan_cleanup(store, settings, request, found)
        self._counts = dict(self.plan.counts)
        age = self._retention.prune_after_ms
        self._swept = directory.unreferenced(self._found, store, self.plan.keeps, now, age)

    def preview_id(self) -> str:
        settings, options = self._settings, self._options
        routing = (settings.session, settings.bindings, settings.channels, settings.commands)
        asked = options.fix_missing, options.fix_dm_scope and routing, options.active_key
        decisive = self._store.location.agent_id, self._retention, settings.cron.period_ms, asked
        return preview_ids.make(decisive, astuple(self.destruction.counts()))

    def move_to_pack(self, progress: ProgressCallbacks) -> None:
        store, ids, now = self._store, self.plan.removed_ids(), self._options.now
        progress.start(2 * len(ids))
        stayed = move_to_pack(
            store,
            ids,
            self.plan.action,
            revision=self.plan.revision,
            now=now,
            loose=(directory.as_packed(store.location, file, now) for file in self._swept),
            advance=progress.advance,
        )
        for row_id in stayed:
            self._counts[self.plan.action(row_id)] -= 1
            self._counts[KEEP] += 1
        self._swept = [f for f in self._swept if directory.remove_if_unchanged(store.location, f)]

    def summary(self, *, dry_run: bool) -> Summary:
        counts, destruction = self._counts, self.destruction
        sizes = [file.size for file in self._swept if file.size]
        places = self.plan.places_used if self._prunes else 0
        moved = self.plan.rows_before - counts[KEEP] - counts[ERASE]
        destroyed = destruction.counts()
        return Summary(
            agent_id=self._store.location.agent_id,
            store_path=self._store.path,
            mode="enforce" if self._options.enforce else self._retention.mode,
            dry_run=dry_run,
            before_count=self.plan.rows_before,
            after_count=counts[KEEP],
            missing=counts[reasons.MISSING],
            dm_scope_retired=counts[reasons.DM_SCOPE],
            model_run_pruned=counts[reasons.MODEL_RUN],
            pruned=counts[reasons.STALE],
            capped=counts[reasons.CAPPED],
            finished_runs=counts[reasons.FINISHED],
            erased=counts[ERASE],
            unreferenced_artifacts=Unreferenced(
                len(self._found), len(sizes), sum(sizes), self._retention.prune_after_ms
            ),
            expired_archives=destruction.expired,
            disk_budget=destruction.budget,
            packed=max(0, moved - destruction.moved_and_destroyed),
            destroyed=destroyed,
            would_mutate=bool(moved or self._swept or destroyed),
            warnings=_warnings(self._retention, places, destruction),
        )


def _warnings(retention: Retention, places: int, destruction: Destruction) -> list[str]:
    cap, disk = retention.max_entries, destruction.budget
    warnings = [f"a copy of what was erased may remain in {each}" for each in destruction.remains]
    if places > cap:
        warnings.append(
            f"{places} protected sessions keep the store above maxEntries "
            f"({cap}) and leave no room for others: raise it, or archive or delete some"
        )
    if disk and disk.total_bytes_after > disk.max_bytes:
        warnings.append(
            f"the store takes {disk.total_bytes_after} bytes, over the budget of "
            f"{disk.max_bytes}. `openclaw sessions usage` shows where they are; `openclaw "
            "sessions purge` frees space, and so does a maxDiskBytes that is set"
        )
    return warnings + destruction.warnings
