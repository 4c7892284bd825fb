"""Times are epoch milliseconds everywhere but in ISO text."""

import time
from datetime import UTC, datetime

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def to_iso(at: int) -> str:
    moment = datetime.fromtimestamp(at // 1000, UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%S}.{at % 1000:03}Z"


def from_iso(text: str) -> int | None:
    """A time without a zone is UTC. None if the text is no ISO time."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def file_stamp(at: int) -> str:
    """A time as it stands in file names."""
    return to_iso(at).replace(":", "-")
