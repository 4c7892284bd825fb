"""The tokens that a model's answer took, and what they cost."""

from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from openclaw.clock import read_time
from openclaw.config.settings import Prices
from openclaw.sessions import jsontext
from openclaw.sessions.events import Event

SIDE_USAGE = "model-usage"  # the `customType` of an event for a call that left no message
NANO = 10**9  # Costs are added up as whole billionths of a dollar, so sums are exact.
_COUNT_MAX = 10**15
# The four kinds of token, each with the names that Node's releases and runtimes have given it.
TOKEN_KINDS = {
    "input": ("input", "inputTokens", "input_tokens", "promptTokens", "prompt_tokens"),
    "output": ("output", "outputTokens", "output_tokens", "completionTokens", "completion_tokens"),
    "cacheRead": ("cacheRead", "cache_read", "cache_read_input_tokens"),
    "cacheWrite": ("cacheWrite", "cache_write", "cache_creation_input_tokens"),
}

Tokens = tuple[
    int, int, int, int
]  # in the order of `TOKEN_KINDS`; `input` leaves out the cached ones


class Spending(Struct, gc=False):
    """One call of a model."""

    place: int
    at: int
    identity: int  # checksums of the session's id and, in the low 32 bits, of the event's
    author: str  # whose message it answered, or "" if that is not known
    provider: str
    model: str
    tokens: Tokens
    cost: int  # 0 if the transcript does not say
    costs: Tokens  # the part of `cost` for each kind of token


class _Answer(Struct, gc=False):
    role: Any = "assistant"
    provider: Any = ""
    model: Any = ""
    usage: Any = None
    timestamp: Any = None


class _Line(Struct, gc=False):
    message: _Answer | None = None
    data: _Answer | None = None


_LINE = msgspec.json.Decoder(_Line)


def usage_field(tokens: Tokens, prices: Prices | None) -> dict[str, Any]:
    """The `usage` of an assistant's message."""
    usage: dict[str, Any] = dict(zip(TOKEN_KINDS, tokens, strict=True), totalTokens=sum(tokens))
    if prices and any(costs := priced(tokens, prices)):
        parts = {kind: cost / NANO for kind, cost in zip(TOKEN_KINDS, costs, strict=True)}
        usage["cost"] = parts | {"total": sum(costs) / NANO}
    return usage


def described(tokens: Tokens, cost: int) -> str:
    sent, cached = sum(tokens) - tokens[1], f" ({tokens[2]:,} cached)" if tokens[2] else ""
    return f"{sent:,} in{cached}, {tokens[1]:,} out" + (f", ${cost / NANO:,.4f}" if cost else "")


def priced(tokens: Tokens, prices: Prices) -> Tokens:
    per_token = NANO // 10**6  # A price is for a million tokens.
    # A router's catalogue gives a negative price for a model whose price varies.
    return (
        round(tokens[0] * max(0, prices.input) * per_token),
        round(tokens[1] * max(0, prices.output) * per_token),
        round(tokens[2] * max(0, prices.cache_read) * per_token),
        round(tokens[3] * max(0, prices.cache_write) * per_token),
    )


def spending_of(
    line: bytes, event: Event, session_id: str, place: int, author: str
) -> Spending | None:
    found = jsontext.decode_leniently(_LINE, line)
    answer = found.data if event.custom_type == SIDE_USAGE else found.message
    if not (answer and answer.role == "assistant" and isinstance(usage := answer.usage, dict)):
        return None
    stated = usage["cost"] if isinstance(usage.get("cost"), dict) else {}
    tokens: Any = tuple([_count(usage, names) for names in TOKEN_KINDS.values()])
    costs: Any = tuple([_whole(stated.get(kind), NANO) for kind in TOKEN_KINDS])
    cost = _whole(stated.get("total"), NANO) or sum(costs)
    if not (cost or any(tokens)):
        return None
    at = read_time(answer.timestamp) or read_time(event.timestamp) or 0
    event_id = str(event.id or place & 0xFFFFFFFF)
    identity = crc32(session_id.encode()) >> 1 << 32 | crc32(event_id.encode())
    model = str(answer.provider or ""), str(answer.model or "")
    return Spending(place, at, identity, author, *model, tokens, cost, costs)


def _count(usage: dict[str, Any], names: tuple[str, ...]) -> int:
    for name in names:
        if name in usage:
            return _whole(usage[name])
    return 0


def _whole(value: object, scale: int = 1) -> int:
    if value and isinstance(value, (int, float)) and 0 < value * scale < _COUNT_MAX:
        return round(value * scale)
    return 0
