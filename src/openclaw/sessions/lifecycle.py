"""The entry of a session that starts, or starts again."""

from collections.abc import Callable
from itertools import chain, count, filterfalse
from typing import Any

from _fastcore.ids import new_id
from openclaw import limits
from openclaw.sessions.entry import Entry

# The fields of the conversation that ended. A reset keeps label, pin, lineage and user settings.
CLEARED_BY_RESET = (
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
    "unseenReplies",
    "compactAfterTokens",
)
NO_RUN = dict.fromkeys(("awaitedRoute", "activeRun", "resumableTurn"))
KILLED = {"status": "killed", "abortedLastRun": True, **NO_RUN}
UNARCHIVED = dict.fromkeys(("archivedAt", "archivedBy", "archiveReason"))


def started(now: int) -> dict[str, Any]:
    return {"sessionId": new_id(), "updatedAt": now, "sessionStartedAt": now}


def archived(now: int) -> dict[str, int | None]:
    return {"archivedAt": now, "pinnedAt": None}


def with_model(model: tuple[str, str] | None) -> dict[str, str | None]:
    """The changes that select a model. None selects the agent's default."""
    provider, name = model or (None, None)
    # Clear the last run's model, or lists would show it in place of the default.
    stale = dict.fromkeys(("modelProvider", "model", "contextTokens", "modelOverrideSource"))
    return {"providerOverride": provider, "modelOverride": name, **stale}


def restarted(entry: Entry, now: int) -> dict[str, Any]:
    return {
        **dict.fromkeys(CLEARED_BY_RESET),
        **started(now),
        **dict.fromkeys(("inputTokens", "outputTokens", "totalTokens", "compactionCount"), 0),
        "previousSessionId": entry.session_id,
        "lastInteractionAt": now,
        "totalTokensFresh": True,
        "systemSent": False,
        "abortedLastRun": False,
    }


def unused_label(label: str, session_id: str, is_taken: Callable[[str], bool]) -> str:
    """The label itself, or else a variant with the start of the session's id."""
    suffixes = (f" ({session_id[:8]}{f' {n}' if n > 1 else ''})" for n in count(1))
    variants = (label[: limits.LABEL_CHARS_MAX - len(suffix)] + suffix for suffix in suffixes)
    return next(filterfalse(is_taken, chain([label], variants)))
