"""What a provider's error means: try again, shorten the prompt, change the request, or give up."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from openclaw.errors import OpenClawError
from openclaw.sessions import jsontext

_RETRY_AFTER_SECONDS_MAX = 120
_DETAIL_CHARS_MAX = 300
_OVERFLOW = (
    r"(?i)context[ _](length|size|window)|maximum context|too many tokens|prompt is too long"
)
_NO_TOOLS = (
    r"(?i)support\w* (tool|function)|tools? (param|choice) requires"
    r"|\btools?\b.{0,40}(not supported|unsupported)|(unsupported|unrecognized).{0,40}\btools\b"
)


class ModelError(OpenClawError):
    pass


class ContextOverflowError(ModelError):
    """The prompt does not fit the model's window."""


class TransientError(ModelError):
    def __init__(self, message: str, pause: float | None = None) -> None:
        super().__init__(message)
        self.pause = pause


class NoToolsError(ModelError):
    pass


class ToolsOrReasoningError(NoToolsError):
    """The model accepts tools only if reasoning is turned off."""


def error_for_status(name: str, status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    text = body.decode(errors="replace")
    if status == 413 or (status == 400 and re.search(_OVERFLOW, text)):
        return ContextOverflowError(f"{name} finds the conversation too long")
    # The bodies of 401 and 403 answers are left out, since they quote part of the API key.
    message = f"{name} answered {status}{'' if status in (401, 403) else _detail(body)}"
    if status in (400, 404, 422, 500) and re.search(_NO_TOOLS, text):
        return (ToolsOrReasoningError if "reasoning_effort" in text else NoToolsError)(message)
    may_retry = (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in text
    if not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), may_retry):
        return ModelError(message)
    for header, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError, KeyError):
            pause = float(headers[header]) * scale
            is_in_range = 0 <= pause <= _RETRY_AFTER_SECONDS_MAX
            return TransientError(message, pause) if is_in_range else ModelError(message)
    return TransientError(message)


def error_in_stream(error: Any) -> ModelError:
    """The HTTP status of a stream is 200, so take the real status from the error's body."""
    body = msgspec.json.encode({"error": error})
    code = error.get("code") if isinstance(error, dict) else None
    is_overflow = re.search(_OVERFLOW, body.decode())
    status = 400 if is_overflow else code if isinstance(code, int) else 500
    return error_for_status("the provider, in mid-answer,", status, {}, body)


def _detail(body: bytes) -> str:
    """Find the error's text, which servers put in a list, under `error`, `message`, or both."""
    with suppress(*jsontext.UNREADABLE):
        found = msgspec.json.decode(body)
        found = found[0] if isinstance(found, list) and found else found
        for field in ("error", "message"):
            found = found.get(field, found) if isinstance(found, dict) else found
        if isinstance(found, str):
            return f": {found[:_DETAIL_CHARS_MAX]}"
    return ""
