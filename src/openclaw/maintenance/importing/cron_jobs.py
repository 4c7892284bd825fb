"""Turns one of Node's cron jobs into ours. A job that cannot run here comes in disabled."""

from contextlib import suppress
from typing import Any

from _fastcore.keys import split
from openclaw import clock, limits
from openclaw.config import ids
from openclaw.engine.rules import Rules
from openclaw.errors import InvalidInputError
from openclaw.sessions.cron.jobs import At, CronJob, CronState, Every
from openclaw.sessions.cron.node_form import is_no, job_from
from openclaw.sessions.keys import stored_key

_NODES_OWN_KEYS = ("memory-core:", "skill-collection-review:", "openclaw-backup-")


def imported_job(rules: Rules, written: dict[str, Any], now: int) -> CronJob:
    settings = rules.settings
    target = str(written.get("sessionTarget") or "").partition("session:")[2]
    named = (
        written.get("agentId") or split(target)[0] or split(str(written.get("sessionKey") or ""))[0]
    )
    agent = ids.agent_id(str(named)) if named else settings.default_agent
    basics = {
        "id": written["id"],
        "name": str(written.get("name") or "").strip()[: limits.LABEL_CHARS_MAX] or written["id"],
        "createdAtMs": clock.read_time(written.get("createdAtMs")) or now,
        "agentId": settings.agent_or_default(agent),
        "enabled": not is_no(written.get("enabled")),
        "state": {},
    }
    job, problem = _converted(written | basics, basics)
    if job.session_target.startswith("session:"):
        key = stored_key(settings, job.session_target.removeprefix("session:"), job.agent_id)
        job.session_target = f"session:{key}"
    if isinstance(job.schedule, Every):
        job.schedule.anchor_ms = job.schedule.anchor_ms or job.created_at_ms
    job.state = _last_run(written.get("state"))
    try:
        job.state.next_run_at_ms = job.schedule.first_after(now)
        job.refuse_unless_runnable(rules.models)
    except InvalidInputError as error:
        problem = problem or str(error)
    if agent not in settings.roster:
        problem = f"its agent, {agent}, is not configured"
    if job.enabled and isinstance(job.schedule, At) and job.state.next_run_at_ms is None:
        problem = problem or "its time has passed"
    if problem := _housekeeping(written) or problem:
        job.enabled, job.disabled_reason = False, problem
    return job


def is_heartbeat(written: dict[str, Any]) -> bool:
    return (
        isinstance(payload := written.get("payload"), dict) and payload.get("kind") == "heartbeat"
    )


def _housekeeping(written: dict[str, Any]) -> str:
    """Why a job that Node has added by itself must not run. Some look like any other turn."""
    if is_heartbeat(written):
        return "it is Node's heartbeat, which runs by itself here"
    is_declared = str(written.get("declarationKey")).startswith(_NODES_OWN_KEYS)
    is_managed = "[managed-by=" in str(written.get("description"))
    return "it is Node's own housekeeping" if is_declared or is_managed else ""


def _converted(written: dict[str, Any], basics: dict[str, Any]) -> tuple[CronJob, str]:
    """Keep as much as is understood, with the reason if that is not all."""
    try:
        return job_from(written), ""
    except InvalidInputError as error:
        problem = str(error)
    whole = {"kind": "unsupported", "original": written}
    for part in ("payload", "schedule"):
        unsupported = {"kind": "unsupported", "original": written.get(part)}
        with suppress(InvalidInputError):
            job = job_from(written | {part: unsupported})
            # For a kind that is unknown here, a later check has the better words.
            return job, "" if f"$.{part}.kind" in problem else problem
    with suppress(InvalidInputError):
        return job_from(basics | {"schedule": written.get("schedule"), "payload": whole}), problem
    return job_from(basics | {"schedule": {"kind": "unsupported"}, "payload": whole}), problem


def _last_run(state: Any) -> CronState:
    fields = state if isinstance(state, dict) else {}
    status = fields.get("lastRunStatus") or fields.get("lastStatus")
    at = clock.read_time(fields.get("lastRunAtMs"))
    # A run that seems to lie ahead would count as one that came too early, and be repeated.
    return CronState(
        None, at and min(at, clock.now_ms()), status if isinstance(status, str) else None
    )
