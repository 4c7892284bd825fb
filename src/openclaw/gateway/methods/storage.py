"""The methods that show where the bytes are, what a cleanup does, and what can be restored."""

from heapq import merge
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta

from openclaw import clock, limits
from openclaw.client.protocol import ADMIN, READ, Params
from openclaw.engine.writer import StoreWriter, read_each, result_of
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, Key, Name, method
from openclaw.gateway.methods.maintenance import maintain
from openclaw.gateway.methods.reading import stores_of
from openclaw.maintenance import cleanup, jobs, removals, usage
from openclaw.maintenance.preview import PreviewCleanup
from openclaw.store.contract import Store
from openclaw.store.matching import KeyPattern

_MEASURE_SECONDS_MAX = 300


class StoreParams(Params):
    agent_id: Name | None = None


def _writer(call: Call, params: StoreParams) -> StoreWriter:
    return call.gateway.writer(params.agent_id or call.gateway.rules.settings.default_agent)


@method("sessions.storage", READ)
def storage(call: Call, params: StoreParams) -> Any:
    writer = _writer(call, params)
    retention = call.gateway.rules.settings.session.maintenance.retention
    policy = {
        "mode": retention.mode,
        "pruneAfterMs": retention.prune_after_ms,
        "maxEntries": retention.max_entries,
        "destroys": retention.destroys,
    }

    def measure(store: Store) -> dict[str, Any]:
        return {
            "retention": policy,
            "usage": usage.measure(store),
            "byAge": usage.by_age(store, clock.now_ms()),
            "lastCleanupAt": removals.latest_cleanup(store, clock.now_ms()) or None,
        }

    if writer.reader() is None:
        return {"retention": policy, "usage": None, "byAge": [], "lastCleanupAt": None}
    return writer.read_in_thread(measure, _MEASURE_SECONDS_MAX)


class CleanupPreviewParams(StoreParams):
    fix_missing: bool = False
    fix_dm_scope: bool = False


@method("sessions.cleanup.preview", ADMIN)
async def preview(call: Call, params: CleanupPreviewParams) -> Any:
    """Show what a cleanup would do with `enforce`."""
    call.gateway.reload()
    options = cleanup.Options(clock.now_ms(), True, params.fix_missing, params.fix_dm_scope)
    job = PreviewCleanup(_writer(call, params).location, options)
    return await call.gateway.job_process.perform(job)


@method("sessions.cleanup.progress", READ)
def progress(call: Call, params: Params) -> dict[str, Any]:
    if steps := call.gateway.job_process.steps:
        return {"running": True, "done": steps.done, "total": steps.total}
    return {"running": False}


class RemovedParams(StoreParams):
    match: Key = "*"
    limit: Annotated[int, Meta(ge=1, le=limits.LIST_ROWS_MAX)] = 100
    offset: Annotated[int, Meta(ge=0, le=100_000)] = 0
    configured_agents_only: bool = False


@method("sessions.removed", READ)
async def list_removed(call: Call, params: RemovedParams) -> dict[str, Any]:
    pattern, stop = KeyPattern(params.match), params.offset + params.limit
    stores = stores_of(call, params.agent_id, configured_only=params.configured_agents_only)

    def newest(writer: StoreWriter, store: Store) -> list[dict[str, Any]]:
        return removals.newest(writer.agent_id, pattern, stop + 1, store)

    parts = await result_of(read_each([writer for writer, _ in stores], newest))
    found = list(islice(merge(*parts, key=lambda each: -each["removedAt"]), stop + 1))
    sessions, has_more = found[params.offset : stop], len(found) > stop
    return {"sessions": sessions, "hasMore": has_more, "nextOffset": stop if has_more else None}


class RestoreParams(StoreParams):
    key: Key | None = None
    session_id: Name | None = None
    removed_at: Annotated[int, Meta(ge=0, le=limits.TIME_MS_MAX)] | None = None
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
