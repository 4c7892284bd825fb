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
_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit|overflow)|maximum context|too many (input )?tokens"
    r"|(prompt|input|request)( is)?[ _]too[ _](long|large)|max(imum)? (prompt|model) len"
    r"|(prompt|input|total tokens?|tokens in request)\b.{0,60}(exceed|longer than|more than)"
    r"|maximum allowed input|range of input length|model token limit|token limit exceeded"
    r"|length of the messages"
    r"|inputs.? tokens.{0,40}must be <=|上下文(过长|超出|长度)|超出最大上下文",
    re.IGNORECASE,
)
# These speak of tokens too, but waiting helps and a shorter conversation does not.
_RATE_LIMIT = re.compile(r"(?i)rate[ _]limit|too many requests|throttl|per (min|day)|quota|\btpm\b")
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance")
# A stream's status is 200, so an error in it says by its type or code what the status would be.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class ModelError(OpenClawError):
    status = 0  # of the provider's response
    model = "the model"  # the last one that was asked


class UnfinishedReplyError(ModelError):
    """The model has ended its reply, but it is empty, cut off or filtered."""


class TransientError(ModelError):
    def __init__(self, message: str, pause: float | None = None) -> None:
        super().__init__(message)
        self.pause = pause


class RefusedRequestError(ModelError):
    """The provider objects to something in the request, which `text` may name."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class ContextOverflowError(RefusedRequestError):
    """The prompt does not fit the model's window."""


def error_for_status(name: str, status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    error = _classify(name, status, headers, body)
    error.status = status
    return error


def _classify(name: str, status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    text = body.decode(errors="replace")
    if status in (401, 403):  # These bodies are left out, since they quote part of the API key.
        return ModelError(f"{name} answered {status}: check its API key, and what that may use")
    # An image or the limit for the reply can be too large too, whatever the conversation's length.
    is_other = _RATE_LIMIT.search(text) or re.search(r"(?i)image.{0,40}(exceed|too large)", text)
    if status == 413 or (_OVERFLOW.search(text) and not is_other):
        return ContextOverflowError(f"{name} finds the conversation too long", text)
    message = f"{name} answered {status}{_detail(body)}"
    if status in (400, 404, 415, 422):
        return RefusedRequestError(message, text)
    # llama.cpp and Ollama answer 500 to a request that they do not support.
    if status == 500 and re.search(r"(?i)not support|unsupported|requires --", text):
        return RefusedRequestError(message, text)
    may_retry = (status in (408, 409, 429) or status >= 500) and not _OUT_OF_CREDIT.search(text)
    if not {"true": True, "false": False}.get(headers.get("x-should-retry", ""), may_retry):
        return ModelError(message)
    for header, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError, KeyError):
            pause = float(headers[header]) * scale
            is_in_range = 0 <= pause <= _RETRY_AFTER_SECONDS_MAX
            return TransientError(message, pause) if is_in_range else ModelError(message)
    return TransientError(message)


def error_in_stream(error: Any) -> ModelError:
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    named = _STATUS_OF_TYPE.get(code) or _STATUS_OF_TYPE.get(str(fields.get("type")), 500)
    status = int(code) if re.fullmatch(r"[45]\d\d", code, re.ASCII) else named
    body = msgspec.json.encode({"error": error})
    return error_for_status("the provider, in mid-answer,", status, {}, body)


def _detail(body: bytes) -> str:
    """Find the error's text, which servers put in a list, and under one or more of three names."""
    with suppress(*jsontext.UNREADABLE):
        found = msgspec.json.decode(body)
        found = found[0] if isinstance(found, list) and found else found
        for field in ("error", "detail", "message"):
            found = found.get(field, found) if isinstance(found, dict) else found
        if isinstance(found, str):
            return f": {found[:_DETAIL_CHARS_MAX]}"
    return ""
