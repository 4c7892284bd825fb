"""The methods that the job process carries out."""

import asyncio
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from _fastcore.ids import new_id
from openclaw import clock
from openclaw.agent.run import Run
from openclaw.client.protocol import ADMIN, WRITE, Params
from openclaw.engine import commands
from openclaw.engine.run_requests import RunRequest, RunResult
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, Key, KeyParams, Name, method
from openclaw.gateway.methods.writing import end_incognito
from openclaw.maintenance import cleanup, jobs
from openclaw.maintenance.preview import PreviewCleanup


class CleanupParams(Params):
    agent: Name | None = None
    all_agents: bool = False
    enforce: bool = False
    active_key: Key | None = None
    fix_missing: bool = False
    fix_dm_scope: bool = False
    preview_id: Key | None = None


@method("sessions.cleanup", ADMIN)
async def clean_up(call: Call, params: CleanupParams) -> Any:
    gateway = call.gateway
    if params.agent and params.all_agents:
        raise InvalidInputError("agent and allAgents cannot be used together")
    await gateway.reload()
    if params.all_agents:
        writers = gateway.configured
    else:
        writers = [gateway.writer(gateway.config.agent(params.agent))]
    options = cleanup.Options(
        clock.now_ms(),
        params.enforce,
        params.fix_missing,
        params.fix_dm_scope,
        params.active_key,
        params.preview_id,
    )
    for writer in writers if params.preview_id and len(writers) > 1 else ():
        # This refuses before any store has changed.
        await gateway.job_process.perform(PreviewCleanup(writer.location, options))
    cleanups = [jobs.CleanupJob(writer.location, options) for writer in writers]
    summaries = [await gateway.job_process.perform(job) for job in cleanups]
    if any(summary["wouldMutate"] for summary in summaries):
        gateway.announce_change(None, "cleanup", {})
    return cleanup.as_document(summaries, summaries[0]["mode"], dry_run=False, stores=len(writers))


class DeleteParams(KeyParams):
    delete_transcript: bool = True  # The transcript goes into a pack either way.
    archived_only: bool = False
    expected_session_id: Name | None = None
    emit_lifecycle_hooks: bool = True


@method("sessions.delete", WRITE)
def delete(call: Call, params: DeleteParams) -> "asyncio.Future[Any]":
    if not params.archived_only:
        call.require(ADMIN)
    writer, key, _ = call.locate(params.key, params.agent_id)
    if writer.is_incognito:
        return end_incognito(writer, key)
    commands.refuse_if_main(call.gateway.rules.settings, key, "deleted")
    job = jobs.DeleteJob(writer.location, key, params.expected_session_id, params.archived_only)

    async def remove() -> dict[str, Any]:
        await writer.write(partial(job.prepare, stop_turn=True))
        packs = await call.gateway.delete(job)
        return {"ok": True, "key": key, "deleted": bool(packs), "archived": packs}

    return call.in_order(remove())


class CompactParams(KeyParams):
    max_lines: Annotated[int, Meta(ge=1, le=2**31)] | None = None


@method("sessions.compact", ADMIN)
def compact(call: Call, params: CompactParams) -> "asyncio.Future[Any]":
    gateway = call.gateway
    writer, key, agent = call.locate(params.key, params.agent_id)
    if writer.is_incognito and params.max_lines:
        raise InvalidInputError("maxLines keeps an archive, which an incognito session has not")
    request = RunRequest(run_id=new_id(), agent_id=agent, text="", kind="compact")
    summary = None if params.max_lines else request
    claimed = writer.write(lambda batch: commands.request_compaction(batch, key, summary))

    async def shorten() -> Any:
        await claimed
        if params.max_lines:
            job = jobs.TruncateJob(writer.location, key, params.max_lines)
            result = await gateway.job_process.perform(job)
        else:
            result = {"key": key} | await _summarised(gateway.runs.get(key, request.run_id))
        if result["compacted"] and (row := await writer.look_up(lambda s: s.get(key))):
            gateway.announce_change(key, "compact", gateway.rows.fields(row, agent), writer)
        return result

    return call.in_order(shorten()) if params.max_lines else asyncio.ensure_future(shorten())


async def _summarised(run: Run | None) -> dict[str, Any]:
    result = await asyncio.shield(run.ended) if run else RunResult(status="ok")
    if result.status == "ok" and not result.result:
        reason = "it is compacted already" if run else "no session with messages has this key"
        return {"ok": True, "compacted": False, "reason": reason}
    if result.status == "ok":
        return {"ok": True, "compacted": True, "result": result.result}
    return {"ok": False, "compacted": False, "reason": result.error or "it was aborted"}


@method("sessions.maintain", ADMIN)
async def maintain(call: Call, params: jobs.PublicJob) -> Any:
    """Run a job that the CLI on this machine has handed over."""
    gateway = call.gateway
    if isinstance(params, jobs.CleanupJob | jobs.PurgeJob):
        await gateway.reload()  # The preview was made under the config file as it is now.
    for location in params.locations():
        served = gateway.writer_at(location).location
        if not served.is_same_store(location):
            raise InvalidInputError(f"this gateway does not serve {location.index}")
    if isinstance(params, jobs.IndexJob):
        return await gateway.indexer.catch_up(gateway.writer_at(params.location))
    if isinstance(params, jobs.DeleteJob):
        return await gateway.delete(params)
    try:
        result = await gateway.job_process.perform(params)
    finally:
        await gateway.runs.end_orphaned()
    gateway.announce_change(None, str(params.__struct_config__.tag).lower(), {})
    return result
