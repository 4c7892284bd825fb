"""A session as lists show it."""

from operator import attrgetter
from typing import Any

from _fastcore import flags
from _fastcore.keys import split
from openclaw.config import ids
from openclaw.sessions.entry import Entry, Row, kind_of, parse_entry
from openclaw.sessions.models import Models

_COPIED = (
    "label",
    "status",
    "sessionStartedAt",
    "lastInteractionAt",
    "inputTokens",
    "outputTokens",
    "providerOverride",
    "modelOverride",
    "systemSent",
    "abortedLastRun",
    "thinkingLevel",
    "verboseLevel",
    "traceLevel",
    "reasoningLevel",
    "elevatedLevel",
    "responseUsage",
    "groupActivation",
    "spawnedBy",
    "spawnedWorkspaceDir",
    "spawnedCwd",
    "parentSessionKey",
    "forkedFromParent",
    "spawnDepth",
    "subagentRole",
    "subagentControlScope",
)
_ATTRIBUTES = dict(zip(Entry.__struct_encode_fields__, Entry.__struct_fields__, strict=True))
_copied_values = attrgetter(*(_ATTRIBUTES[name] for name in _COPIED))


def agent_of(key: str, store_agent: str) -> str:
    named = split(key)[0]
    return store_agent if named in (None, store_agent) else ids.agent_id(named)


def summarize(stored: Row, agent_id: str, models: Models, now: int) -> dict[str, Any]:
    """A row of `sessions --json`."""
    entry, bits = parse_entry(stored.entry), stored.flags
    model = models.resolve(agent_id, entry)
    row = {
        "key": stored.key,
        "agentId": agent_id,
        "sessionId": entry.session_id,
        "updatedAt": stored.updated_at,
        "ageMs": now - stored.updated_at,
        "kind": kind_of(bits),
        "totalTokens": entry.total_tokens,
        "totalTokensFresh": entry.has_fresh_total,
        "modelProvider": model[0],
        "model": model[1],
        "contextTokens": models.context_tokens(entry, model),
        "acpRuntime": bool(bits & flags.ACP),
        "agentRuntime": {"id": "acp" if bits & flags.ACP else "auto", "source": "implicit"},
    }
    if bits & (flags.PINNED | flags.ARCHIVED):
        row |= dict.fromkeys(marks_of(bits), True)
    copied = zip(_COPIED, _copied_values(entry), strict=True)
    return row | {name: value for name, value in copied if value is not None}


def marks_of(bits: int) -> list[str]:
    return [
        name for name, bit in (("pinned", flags.PINNED), ("archived", flags.ARCHIVED)) if bits & bit
    ]


def flag_words(entry: Entry) -> list[str]:
    shown = (
        entry.thinking_level and f"think:{entry.thinking_level}",
        entry.verbose_level and f"verbose:{entry.verbose_level}",
        entry.trace_level and f"trace:{entry.trace_level}",
        entry.reasoning_level and f"reasoning:{entry.reasoning_level}",
        entry.elevated_level and f"elev:{entry.elevated_level}",
        entry.response_usage and f"usage:{entry.response_usage}",
        entry.group_activation and f"activation:{entry.group_activation}",
        "system" if entry.system_sent else None,
        "aborted" if entry.aborted_last_run else None,
        f"id:{entry.session_id}",
    )
    return list(filter(None, shown))
