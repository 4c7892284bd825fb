"""The methods of cron jobs."""

import asyncio
from typing import Annotated, Any, Literal
from zlib import crc32

from msgspec import UNSET, Meta, Raw

from _fastcore.ids import new_id
from openclaw import clock, limits
from openclaw.client.protocol import ADMIN, READ
from openclaw.config import ids
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, LenientParams, Name, method
from openclaw.sessions.cron.jobs import CronJob, Every
from openclaw.sessions.cron.node_form import job_from, patched


def _scheduled(call: Call, job: CronJob, now: int) -> CronJob:
    """Check a job that is new or changed, and give it its agent and its next time."""
    target = job.session_target.partition(":")[2]
    writer, key, agent = call.locate(target or "main", job.agent_id)
    if writer.is_incognito:
        raise InvalidInputError("a cron job is stored, so it cannot be for an incognito session")
    job.agent_id = call.gateway.config.agent(agent)
    if target:
        job.session_target = f"session:{key}"
    if isinstance(job.schedule, Every):
        job.schedule.anchor_ms = job.schedule.anchor_ms or now
    job.state.next_run_at_ms = job.schedule.first_after(now)
    if job.enabled:
        job.refuse_unless_runnable(call.gateway.rules.models)
        job.disabled_reason = UNSET
    return job


def _refuse_if_over(job: CronJob) -> None:
    if job.state.next_run_at_ms is None:
        raise InvalidInputError("this schedule has no time in the future")


@method("cron.add", ADMIN)
async def add(call: Call, params: dict[str, Any]) -> CronJob:
    now = clock.now_ms()
    job = _scheduled(
        call, job_from(params | {"id": new_id(), "createdAtMs": now, "state": {}}), now
    )
    _refuse_if_over(job)
    await call.gateway.cron.add(job)
    return job


class CronListParams(LenientParams):
    query: str = ""
    include_disabled: bool = True
    agent_id: Name | None = None
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1)] | None = None


@method("cron.list", READ)
def list_jobs(call: Call, params: CronListParams) -> dict[str, Any]:
    query, agent = params.query.lower(), params.agent_id and ids.agent_id(params.agent_id)
    jobs = [
        job
        for job in call.gateway.cron.jobs.values()
        if query in f"{job.id} {job.name}".lower() and agent in (None, job.agent_id)
        if job.enabled or params.include_disabled
    ]
    limit = params.limit or max(1, len(jobs))
    stop = params.offset + limit
    return {
        "jobs": jobs[params.offset : stop],
        "total": len(jobs),
        "offset": params.offset,
        "limit": limit,
        "hasMore": stop < len(jobs),
        "nextOffset": stop if stop < len(jobs) else None,
        # Node's CLI starts again if this changes between two pages.
        "snapshotRevision": f"{crc32(' '.join(job.id for job in jobs).encode()):08x}",
    }


@method("cron.status", READ)
def status(call: Call, params: LenientParams) -> dict[str, Any]:
    cron = call.gateway.cron
    times = (job.state.next_run_at_ms for job in cron.jobs.values() if job.enabled)
    return {
        "enabled": cron.is_enabled,
        "jobs": len(cron.jobs),
        "nextWakeAtMs": min(filter(None, times), default=None),
        "pausedBecause": call.gateway.standby.reason,
    }


class CronJobParams(LenientParams):
    id: str = ""
    job_id: str = ""  # Node takes either name.

    def __post_init__(self) -> None:
        self.id = self.id or self.job_id
        if not self.id:
            raise ValueError("id is missing")


@method("cron.get", READ)
def get(call: Call, params: CronJobParams) -> CronJob:
    return call.gateway.cron.get(params.id)


class CronUpdateParams(CronJobParams, kw_only=True):
    patch: dict[str, Any]


@method("cron.update", ADMIN)
async def update(call: Call, params: CronUpdateParams) -> CronJob:
    def change(stored: CronJob) -> CronJob:
        job = _scheduled(call, patched(stored, params.patch), clock.now_ms())
        if job.agent_id != stored.agent_id:
            raise InvalidInputError("a job cannot move to another agent: add it anew there")
        if job.schedule == stored.schedule and stored.enabled:
            job.state = stored.state  # An edit neither skips nor repeats a run that is due.
        elif job.enabled:
            _refuse_if_over(job)
        return job

    return await call.gateway.cron.update(call.gateway.cron.get(params.id), change)


class CronRunParams(CronJobParams):
    mode: Literal["force", "due"] = "force"


@method("cron.run", ADMIN)
async def run(call: Call, params: CronRunParams) -> dict[str, Any]:
    cron = call.gateway.cron
    job = cron.get(params.id)
    if params.mode == "due" and not cron.is_due(job):
        return {"ok": True, "ran": False, "reason": "not-due"}
    if job.id in cron.running or not (run_id := await asyncio.shield(cron.start(job))):
        return {"ok": True, "ran": False, "reason": "already-running"}
    return {"ok": True, "enqueued": True, "runId": run_id}


class CronRunsParams(CronJobParams):
    limit: Annotated[int, Meta(ge=1, le=limits.CRON_RUNS_MAX)] = 50


@method("cron.runs", READ)
async def runs(call: Call, params: CronRunsParams) -> dict[str, Any]:
    job = call.gateway.cron.get(params.id)
    read = call.gateway.writer(job.agent_id or "").look_up(
        lambda s: s.cron.runs(job.id, params.limit)
    )
    total, entries = await read or (0, [])
    return {"entries": list(map(Raw, entries)), "total": total}


@method("cron.remove", ADMIN)
async def remove(call: Call, params: CronJobParams) -> dict[str, Any]:
    await call.gateway.cron.remove(call.gateway.cron.get(params.id))
    return {"ok": True, "removed": True}
