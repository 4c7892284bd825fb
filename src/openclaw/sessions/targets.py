"""A chat as Node names it, such as `telegram:-100:topic:7`, in the form that a bridge takes."""

import re

from msgspec.structs import replace

from _fastcore.keys import fold
from openclaw.sessions.entry import Route

# On any other channel, such a prefix may be part of the id that a bridge has given.
_PREFIXES = {
    "telegram": "telegram|tg",
    "discord": "discord",
    "slack": "slack",
    "whatsapp": "whatsapp",
}


def channel_named_in(to: str) -> str:
    prefix = fold(to.partition(":")[0]) if ":" in to else ""
    return "telegram" if prefix == "tg" else prefix if prefix in _PREFIXES else ""


def plain_route(route: Route, *, is_dm: bool = False) -> Route:
    """In a DM, `channel:` stays: it says that the id is the conversation's, not the person's."""
    channel, to = fold(route.channel or ""), (route.to or "").strip()
    if channel not in _PREFIXES or ":" not in to:
        return route
    kinds = "user|group" if is_dm else "user|group|channel"
    to, thread = re.sub(rf"(?i)^(?:(?:{_PREFIXES[channel]}|{kinds}):)+", "", to), None
    if channel == "telegram" and (found := re.fullmatch(r"(-?\d+):(?:topic:)?(\d+)", to)):
        to, thread = found[1], found[2]
    return replace(route, channel=channel, to=to, thread_id=route.thread_id or thread)
