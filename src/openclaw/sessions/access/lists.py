"""Lists of senders, in each of the spellings that a config may use."""

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from _fastcore.keys import fold
from openclaw.config.channels import AccessGroup, SenderId

ACCESS_GROUP = "accessgroup:"
_PREFIXES = {"telegram": ("tg:",), "discord": ("pk:",)}
_PHONE_NUMBER = re.compile(r"(?:whatsapp:)?([+(]*\d[\d\s().-]*)(?:(?::\d+)?@s\.whatsapp\.net)?")


class Sender(Struct, frozen=True, gc=False):
    """Who sent a message, and where. Every field is trimmed and in lower case."""

    channel: str
    account: str
    id: str
    group: str | None  # None in a DM
    thread: str = ""
    parent: str = ""  # the channel that a thread belongs to
    guild: str = ""
    team: str = ""
    roles: tuple[str, ...] = ()
    is_group_dm: bool = False  # Only Discord and Slack tell these from their channels.


def is_qualified(sender: str) -> bool:
    """Whether an id starts with a channel's name, unlike `@ann:example.org`.

    A sender with such an id must not pass for the person whom it names on that channel.
    """
    channel, colon, _ = sender.partition(":")
    return bool(colon) and channel[:1].isalpha()


def expanded(
    channel: str, entries: Iterable[SenderId], groups: Mapping[str, AccessGroup]
) -> Iterator[str]:
    """The folded entries, with each access group replaced by its members on this channel."""
    for entry in entries:
        text = str(entry).strip()
        if not fold(text).startswith(ACCESS_GROUP):
            yield re.sub(r"^<@!?(\w+)>$", r"\1", fold(text))
        elif (group := groups.get(text[len(ACCESS_GROUP) :].strip())) and is_readable(group):
            members = (
                m
                for place, ms in group.members.items()
                if fold(place) in (channel, "*")
                for m in ms
            )
            yield from expanded(channel, members, {})


def is_readable(group: AccessGroup) -> bool:
    """Any other type of group has members that only the network could name."""
    return group.type == "message.senders"


def has_sender(listed: Iterable[str], sender: Sender, *, wildcard: bool = True) -> bool:
    entries, channel = set(listed), sender.channel
    if wildcard and "*" in entries:
        return True
    if sender.id in ("", "*"):
        return False
    prefixes = [f"{channel}:", f"{channel}:user:", *_PREFIXES.get(channel, ())]
    prefixes += [] if is_qualified(sender.id) else [""]
    prefixes += [f"team:{sender.team}:user:"] if sender.team else []
    if channel == "whatsapp" and (number := _digits(sender.id)):
        return number in map(_digits, entries)
    return any(prefix + sender.id in entries for prefix in ("user:", *prefixes))


def has_role(listed: Iterable[str], sender: Sender) -> bool:
    return any(role == "*" or role.removeprefix("role:") in sender.roles for role in listed)


def _digits(text: str) -> str:
    found = _PHONE_NUMBER.fullmatch(text)
    return re.sub(r"\D", "", found[1]) if found else ""
