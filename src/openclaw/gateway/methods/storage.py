"""The methods that show where the bytes are, what a cleanup does, and what can be restored."""

from heapq import merge
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta

from openclaw import clock, limits
from openclaw.client.protocol import ADMIN, READ, Params
from openclaw.config.settings import Settings
from openclaw.engine.writer import StoreWriter, read_each, result_of
from openclaw.errors import InvalidInputError
from openclaw.gateway.jobs.process_main import Steps
from openclaw.gateway.listing import Text
from openclaw.gateway.methods.call import Call, Key, Name, Time, method
from openclaw.gateway.methods.maintenance import maintain
from openclaw.gateway.methods.reading import stores_of
from openclaw.gateway.removed import removed_rows
from openclaw.gateway.titles import TextFilter
from openclaw.maintenance import cleanup, jobs, removals, usage
from openclaw.maintenance.preview import PreviewCleanup
from openclaw.maintenance.unfinished import unfinished_job
from openclaw.store.contract import Store
from openclaw.store.matching import KeyPattern
from openclaw.store.packs import reasons

_MEASURE_SECONDS_MAX = 300


class StoreParams(Params):
    agent_id: Name | None = None


def _writer(call: Call, params: StoreParams) -> StoreWriter:
    return call.gateway.writer(params.agent_id or call.gateway.rules.settings.default_agent)


def _policy(settings: Settings) -> dict[str, Any]:
    retention = settings.session.maintenance.retention
    return {
        "mode": retention.mode,
        "pruneAfterMs": retention.prune_after_ms,
        "maxEntries": retention.max_entries,
        "rules": [{"match": r.pattern, "pruneAfterMs": r.prune_after_ms} for r in retention.rules],
        "cronRunsMs": settings.cron.period_ms,
        "destroys": retention.destroys,
        "eraseAfterMs": retention.erase_after_ms,
        "archiveRetentionMs": retention.archive_retention_ms,
        "maxDiskBytes": retention.max_disk_bytes if retention.budget_is_set else None,
    }


@method("sessions.storage", READ)
def storage(call: Call, params: StoreParams) -> Any:
    writer, now = _writer(call, params), clock.now_ms()
    policy = _policy(call.gateway.rules.settings)

    def measure(store: Store) -> dict[str, Any]:
        latest = removals.describe_latest(store, reasons.BY_OPERATORS_CLEANUP, now)
        # A job that runs now has the same record as one that was cut short.
        was_idle, unfinished = not _running_job(call), unfinished_job(store)
        return {
            "retention": policy,
            "usage": usage.measure(store),
            "byAge": usage.by_age(store, now),
            "lastCleanupAt": latest and latest["at"],
            "lastCleanup": latest,
            "unfinished": unfinished if was_idle and not _running_job(call) else None,
            "isShared": not store.location.is_in_files,
        }

    if not writer.has_store():
        return {"retention": policy, "usage": None, "byAge": [], "lastCleanupAt": None}
    return writer.read_in_thread(measure, _MEASURE_SECONDS_MAX)


class StoresParams(StoreParams):
    configured_agents_only: bool = False


def _writers(call: Call, params: StoresParams) -> list[StoreWriter]:
    return stores_of(call, params.agent_id, configured_only=params.configured_agents_only)


@method("sessions.cleanup.background", READ)
async def background_cleanups(call: Call, params: StoresParams) -> dict[str, Any]:
    def latest(_: StoreWriter, store: Store) -> dict[str, Any] | None:
        return removals.describe_latest(store, reasons.BY_BACKGROUND_CLEANUP, clock.now_ms())

    return {
        "cleanups": list(filter(None, await result_of(read_each(_writers(call, params), latest))))
    }


class CleanupPreviewParams(StoreParams):
    fix_missing: bool = False
    fix_dm_scope: bool = False


@method("sessions.cleanup.preview", ADMIN)
async def preview(call: Call, params: CleanupPreviewParams) -> Any:
    """Show what a cleanup would do with `enforce`."""
    await call.gateway.reload()
    options = cleanup.Options(clock.now_ms(), True, params.fix_missing, params.fix_dm_scope)
    job = PreviewCleanup(_writer(call, params).location, options)
    return await call.gateway.job_process.perform(job)


def _running_job(call: Call) -> dict[str, Any]:
    job = call.gateway.job_process.job
    if not isinstance(
        job, jobs.CleanupJob | jobs.BackgroundCleanupJob | jobs.RestoreJob | jobs.PurgeJob
    ):
        return {}
    name = {jobs.RestoreJob: "restore", jobs.PurgeJob: "purge"}.get(type(job), "cleanup")
    return {"job": name, "agentIds": [each.agent_id for each in job.locations()]}


@method("sessions.cleanup.progress", READ)
def progress(call: Call, params: Params) -> dict[str, Any]:
    job, steps = _running_job(call), call.gateway.job_process.steps or Steps()
    return (
        {"running": True, **job, "done": steps.done, "total": steps.total or 1}
        if job
        else {"running": False}
    )


class RemovedParams(StoresParams):
    match: Key = "*"
    search: Text = ""
    limit: Annotated[int, Meta(ge=1, le=limits.LIST_ROWS_MAX)] = 100
    offset: Annotated[int, Meta(ge=0, le=100_000)] = 0


@method("sessions.removed", READ)
async def list_removed(call: Call, params: RemovedParams) -> dict[str, Any]:
    pattern, stop = KeyPattern(params.match), params.offset + params.limit
    settings, wanted = call.gateway.rules.settings, TextFilter(params.search)

    def newest(_: StoreWriter, store: Store) -> list[dict[str, Any]]:
        with store.snapshot(), store.packs:
            return list(islice(removed_rows(settings, store, pattern, wanted), stop + 1))

    parts = await result_of(read_each(_writers(call, params), newest))
    found = list(islice(merge(*parts, key=lambda each: -each["removedAt"]), stop + 1))
    sessions, has_more = found[params.offset : stop], len(found) > stop
    return {"sessions": sessions, "hasMore": has_more, "nextOffset": stop if has_more else None}


class RestoreParams(StoreParams):
    key: Key | None = None
    session_id: Name | None = None
    removed_at: Time | None = None
    last: bool = False
    cleanup_id: Name | None = None


@method("sessions.restore", ADMIN)
async def restore(call: Call, params: RestoreParams) -> Any:
    if bool(params.key) + params.last + bool(params.cleanup_id) != 1:
        raise InvalidInputError("give a key, a cleanupId, or last: true for the latest cleanup")
    if params.key is None:
        location = _writer(call, params).location
        return await maintain(
            call, jobs.RestoreJob([], [location], "*", params.last, params.cleanup_id)
        )
    writer, key, _ = call.locate(params.key, params.agent_id)
    if writer.is_incognito:
        raise InvalidInputError("nothing is kept of an incognito session")
    named = [(writer.location, {params.key: [key]})]
    job = jobs.RestoreJob(named, [], "*", False, None, params.session_id, params.removed_at)
    return await maintain(call, job)
