"""What a gateway and the process of one of its bridges tell each other, as lines of JSON."""

from importlib.util import find_spec
from typing import Any, Literal

from msgspec import Struct, field

from openclaw import clock
from openclaw.config.bridges import BridgeSpec

EXIT_FOR_GOOD = 3  # Another start would end the same way, until the config changes.
PROBE = b"probe\n"  # On its stdin, this asks a bridge to try its token, and to report.


class KnownChat(Struct):
    to: str
    thread: str
    at: int  # when its session was last written


class BridgeStart(Struct):
    """The first line on a bridge's stdin. No secret is in its arguments, which anyone can see."""

    spec: BridgeSpec
    url: str
    token: str
    progress_path: str
    imported: dict[str, Any] = {}  # where Node has stopped reading
    # At its first start, a bridge reads the known chats, and the others from `served_until` on.
    known_chats: list[KnownChat] = []
    served_until: int = field(default_factory=clock.now_ms)


class BridgeReport(Struct, omit_defaults=True):
    kind: Literal["connected", "disconnected", "failed", "warning", "probed"]
    text: str = ""  # the bot's name, or the problem


def missing_extra(channel: str) -> str:
    """What to install for a network's bridge, or "" if that is there."""
    library = {"telegram": "aiogram", "discord": "discord", "slack": "slack_sdk"}[channel]
    if find_spec(library) and find_spec("markdown_it"):
        return ""
    return f"its library is missing: install openclaw again with the extra [{channel}], and restart"
