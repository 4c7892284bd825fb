"""Durations such as `1d12h` and sizes such as `500mb`."""

import math
import re

from _fastcore.keys import fold
from openclaw.clock import DAY_MS, HOUR_MS, MINUTE_MS

_UNIT_MS = {"ms": 1, "s": 1000, "m": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS}
_UNIT_POWER = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_DECIMAL = r"([0-9]+(?:\.[0-9]+)?)"
_EXACT_MAX = 2**53 - 1


def parse_duration(value: str | float, default_unit: str = "d") -> int:
    """Milliseconds. Raises ValueError."""
    text = fold(str(value))
    if text[-1:].isdigit() and re.fullmatch(_DECIMAL, text):
        text += default_unit
    pieces = re.split(_DECIMAL + "(ms|s|m|h|d)", text)
    if not text or any(pieces[::3]):
        raise ValueError(f"{value!r} is not a duration; write one like 30d, 12h or 1d12h30m")
    parts = zip(pieces[1::3], pieces[2::3], strict=True)
    return _rounded(sum(float(count) * _UNIT_MS[unit] for count, unit in parts), value)


def parse_size(value: str | float) -> int:
    """Bytes; units are powers of 1024. Raises ValueError."""
    match = re.fullmatch(_DECIMAL + "([kmgt]?)b?", fold(str(value)))
    if not match:
        raise ValueError(f"{value!r} is not a size; write one like 500mb or 2gb, with no space")
    return _rounded(float(match[1]) * 1024 ** _UNIT_POWER[match[2]], value)


def _rounded(amount: float, value: str | float) -> int:
    if amount > _EXACT_MAX:
        raise ValueError(f"{value!r} is too large")
    return math.floor(amount + 0.5)
