"""Health, status, and notices for a session's next turn."""

from asyncio import Future, sleep
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta

from _fastcore.keys import trim
from openclaw import __version__, clock, limits
from openclaw.agent import heartbeat
from openclaw.batching import batched
from openclaw.client.protocol import ADMIN, READ, WRITE
from openclaw.config.quantities import parse_duration
from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.engine.rules import Rules
from openclaw.engine.writer import READS_IN_A_ROW_MAX, StoreWriter, reading_from, result_of
from openclaw.errors import InvalidInputError, StoreError
from openclaw.gateway import status
from openclaw.gateway.methods.call import Call, Key, LenientParams, Name, method
from openclaw.gateway.methods.channels import channel_accounts
from openclaw.gateway.state import Gateway


def _agent_status(gateway: Gateway, agent_id: str) -> dict[str, Any]:
    writer, models = gateway.writer(agent_id), gateway.rules.models
    path = writer.location.shown
    try:
        return status.agent_summary(agent_id, path, writer.reader(), models, clock.now_ms())
    except StoreError as error:
        return status.agent_summary(agent_id, path, None, models, 0) | {"error": str(error)}


async def _statuses(gateway: Gateway, writers: Sequence[StoreWriter]) -> list[dict[str, Any]]:
    read = reading_from(writers, lambda: [_agent_status(gateway, w.agent_id) for w in writers])
    return await result_of(read)


@method("health", None)
async def health(call: Call, params: LenientParams) -> dict[str, Any]:
    gateway, rules = call.gateway, call.gateway.rules
    default = rules.settings.default_agent
    (found,), accounts = (
        await _statuses(gateway, [gateway.writer(default)]),
        channel_accounts(gateway),
    )
    recent = [{name: row[name] for name in ("key", "updatedAt", "age")} for row in found["recent"]]
    sessions = {"path": found["path"], "count": found["count"], "recent": recent}
    if READ not in call.scopes:  # Session keys identify people.
        sessions, accounts = sessions | {"path": "", "recent": []}, {}
    agents = [
        {"agentId": name, "isDefault": name == default, "heartbeat": _heartbeat_of(rules, name)}
        | ({"sessions": sessions} if name == default else {})
        for name in rules.settings.roster
    ]
    return {
        "ok": "error" not in found,
        "ts": clock.now_ms(),
        "defaultAgentId": default,
        "agents": agents,
        "sessions": sessions,
        "channelOrder": list(accounts),
        "channelLabels": {name: name.title() for name in accounts},
        "channels": {
            name: listed[0] | {"accounts": {each["accountId"]: each for each in listed}}
            for name, listed in accounts.items()
        },
        "pausedBecause": gateway.standby.reason if READ in call.scopes else None,
    }


def _heartbeat_of(rules: Rules, agent_id: str) -> dict[str, Any]:
    every = rules.heartbeat(agent_id).every
    every_ms = parse_duration(every, "m") if agent_id in rules.heartbeat_agents else 0
    return {"enabled": bool(every_ms), "every": str(every), "everyMs": every_ms or None}


@method("status", READ)
async def gateway_status(call: Call, params: LenientParams) -> dict[str, Any]:
    gateway, rules = call.gateway, call.gateway.rules
    agents: list[dict[str, Any]] = []
    for writers in batched(list(gateway.configured), READS_IN_A_ROW_MAX):
        agents += await _statuses(gateway, writers)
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
