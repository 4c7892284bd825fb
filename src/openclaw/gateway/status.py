"""The sessions part of `status`, for the command and for the method."""

from collections.abc import Iterable
from typing import Any

from _fastcore import flags
from openclaw.config.settings import Settings
from openclaw.sessions.entry import Row, kind_of, parse_entry
from openclaw.sessions.models import Models
from openclaw.sessions.summary import flag_words
from openclaw.store.contract import Store
from openclaw.store.types import Query

_RECENT = 10
_COUNTED = Query(without_flags=flags.GLOBAL | flags.UNKNOWN | flags.HIDDEN)


def agent_summary(
    agent_id: str, path: str, store: Store | None, models: Models, now: int
) -> dict[str, Any]:
    if store is None:
        return {"agentId": agent_id, "path": path, "count": 0, "recent": []}
    with store.snapshot():
        recent = [_recent(row, agent_id, models, now) for row in store.rows(_COUNTED, _RECENT)]
        count = store.count(_COUNTED)
    return {"agentId": agent_id, "path": store.path, "count": count, "recent": recent}


def overall_summary(
    agents: Iterable[dict[str, Any]], settings: Settings, models: Models
) -> dict[str, Any]:
    by_agent, default = list(agents), models.default(settings.default_agent)
    recent = [row for agent in by_agent for row in agent["recent"]]
    return {
        "paths": [agent["path"] for agent in by_agent],
        "count": sum(agent["count"] for agent in by_agent),
        "defaults": {"model": default[1], "contextTokens": models.window(default)},
        "recent": sorted(recent, key=lambda row: -row["updatedAt"])[:_RECENT],
        "byAgent": by_agent,
    }


def _recent(row: Row, agent_id: str, models: Models, now: int) -> dict[str, Any]:
    entry, configured = parse_entry(row.entry), models.default(agent_id)
    selected = models.selected(agent_id, entry)
    # The stored context window applies only if it was stored for the selected model.
    window = (entry.model == selected[1] and entry.context_tokens) or models.window(selected)
    total = entry.total_tokens
    return {
        "agentId": agent_id,
        "key": row.key,
        "kind": kind_of(row.flags),
        "sessionId": entry.session_id,
        "updatedAt": row.updated_at,
        "age": now - row.updated_at,
        "totalTokens": total,
        "totalTokensFresh": entry.has_fresh_total,
        "contextTokens": window,
        "remainingTokens": None if total is None else max(0, window - total),
        "percentUsed": None if total is None else int(min(999, total / window * 100 + 0.5)),
        "model": models.resolve(agent_id, entry)[1],
        "configuredModel": "/".join(configured),
        "selectedModel": "/".join(selected),
        "runtime": "ACP" if row.flags & flags.ACP else "OpenClaw Default",
        "flags": flag_words(entry),
    }
