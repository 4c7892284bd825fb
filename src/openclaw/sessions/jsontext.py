"""JSON as JavaScript writes it."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from _fastcore import members
from openclaw import limits

T = TypeVar("T")

# What parsing bad input can raise: msgspec's errors and Unicode's are ValueErrors.
UNREADABLE = (ValueError, RecursionError)

_ESCAPES = rb"\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)|(\\u(?i:d[89a-f][\da-f]{2}))|\\."


def refuse_if_deep(data: bytes, limit: int = limits.REQUEST_DEPTH_MAX) -> None:
    if members.is_deeper(data, limit):
        raise ValueError(f"it nests deeper than {limit} levels")


def mend(data: bytes) -> bytes:
    """A copy of the same length, with U+FFFD for each lone surrogate (half of an emoji)."""
    if b"\\ud" not in data and b"\\uD" not in data:
        return data
    return re.sub(_ESCAPES, lambda match: rb"\ufffd" if match[1] else match[0], data)


def decode(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    """Decode, mending lone surrogates, which msgspec refuses even in a field that it skips."""
    try:
        return decoder.decode(data)
    except msgspec.DecodeError:
        return decoder.decode(mend(data))


def decode_leniently(decoder: msgspec.json.Decoder[T], data: bytes) -> T:
    """Decode an object whose fields are all optional; one that does not fit counts as absent."""
    try:
        return decode(decoder, data)
    except (msgspec.ValidationError, RecursionError):
        rest, fields = members.take(data, lambda _: True)
    for field in fields:
        try:
            decode(decoder, b"{%b}" % field)
        except (msgspec.ValidationError, RecursionError):
            continue
        rest = join(rest, field)
    return decode(decoder, rest)


def join(document: bytes, fields: bytes) -> bytes:
    """A minified object with more `"name":value` fields at its end."""
    return b"%b%b%b}" % (document[:-1], b"," if fields and document != b"{}" else b"", fields)


def patch(document: bytes, changes: Mapping[str, Any]) -> bytes:
    """Set fields, or with None remove them. All others keep their bytes."""
    rest, _ = members.take(document, tuple(map(str.encode, changes)))
    values = {name: value for name, value in changes.items() if value is not None}
    return join(rest, msgspec.json.encode(values)[1:-1])
