"""A caller's arguments, checked before anything is stored."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from _fastcore.plain import flaw_of
from openclaw import limits
from openclaw.errors import InvalidInputError

# This is far below a decoder's recursion limit, however deep the caller's stack already is.
_DEPTH_MAX = 100
_MESSAGE_BYTES_MAX = limits.EVENT_BYTES_MAX - limits.KIB  # The enclosing event needs the rest.
_CONTENT = (str, list)
_IN_PLACE_OF_CONTENT = ("tool_calls", "function_call", "refusal")
_ENCODER = msgspec.json.Encoder()


def check_count(name: str, value: object) -> None:
    if type(value) is not int or not 0 <= value < 2**63 - 1:
        raise InvalidInputError(f"{name} must be a whole number from 0, not {value!r}")


def check_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise InvalidInputError(f"{name} must be a str, not {type(value).__name__}")


def check_unicode(name: str, value: object) -> None:
    """Refuse lone surrogates, since a key would turn all of them into the same character."""
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise InvalidInputError(f"{name} has a broken character, and could pass for another")


def is_plain(value: object) -> bool:
    """Whether a value is plain JSON, and shallow enough to nest inside a message's blocks."""
    return flaw_of(value, _DEPTH_MAX // 2) is None


def _needs_no_content(message: dict[str, Any]) -> bool:
    """In OpenAI's format, a message that calls a tool or refuses has no content."""
    has_other = message["role"] == "function" or any(map(message.get, _IN_PLACE_OF_CONTENT))
    return has_other and message.get("content") is None


def encode_messages(messages: Sequence[Any]) -> list[Raw]:
    for message in messages:
        if not isinstance(message, dict) or type(message.get("role")) is not str:
            raise InvalidInputError('a message is a dict such as {"role": "user", "content": "Hi"}')
        if not (isinstance(message.get("content"), _CONTENT) or _needs_no_content(message)):
            raise InvalidInputError(
                "a message's content is a str or a list of blocks, or None beside tool_calls"
            )
    if flaw := flaw_of(messages, _DEPTH_MAX):
        raise InvalidInputError(f"a message must be plain JSON data, but one has {flaw}")
    try:
        encoded = list(map(_ENCODER.encode, messages))
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"a message must be plain JSON data: {error}") from None
    if max(map(len, encoded), default=0) > _MESSAGE_BYTES_MAX:
        raise InvalidInputError(f"a message must be under {limits.EVENT_BYTES_MAX >> 20} MiB")
    return list(map(Raw, encoded))
