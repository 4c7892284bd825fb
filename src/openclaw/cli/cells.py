"""The cells of the text tables."""

from openclaw.cli.terminal import plain
from openclaw.sessions.entry import Number

_KEY_WIDTH = 26


def key_cell(key: str) -> str:
    return plain(key if len(key) <= _KEY_WIDTH else f"{key[:16]}...{key[-6:]}")


def age(ms: int) -> str:
    minutes = ((ms + 500) // 1000 + 30) // 60
    if minutes < 60:
        return f"{minutes}m ago" if minutes > 0 else "just now"
    hours = (minutes + 30) // 60
    return f"{hours}h ago" if hours < 48 else f"{(hours + 12) // 24}d ago"


def tokens(total: Number | None, context: Number) -> str:
    if total is None:
        return f"unknown/{_thousands(context)} (?%)"
    percent = int(min(999, total / context * 100 + 0.5))
    return f"{_thousands(total)}/{_thousands(context)} ({percent}%)"


def _thousands(count: Number) -> str:
    return f"{count / 1000:.1f}k" if count < 10_000 else f"{int((count + 500) // 1000)}k"


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"
