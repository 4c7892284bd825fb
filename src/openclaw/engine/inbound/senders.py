"""Checks, routes and admits a message's source, and caches the result by chat and sender."""

import re
from functools import lru_cache
from operator import attrgetter
from sys import intern

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from _fastcore.keys import fold, trim
from openclaw import limits
from openclaw.config import ids
from openclaw.config.channels import SenderId
from openclaw.engine.rules import Rules
from openclaw.errors import InvalidInputError, NotAllowedError
from openclaw.sessions.access.groups import Access
from openclaw.sessions.access.lists import Sender
from openclaw.sessions.entry import Route
from openclaw.sessions.freshness import reset_type
from openclaw.sessions.routing import RESERVED_PARTS, MessageSource, is_direct

_CHANNEL = re.compile("[a-z0-9][a-z0-9_.-]{0,63}")
_CACHED_MAX, _CACHE_KEY_BYTES_MAX = 32_768, 512
_source_fields = attrgetter(*MessageSource.__struct_fields__)


class RoutedSender(Struct, frozen=True, gc=False):
    agent_id: str
    key: str
    kind: str
    route: Route
    sender: Sender
    reset_type: str
    access: Access
    is_owner: bool
    is_shared: bool  # The message is a DM that goes to the main session.
    author: str  # `channel:id`, or "" if a group's message names no sender.


@lru_cache(1)
def _cache(_rules: Rules) -> dict[bytes, RoutedSender]:
    """Each version of the config gets a new, empty cache."""
    return {}


class UnpairedError(NotAllowedError):
    """The sender is admitted once an operator has approved them."""

    def __init__(self, sender: Sender, spelled_id: str) -> None:
        super().__init__("this sender has yet to pair")
        self.sender, self.spelled_id = sender, spelled_id


def route_sender(rules: Rules, source: MessageSource, sender_id: SenderId) -> RoutedSender:
    """It reads no store, so a sender who has to pair must still pass `refuse_unless_paired`."""
    name, cache = msgspec.json.encode((_source_fields(source), sender_id)), _cache(rules)
    if not (found := cache.get(name)):
        found = _route(rules, source, sender_id)
        if len(cache) >= _CACHED_MAX:
            cache.clear()
        if len(name) <= _CACHE_KEY_BYTES_MAX:
            cache[name] = found
    return found


def refuse_unless_paired(rules: Rules, found: RoutedSender) -> None:
    """This reads the store each time, since another process can withdraw an approval."""
    if found.access.needs_approval and not rules.is_approved(found.sender):
        raise UnpairedError(found.sender, found.route.to or "")


def _route(rules: Rules, source: MessageSource, sender_id: SenderId) -> RoutedSender:
    channel, peer = intern(fold(source.channel)), source.peer  # Many senders are cached.
    if not _CHANNEL.fullmatch(channel):
        raise InvalidInputError("channel must be a name of letters, digits, - _ and .")
    if peer is None:
        raise InvalidInputError("a message needs a peer")
    peer_id = _checked_id("peer.id", peer.id)
    if sender_id:
        _refuse_look_alike("senderId", str(sender_id))
    if len(str(source.thread_id)) > limits.ID_CHARS_MAX:
        raise InvalidInputError(f"threadId has at most {limits.ID_CHARS_MAX} characters")
    is_dm = is_direct(peer)
    sender = Sender(
        channel,
        intern(ids.account_id(source.account_id)),
        # The peer of a DM is its sender, and determines the session.
        peer_id.lower() if is_dm else fold(str(sender_id)),
        None if is_dm else peer_id.lower(),
        fold(str(source.thread_id)),
        fold(str(source.parent_peer.id)) if source.parent_peer else "",
        fold(str(source.guild_id)),
        fold(str(source.team_id)),
        tuple(fold(str(role)) for role in source.member_role_ids),
        peer.kind == "group" and not source.guild_id,
    )
    access = rules.admission.access(sender)
    routed = rules.router.route(source, access.agent_id if access else "")
    # Each further Telegram bot would otherwise answer, as the default agent, in the same groups.
    is_unbound = channel == "telegram" and not is_dm and routed.matched_by == "default"
    has_section = any(fold(name) == channel for name in rules.settings.channels)
    if access is None or (
        is_unbound
        and has_section
        and sender.account not in (ids.DEFAULT_ACCOUNT, rules.admission.default_account(channel))
    ):
        raise refusal(channel)
    people = rules.router.people
    is_owner = people.is_owner(channel, sender.id)
    if is_owner and not (is_dm or people.is_owner_named):  # The config may have dropped them.
        dm_access = rules.admission.access(replace(sender, group=None))
        is_owner = dm_access is not None and not dm_access.needs_approval
    return RoutedSender(
        intern(routed.agent_id),
        routed.stored_key,
        "direct" if is_dm else peer.kind,
        Route(channel, peer_id, routed.account_id, source.thread_id or None),
        sender,
        reset_type(routed.stored_key, is_group=not is_dm, is_thread=bool(source.thread_id)),
        access,
        is_owner,
        is_dm and routed.dm_scope == "main",
        f"{channel}:{sender.id}" if sender.id else "",
    )


def refusal(channel: str, **details: object) -> NotAllowedError:
    message = f"channels.{channel} does not admit this sender"
    return NotAllowedError(message, code="SENDER_NOT_ALLOWED", **details)


def _checked_id(name: str, value: SenderId) -> str:
    text = trim(str(value))
    if not 0 < len(text) <= limits.ID_CHARS_MAX:
        raise InvalidInputError(f"{name} must have 1 to {limits.ID_CHARS_MAX} characters")
    if ":" in text and not RESERVED_PARTS.isdisjoint(text.lower().split(":")):
        raise InvalidInputError(
            f"{name} must not have thread, unlinked or heartbeat between colons"
        )
    _refuse_look_alike(name, text)
    return text


def _refuse_look_alike(name: str, text: str) -> None:
    # The Kelvin sign folds to k, and every broken character has become U+FFFD.
    if "\u212a" in text or "\ufffd" in text:
        raise InvalidInputError(
            f"{name} has a Kelvin sign or a broken character, and could pass for another"
        )
