"""The entry of a session that starts, or starts again."""

import os
from typing import Any

from openclaw.sessions.entry import Entry

# What belonged to the conversation that ended. Label, pin, lineage and the user's choices stay.
_CLEARED = (
    "sessionFile",
    "status",
    "startedAt",
    "endedAt",
    "runtimeMs",
    "modelProvider",
    "model",
    "contextTokens",
    "cacheRead",
    "cacheWrite",
    "estimatedCostUsd",
    "compactionCheckpoints",
    "memoryFlushAt",
    "memoryFlushCompactionCount",
    "systemPromptReport",
    "pendingNotices",
)


def new_id() -> str:
    """A version 4 UUID, at a third of the cost of the `uuid` module's."""
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def started(now: int) -> dict[str, Any]:
    return {"sessionId": new_id(), "updatedAt": now, "sessionStartedAt": now}


def with_model(model: tuple[str, str] | None) -> dict[str, str | None]:
    """None gives the agent's."""
    provider, name = model or (None, None)
    # What the last run used would otherwise show in place of the default.
    stale = dict.fromkeys(("modelProvider", "model", "contextTokens"))
    return {"providerOverride": provider, "modelOverride": name, **stale}


def restarted(entry: Entry, now: int) -> dict[str, Any]:
    return {
        **dict.fromkeys(_CLEARED),
        **started(now),
        **dict.fromkeys(("inputTokens", "outputTokens", "totalTokens", "compactionCount"), 0),
        "previousSessionId": entry.session_id,
        "lastInteractionAt": now,
        "totalTokensFresh": True,
        "systemSent": False,
        "abortedLastRun": False,
    }
