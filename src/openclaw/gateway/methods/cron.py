"""The methods of cron jobs."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw

from _fastcore.ids import new_id
from openclaw import clock, limits
from openclaw.agent.cron.jobs import AgentTurn, CronJob, CronState, Every
from openclaw.client.protocol import ADMIN, READ
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, LenientParams, Name, method


@method("cron.add", ADMIN)
async def add(call: Call, params: CronJob) -> CronJob:
    job, now = params, clock.now_ms()
    target = job.session_target.partition(":")[2]
    writer, key, agent = call.locate(target or "main", job.agent_id)
    if writer.is_incognito:
        raise InvalidInputError("a cron job is stored, so it cannot be for an incognito session")
    job.id, job.created_at_ms, job.agent_id = new_id(), now, call.gateway.config.agent(agent)
    if target:
        job.session_target = f"session:{key}"
    if isinstance(job.payload, AgentTurn) and job.payload.model:
        call.gateway.rules.models.choose(job.payload.model)
    if isinstance(job.schedule, Every):
        job.schedule.anchor_ms = job.schedule.anchor_ms or now
    job.state = CronState(job.schedule.first_after(now))
    if job.state.next_run_at_ms is None:
        raise InvalidInputError("this schedule has no time in the future")
    await call.gateway.cron.add(job)
    return job


class CronListParams(LenientParams):
    query: str = ""


@method("cron.list", READ)
def list_jobs(call: Call, params: CronListParams) -> dict[str, Any]:
    query, all_jobs = params.query.lower(), call.gateway.cron.jobs.values()
    jobs = [job for job in all_jobs if query in f"{job.id} {job.name}".lower()]
    return {"jobs": jobs, "total": len(jobs)}


class CronJobParams(LenientParams):
    id: Name


class CronRunParams(CronJobParams):
    mode: Literal["force", "due"] = "force"


@method("cron.run", ADMIN)
def run(call: Call, params: CronRunParams) -> dict[str, Any]:
    cron = call.gateway.cron
    job = cron.get(params.id)
    if job.id in cron.running:
        return {"ok": True, "ran": False, "reason": "already-running"}
    if params.mode == "due" and not cron.is_due(job):
        return {"ok": True, "ran": False, "reason": "not-due"}
    return {"ok": True, "enqueued": True, "runId": cron.start(job)}


class CronRunsParams(CronJobParams):
    limit: Annotated[int, Meta(ge=1, le=limits.CRON_RUNS_MAX)] = 50


@method("cron.runs", READ)
def runs(call: Call, params: CronRunsParams) -> dict[str, Any]:
    job = call.gateway.cron.get(params.id)
    store = call.gateway.writer(job.agent_id or "").reader()
    total, entries = store.cron.runs(job.id, params.limit) if store else (0, [])
    return {"entries": list(map(Raw, entries)), "total": total}


@method("cron.remove", ADMIN)
async def remove(call: Call, params: CronJobParams) -> dict[str, Any]:
    await call.gateway.cron.remove(call.gateway.cron.get(params.id))
    return {"ok": True, "removed": True}
