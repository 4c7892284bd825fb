"""Health, status, and notices for a session's next turn."""

from asyncio import Future, sleep
from typing import Annotated, Any, Literal

from msgspec import Meta

from _fastcore.keys import trim
from openclaw import __version__, clock, limits
from openclaw.agent import heartbeat
from openclaw.batching import batched
from openclaw.client.protocol import ADMIN, READ, WRITE
from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.engine.writer import READS_IN_A_ROW_MAX
from openclaw.errors import InvalidInputError, StoreError
from openclaw.gateway import status
from openclaw.gateway.methods.call import Call, Key, LenientParams, Name, method
from openclaw.gateway.state import Gateway


def _agent_status(gateway: Gateway, agent_id: str) -> dict[str, Any]:
    writer, models = gateway.writer(agent_id), gateway.rules.models
    path = writer.location.shown
    try:
        return status.agent_summary(agent_id, path, writer.reader(), models, clock.now_ms())
    except StoreError as error:
        return status.agent_summary(agent_id, path, None, models, 0) | {"error": str(error)}


@method("health", None)
def health(call: Call, params: LenientParams) -> dict[str, Any]:
    settings = call.gateway.rules.settings
    default = settings.default_agent
    found = _agent_status(call.gateway, default)
    recent = [{name: row[name] for name in ("key", "updatedAt", "age")} for row in found["recent"]]
    sessions = {"path": found["path"], "count": found["count"], "recent": recent}
    if READ not in call.scopes:  # Session keys identify people.
        sessions |= {"path": "", "recent": []}
    return {
        "ok": "error" not in found,
        "ts": clock.now_ms(),
        "defaultAgentId": default,
        "agents": [{"agentId": name, "isDefault": name == default} for name in settings.roster],
        "sessions": sessions,
    }


@method("status", READ)
async def gateway_status(call: Call, params: LenientParams) -> dict[str, Any]:
    gateway, rules = call.gateway, call.gateway.rules
    agents: list[dict[str, Any]] = []
    for writers in batched(list(gateway.configured), READS_IN_A_ROW_MAX):
        agents += [_agent_status(gateway, writer.agent_id) for writer in writers]
        await sleep(0)
    sessions = status.overall_summary(agents, rules.settings, rules.models)
    return {"runtimeVersion": __version__, "sessions": sessions}


class NoticeParams(LenientParams):
    text: Annotated[str, Meta(max_length=limits.NOTICE_CHARS_MAX)]
    session_key: Key = "main"
    agent_id: Name | None = None


class WakeParams(NoticeParams, kw_only=True):
    mode: Literal["now", "next-heartbeat"]


@method("wake", WRITE)
def wake(call: Call, params: WakeParams) -> "Future[Any]":
    return _queue(call, params, is_urgent=params.mode == "now")


@method("system-event", ADMIN)
def system_event(call: Call, params: NoticeParams) -> "Future[Any]":
    return _queue(call, params, is_urgent=False)


def _queue(call: Call, params: NoticeParams, *, is_urgent: bool) -> "Future[Any]":
    if not trim(params.text):
        raise InvalidInputError("text cannot be blank")
    writer, key, agent = call.locate(params.session_key, params.agent_id)

    def job(batch: WriteBatch) -> dict[str, Any]:
        commands.queue_notice(batch, key, trim(params.text), agent)
        if is_urgent and not writer.is_incognito:
            heartbeat.submit_heartbeat(batch, key, agent)
        return {"ok": True}

    return writer.write(job)
