"""Times are epoch milliseconds everywhere but in ISO text."""

import time
from datetime import UTC, datetime
from functools import lru_cache

from openclaw import limits

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
# A time below this is taken for seconds: as milliseconds it is before 1974, as seconds until 5138.
SECONDS_BELOW = 10**11


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@lru_cache(4)  # All events of one commit have the same time.
def to_iso(at: int) -> str:
    moment = datetime.fromtimestamp(at // 1000, UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{at % 1000:03}Z"


@lru_cache(4)  # The events of one commit have the same time.
def from_iso(text: str) -> int | None:
    """A time without a zone is UTC. None if the text is no ISO time."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def read_time(value: object) -> int | None:
    """Epoch milliseconds from a number, digits or ISO text. Zero means "always stale" to Node."""
    if type(value) is int and SECONDS_BELOW <= value <= limits.TIME_MS_MAX:
        return value
    if isinstance(value, str):
        value = int(value) if value.isdecimal() and len(value) < 20 else from_iso(value)
    if not isinstance(value, int | float) or not 0 <= value <= limits.TIME_MS_MAX:
        return None
    return int(value * 1000 if 10**9 <= value < SECONDS_BELOW else value)


def file_stamp(at: int) -> str:
    """A time as it stands in file names."""
    return to_iso(at).replace(":", "-")
