"""`sessions cleanup`: a preview and a real run make the same plan."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import UNSET, Struct, UnsetType, field

from _fastcore.keys import normalize
from openclaw import clock, limits
from openclaw.config.paths import Location
from openclaw.config.retention import Mode, Retention
from openclaw.config.settings import Settings
from openclaw.engine import opening
from openclaw.engine.opening import Warn
from openclaw.maintenance import directory, expiry
from openclaw.maintenance.plan import KEEP, Plan, PlanRequest, make_plan
from openclaw.sessions.keys import stored_key
from openclaw.store.contract import Store
from openclaw.store.packing import move_to_pack
from openclaw.store.packs import reasons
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
    disk_budget: expiry.DiskBudget | None
    would_mutate: bool
    expired_archives: expiry.Expired = field(default_factory=expiry.Expired)
    warnings: list[str] = []
    applied: bool | UnsetType = UNSET
    applied_count: int | UnsetType = UNSET


@contextmanager
def preview(
    location: Location, settings: Settings, options: Options, warn: Warn
) -> Iterator[tuple[Summary, Plan, Store]]:
    """Plan a cleanup without writing. The store stays at the snapshot that was planned on."""
    with opening.for_reading(location, warn, probe_messages=options.fix_missing) as opened:
        with (store := opened.store).snapshot():
            sweeps = not opened.awaits_import
            run = _CleanupRun(store, settings, options, prunes=True, sweeps=sweeps)
            run.expire(dry_run=True)
            budget = run.budget() if opened.exists else None
            summary = run.summary(budget, dry_run=True)
            if budget and run.mode == "enforce":
                summary.would_mutate |= budget.would_destroy()
            yield summary, run.plan, store


def as_document(summaries: Sequence[object], mode: str, *, dry_run: bool, stores: int) -> object:
    """The JSON result. A single store's summary is not wrapped, even with --all-agents."""
    if stores == 1:
        return summaries[0]
    return {"allAgents": True, "mode": mode, "dryRun": dry_run, "stores": summaries}


def empty_summary(location: Location, settings: Settings, options: Options) -> Summary:
    """The summary of a real run on a store that does not exist. No store is created."""
    with preview(location, settings, options, lambda _: None) as (summary, _, _):
        summary.dry_run, summary.applied, summary.applied_count = False, True, 0
        return summary


class BackgroundResult(Struct):
    removed: int = 0
    warnings: list[str] = []


def apply_in_background(
    store: Store, settings: Settings, now: int, active_keys: tuple[str, ...], is_thorough: bool
) -> BackgroundResult:
    """A gateway's cleanup. It makes no repairs, packs no stray files, and caps only in batches."""
    retention = settings.session.maintenance.retention
    if retention.mode != "enforce":
        return BackgroundResult()
    request = PlanRequest(store.location.agent_id, now, active_keys, after_write=True)
    plan = make_plan(store, settings, request)
    ids = plan.removed_ids()
    store.size_cache_for(len(ids))
    stayed = move_to_pack(store, ids, plan.action, revision=plan.revision, now=now)
    if is_thorough and retention.archive_retention_ms:
        found = directory.scan(store)
        expiry.expire_archives(store, found, now - retention.archive_retention_ms, dry_run=False)
    if ids or is_thorough:
        store.packs.compact()
        store.release_space()
    budget = expiry.Budget(store, retention) if is_thorough and retention.max_disk_bytes else None
    if budget:
        budget.enforce()
    places = plan.places_used if plan.places_used >= retention.cap_trigger else 0
    warnings = _warnings(retention, places, budget.result if budget else None)
    return BackgroundResult(len(ids) - len(stayed), list(warnings))


def apply(
    store: Store, settings: Settings, options: Options, progress: ProgressCallbacks, *, sweeps: bool
) -> Summary:
    enforces = options.enforce or settings.session.maintenance.mode == "enforce"
    run = _CleanupRun(store, settings, options, prunes=enforces, sweeps=sweeps and enforces)
    run.move_to_pack(progress)
    if enforces:
        run.expire(dry_run=False)
        store.trajectories.expire(options.now - limits.TRACE_DAYS * clock.DAY_MS)
    store.search.shrink()
    store.packs.compact()
    store.release_space()
    budget = run.budget()
    if budget and enforces:
        budget.enforce()
    summary = run.summary(budget, dry_run=False)
    summary.applied, summary.applied_count = True, store.count(Query())
    return summary


class _CleanupRun:
    def __init__(
        self, store: Store, settings: Settings, options: Options, *, prunes: bool, sweeps: bool
    ) -> None:
        self._store, self._now, self._prunes = store, options.now, prunes
        self._retention = settings.session.maintenance.retention
        self.mode: Mode = "enforce" if options.enforce else self._retention.mode
        agent_id, key = store.location.agent_id, options.active_key
        active = (normalize(key), stored_key(settings, key, agent_id)) if key else ()
        request = PlanRequest(
            agent_id, options.now, active, options.fix_missing, options.fix_dm_scope, prunes
        )
        self.plan = make_plan(store, settings, request)
        self._counts = dict(self.plan.counts)
        self._expired = expiry.Expired()
        # A store that awaits its import is not swept: Node's files would all look unreferenced.
        self._found = directory.scan(store) if sweeps else []
        age = self._retention.prune_after_ms
        self._swept = directory.unreferenced(self._found, store, self.plan.keeps, options.now, age)

    def move_to_pack(self, progress: ProgressCallbacks) -> None:
        store, ids = self._store, self.plan.removed_ids()
        store.size_cache_for(self.plan.rows_before)
        progress.start(2 * len(ids))
        stayed = move_to_pack(
            store,
            ids,
            self.plan.action,
            revision=self.plan.revision,
            now=self._now,
            loose=(directory.as_packed(store.location, file, self._now) for file in self._swept),
            advance=progress.advance,
        )
        for row_id in stayed:
            self._counts[self.plan.action(row_id)] -= 1
            self._counts[KEEP] += 1
        self._swept = [f for f in self._swept if directory.remove_if_unchanged(store.location, f)]

    def expire(self, *, dry_run: bool) -> None:
        if period := self._retention.archive_retention_ms:
            store, before = self._store, self._now - period
            self._expired = expiry.expire_archives(store, self._found, before, dry_run=dry_run)

    def budget(self) -> expiry.Budget | None:
        retention = self._retention
        return expiry.Budget(self._store, retention) if retention.max_disk_bytes else None

    def summary(self, budget: expiry.Budget | None, *, dry_run: bool) -> Summary:
        counts, disk = self._counts, budget.result if budget else None
        sizes = [file.size for file in self._swept if file.size]
        places = self.plan.places_used if self._prunes else 0
        return Summary(
            agent_id=self._store.location.agent_id,
            store_path=self._store.path,
            mode=self.mode,
            dry_run=dry_run,
            before_count=self.plan.rows_before,
            after_count=counts[KEEP],
            missing=counts[reasons.MISSING],
            dm_scope_retired=counts[reasons.DM_SCOPE],
            model_run_pruned=counts[reasons.MODEL_RUN],
            pruned=counts[reasons.STALE],
            capped=counts[reasons.CAPPED],
            unreferenced_artifacts=Unreferenced(
                len(self._found), len(sizes), sum(sizes), self._retention.prune_after_ms
            ),
            expired_archives=self._expired,
            disk_budget=disk,
            would_mutate=bool(
                counts[KEEP] < self.plan.rows_before
                or self._swept
                or self._expired != expiry.Expired()
                or (disk and (disk.removed_files or disk.removed_entries))
            ),
            warnings=list(_warnings(self._retention, places, disk)),
        )


def _warnings(retention: Retention, places: int, disk: expiry.DiskBudget | None) -> Iterator[str]:
    cap = retention.max_entries
    if places > cap:
        yield (
            f"{places} protected sessions keep the store above maxEntries "
            f"({cap}) and leave no room for others: raise it, or archive or delete some"
        )
    if disk and disk.total_bytes_after > disk.max_bytes:
        yield (
            f"the store takes {disk.total_bytes_after} bytes, over the budget of "
            f"{disk.max_bytes}. `openclaw sessions usage` shows where they are; `openclaw "
            "sessions purge --older-than 90d` or session.maintenance.maxDiskBytes frees space"
        )
