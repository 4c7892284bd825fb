"""Who wrote a message, and whose DM a key is."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from _fastcore import flags
from _fastcore.keys import classify, fold, split
from openclaw import clock
from openclaw.config.settings import Settings
from openclaw.errors import InvalidInputError
from openclaw.sessions.access.lists import is_qualified
from openclaw.sessions.entry import Route
from openclaw.sessions.events import INJECTED, LOCAL_SENDER, Event, parse_event
from openclaw.sessions.people import People, plain_id, recipient_id

UNKNOWN = ""
ANY_CHANNEL = "*"  # An identity link may list an id without its channel.
UNKNOWN_CHANNEL = "?"
_DM_KEY = re.compile(
    r"(?:(?P<channel>[^:]+):(?:[^:]+:)??)??(?:direct|dm):(?P<peer>.+?)(?P<unlinked>:unlinked)?"
    r"(?::(?:thread|topic):.*|:heartbeat)?",
    re.DOTALL,
)


class DirectChat(Struct, frozen=True):
    channel: str  # UNKNOWN_CHANNEL under the `per-peer` scope
    peer: str
    may_be_link_name: bool


def direct_chat(key: str) -> DirectChat | None:
    """The DM that a key, or the thread that it names, belongs to."""
    found = _DM_KEY.fullmatch(split(key)[1])
    if not found or is_group(key) or classify(key) & flags.SYNTHETIC:
        return None
    return DirectChat(found["channel"] or UNKNOWN_CHANNEL, found["peer"], not found["unlinked"])


def is_group(key: str) -> bool:
    return bool(classify(key) & flags.GROUP_KIND)


def channel_of(key: str) -> str:
    """The channel that the key of a group or a DM names."""
    if chat := direct_chat(key):
        return chat.channel
    channel = split(key)[1].partition(":")[0]
    return channel if is_group(key) and channel not in ("group", "channel") else UNKNOWN_CHANNEL


def aliases(author: str) -> tuple[str, str]:
    """The ids by which a `Person` may know an author."""
    return author, f"{ANY_CHANNEL}:{author.partition(':')[2]}"


class Person(Struct, frozen=True):
    name: str  # of their identity link, if they have one
    ids: frozenset[str]  # each as `channel:id`

    @classmethod
    def find(cls, settings: Settings, typed: str) -> "Person":
        """The person whom `channel:id` or a link's name stands for, with all their linked ids."""
        people, who = People(settings), plain_id(typed)
        channel, _, peer = who.partition(":")
        if not (people.is_link_name(who) or (is_qualified(who) and peer.strip())):
            raise InvalidInputError(
                f"{typed[:80]!r} names no person: write channel:id, as in telegram:1001, or a "
                "name from session.identityLinks"
            )
        name = who if people.is_link_name(who) else people.linked_name(channel, peer)
        if name is None:
            return cls("", frozenset({who}))
        ids = people.linked_ids(name)
        return cls(name, frozenset(each if is_qualified(each) else f"*:{each}" for each in ids))

    @property
    def bare_ids(self) -> set[str]:
        return {each.partition(":")[2] for each in self.ids}

    def is_author(self, author: str) -> bool:
        return not self.ids.isdisjoint(aliases(author))

    def may_be_author(self, author: str) -> bool:
        channel, _, peer = author.partition(":")
        return author == UNKNOWN or (channel == UNKNOWN_CHANNEL and peer in self.bare_ids)

    def is_on(self, channel: str) -> bool:
        channels = {each.partition(":")[0] for each in self.ids}
        return channel in (UNKNOWN_CHANNEL, *channels) or ANY_CHANNEL in channels

    def is_reached_by(self, channel: str | None, to: str | None) -> bool:
        """Whether a route leads to this person."""
        channel = fold(channel or "")
        return self.is_author(f"{channel}:{recipient_id(channel, to or '')}")

    def has_chat(self, chat: DirectChat, route: Route) -> bool:
        """`route` is where the chat's replies went last, which outlasts a link's renaming."""
        if route.to and self.is_reached_by(route.channel, route.to):
            return True
        channel = fold(route.channel or "") if chat.channel == UNKNOWN_CHANNEL else chat.channel
        if self.is_author(f"{channel}:{chat.peer}") if channel else chat.peer in self.bare_ids:
            return True
        # Before the link was made, someone whose id is its name may have had this key.
        is_namesake = recipient_id(channel, route.to or "") == chat.peer
        is_named = chat.may_be_link_name and chat.peer == self.name and not is_namesake
        return is_named and self.is_on(chat.channel)


def author_of(event: Event, channel: str) -> str | None:
    """`channel:id`, LOCAL_SENDER or UNKNOWN; None if the event is not something that was typed.

    An old message has no `sender`, but may have Node's `senderId`. `channel` is the session's.
    """
    if event.sender:
        return event.sender
    message = event.parsed_message() if event.is_message else {}
    if message.get("role") != "user":
        return None
    extra = _fields(message.get("__openclaw"))
    if sender_id := message.get("senderId") or extra.get("senderId"):
        named = message.get("sourceChannel") or _fields(extra.get("transport")).get("channel")
        channel = fold(str(named or channel))
        return f"{channel}:{recipient_id(channel, str(sender_id))}"
    is_from_session = _fields(message.get("provenance")).get("kind") == "inter_session"
    return LOCAL_SENDER if is_from_session else UNKNOWN


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def time_of(event: Event) -> int:
    """An event's time, or 0 if it has none."""
    at = event.timestamp
    return int((clock.from_iso(at) if isinstance(at, str) else at) or 0)


# Whether an event, with its author as `author_of` gives it, is wanted.
IsWanted = Callable[[Event, str], bool]


def with_replies(
    key: str, lines: Iterable[bytes], is_wanted: IsWanted
) -> Iterator[tuple[bytes, Event, bool]]:
    """Each line, and whether it is a wanted message or, outside a group, a reply to one."""
    channel, takes_replies, is_answering = channel_of(key), not is_group(key), False
    for line in lines:
        event = parse_event(line)
        if (author := author_of(event, channel)) is None:
            yield line, event, is_answering and event.is_message and not _is_injected(line, event)
            continue
        wanted = is_wanted(event, author)
        if event.is_message:
            is_answering = wanted and takes_replies
        yield line, event, wanted


def _is_injected(line: bytes, event: Event) -> bool:
    """Whether an operator put an assistant's message there, so that it answers nobody."""
    return INJECTED.encode() in line and event.parsed_message().get("model") == INJECTED
