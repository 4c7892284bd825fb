"""The state of each bridge, in the form that Node's clients read."""

import asyncio
from functools import partial
from typing import Any

from openclaw import clock
from openclaw.client.protocol import READ
from openclaw.config.bridges import BridgeSpec
from openclaw.engine.writer import reading_from, result_of
from openclaw.gateway import checks
from openclaw.gateway.methods.call import Call, LenientParams, method
from openclaw.gateway.outbox import backlogs
from openclaw.gateway.state import Gateway


class ChannelsParams(LenientParams):
    probe: bool = False


def _why_off(gateway: Gateway) -> str | None:
    if not checks.wanted_bridges(gateway.config):
        return "OPENCLAW_SKIP_CHANNELS is set"
    return gateway.standby.reason or (
        None if gateway.peers.is_leader else "another gateway runs it"
    )


def _account(gateway: Gateway, spec: BridgeSpec) -> dict[str, Any]:
    about = {"accountId": spec.account, "enabled": True, "configured": not spec.problem}
    process = gateway.bridges.processes.get((spec.channel, spec.account))
    if process is None:
        why = _why_off(gateway)
        state = "off" if why else "starting"
        return about | {"state": state, "running": False, "connected": False, "lastError": why}
    return about | {
        "state": process.state,
        "running": process.state != "failed",
        "connected": process.state == "connected",
        "name": process.bot or None,
        "lastError": process.error or None,
        "since": process.since,
        "restarts": process.restarts,
    }


def channel_accounts(gateway: Gateway) -> dict[str, list[dict[str, Any]]]:
    accounts: dict[str, list[dict[str, Any]]] = {}
    for spec in checks.configured_bridges(gateway.config):
        accounts.setdefault(spec.channel, []).append(_account(gateway, spec))
    return accounts


@method("channels.status", READ)
async def status(call: Call, params: ChannelsParams) -> dict[str, Any]:
    gateway = call.gateway
    probed = dict(gateway.bridges.processes) if params.probe else {}
    problems = dict(
        zip(probed, await asyncio.gather(*(each.probe() for each in probed.values())), strict=True)
    )
    accounts = channel_accounts(gateway)
    for channel, listed in accounts.items():
        for account in listed:
            if (problem := problems.get((channel, account["accountId"]))) is not None:
                account["probe"] = {"ok": not problem, "error": problem or None}
    return {
        "ts": clock.now_ms(),
        "channelOrder": list(accounts),
        "channelLabels": {name: name.title() for name in accounts},
        "channels": {name: listed[0] for name, listed in accounts.items()},
        "channelAccounts": accounts,
        "outbox": await result_of(reading_from(gateway.stores, partial(backlogs, gateway.stores))),
        "channelDefaultAccountId": {
            name: gateway.rules.admission.default_account(name) for name in accounts
        },
    }
