import json
from zoneinfo import ZoneInfo

import msgspec
import pytest
from msgspec.structs import astuple

from _fastcore import flags, prune
from _fastcore.keys import classify, normalize, split
from openclaw.config import ids
from openclaw.config.checking import check
from openclaw.config.loading import standard_location
from openclaw.config.quantities import parse_duration, parse_size
from openclaw.config.upgrades import upgrade
from openclaw.config.variables import Variables
from openclaw.errors import ConfigError
from openclaw.maintenance.plan import KEEP, PlanRequest, make_plan
from openclaw.sessions import freshness, keys
from openclaw.sessions.entry import kind_of, parse_entry, row_flags
from openclaw.sessions.routing import MessageSource, Router
from openclaw.sessions.send_policy import may_send
from openclaw.store.packs import reasons
from openclaw.store.sqlite.store import scratch_store
from openclaw.store.types import Query
from tests import writing
from tests.conformance import shared
from tests.support import encode

shared.require()


def settings_of(config):
    return check(config, Variables({}))[0]


def or_none(function, *arguments):
    try:
        return function(*arguments)
    except (ValueError, ConfigError):
        return None


def describe(given):
    key = normalize(given["key"])
    bits, (agent, rest), (base, thread) = classify(key), split(key), keys.split_thread(key)
    names = {"cron": flags.CRON, "cronRun": flags.CRON_RUN, "subagent": flags.SUBAGENT}
    names |= {"acp": flags.ACP, "incognito": flags.INCOGNITO}
    other = "malformed_agent" if key.startswith("agent:") else "legacy_or_alias"
    return {
        "normalized": key,
        "shape": "agent" if agent else other if key else "missing",
        "agentId": agent,
        "rest": rest if agent else None,
        "is": [name for name, bit in names.items() if bits & bit],
        "subagentDepth": keys.subagent_depth(key),
        "threadBase": base or None,
        "threadId": thread or None,
        "chatType": keys.chat_type(key),
        "kind": kind_of(bits),
    }


def maintenance(given):
    found = settings_of(
        {"session": {"maintenance": given["maintenance"]}}
    ).session.maintenance.retention
    return {
        "mode": found.mode,
        "pruneAfterMs": found.prune_after_ms,
        "maxEntries": found.max_entries,
        "resetArchiveRetentionMs": found.archive_retention_ms,
        "maxDiskBytes": found.max_disk_bytes,
        "highWaterBytes": found.high_water_bytes,
        "capTrigger": found.cap_trigger,
    }


def pruned(given):
    settings = settings_of({"session": given["session"]})
    after_write = given["op"] == "write"
    request = PlanRequest(
        "main",
        given["now"],
        (normalize(given["activeKey"]),) if "activeKey" in given else (),
        fix_dm_scope=given.get("fixDmScope", False),
        prunes=not after_write or settings.session.maintenance.mode == "enforce",
        after_write=after_write,
    )
    with scratch_store("", standard_location("/none", "main")) as store:
        for number, (key, fields) in enumerate(given["entries"].items()):
            writing.put(store, key, encode({"sessionId": f"s{number}", **fields}))
        plan = make_plan(store, settings, request)
        actions = {row.key: plan.action(row.id) for row in store.rows(Query())}
    phases = {"dmScope": reasons.DM_SCOPE, "modelRun": reasons.MODEL_RUN}
    phases |= {"stale": reasons.STALE, "capped": reasons.CAPPED}
    found = {name: sorted(k for k in actions if actions[k] == why) for name, why in phases.items()}
    return found | {"kept": plan.counts[KEEP]}


def upgraded(given):
    config = {"session": given["session"]}
    after = upgrade(config)[0]
    is_valid = [or_none(settings_of, each) is not None for each in (config, after)]
    return {"valid": is_valid[0], "migrated": after["session"], "validAfter": is_valid[1]}


def routed(given):
    source = msgspec.convert(given["message"], MessageSource)
    return msgspec.to_builtins(Router(settings_of(given["config"])).route(source))


def sent(given):
    policy = settings_of(given["config"]).session.send_policy
    facts = map(given.get, ("key", "override", "channel", "chatType"))
    return "allow" if may_send(policy, *facts) else "deny"


def fresh(given):
    session, entry = (
        settings_of({"session": given["session"]}).session,
        parse_entry(encode(given["entry"])),
    )
    kind = freshness.reset_type(
        given["key"], is_group=given.get("isGroup"), is_thread=given.get("isThread")
    )
    policy = freshness.policy_for(session, kind, given.get("channel", ""))
    verdict = freshness.check_freshness(
        policy, entry, entry.updated_at, given["now"], ZoneInfo(given["tz"])
    )
    names = [
        "type",
        "mode",
        "atHour",
        "idleMinutes",
        "configured",
        "fresh",
        "reason",
        "dailyResetAt",
        "idleExpiresAt",
    ]
    return dict(zip(names, (kind, *astuple(policy), *astuple(verdict)), strict=True))


ADAPTERS = {
    "route": routed,
    "send": sent,
    "fresh": fresh,
    "boundary": lambda given: freshness.daily_boundary(
        given["now"], given["atHour"], ZoneInfo(given["tz"])
    ),
    "agentId": lambda given: ids.agent_id(given["value"]),
    "accountId": lambda given: ids.account_id(given["value"]),
    "describe": describe,
    "protected": lambda given: prune.is_protected(classify(given["key"])),
    "kind": lambda given: kind_of(row_flags(given["key"], parse_entry(encode(given["entry"])))),
    "thread": lambda given: keys.thread_key(given["base"], given["threadId"]),
    "storeKey": lambda given: keys.stored_key(
        settings_of(given["config"]), given["key"], given.get("agentId")
    ),
    "duration": lambda given: or_none(parse_duration, given["text"], given["defaultUnit"]),
    "bytes": lambda given: or_none(parse_size, given["text"]),
    "maintenance": lambda given: or_none(maintenance, given),
    "cleanup": pruned,
    "write": pruned,
    "config": upgraded,
}
VECTORS = [
    json.loads(line)
    for path in sorted((shared.SHARED / "conformance/vectors").glob("*.jsonl"))
    for line in path.read_bytes().splitlines()
]


@pytest.mark.parametrize("op", ADAPTERS)
def test_vectors(op):
    vectors = [vector for vector in VECTORS if vector["in"]["op"] == op]
    answers = [(vector, ADAPTERS[op](vector["in"])) for vector in vectors]
    assert vectors
    assert [(vector, found) for vector, found in answers if found != vector["out"]][:3] == []
