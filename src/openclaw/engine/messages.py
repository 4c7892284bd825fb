"""Messages in the shape that transcripts have."""

from typing import Any

import msgspec

from openclaw.sessions.entry import Route
from openclaw.sessions.events import INJECTED
from openclaw.sessions.token_usage import usage_field

_NO_USAGE = usage_field((0, 0, 0, 0), None)


def assistant(
    text: str,
    now: int,
    model: tuple[str, str] = ("openclaw", INJECTED),
    usage: dict[str, Any] | None = None,
    stop_reason: str = "stop",
) -> dict[str, Any]:
    return {
        "role": "assistant",
        "content": [{"type": "text", "text": text}] if text else [],
        "api": "openai-completions",
        "provider": model[0],
        "model": model[1],
        "usage": usage or _NO_USAGE,
        "stopReason": stop_reason,
        "timestamp": now,
    }


def reply(text: str, route: Route) -> dict[str, Any]:
    return {"text": text, **msgspec.to_builtins(route)}
