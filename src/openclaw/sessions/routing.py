"""Which agent and which session a message belongs to."""

from collections.abc import Iterable

from msgspec import Struct

from _fastcore.keys import fold, normalize, trim
from openclaw.config import ids
from openclaw.config.channels import SenderId
from openclaw.config.settings import Binding, Peer, Settings
from openclaw.sessions.keys import main_key, stored_key, thread_key
from openclaw.sessions.people import People

# A sender's id with one of these parts could spell the key of someone else's session.
RESERVED_PARTS = frozenset({"thread", "unlinked", "heartbeat"})

_TIERS = (
    "binding.peer",
    "binding.peer.parent",
    "binding.peer.wildcard",
    "binding.guild+roles",
    "binding.guild",
    "binding.team",
    "binding.account",
    "binding.channel",
)


class Chat(Struct):
    kind: str
    id: SenderId

    def __post_init__(self) -> None:
        self.kind = fold(self.kind)
        if self.kind not in ("direct", "dm", "group", "channel"):
            raise ValueError("kind must be direct, group or channel")


class MessageSource(Struct, rename="camel", frozen=True, kw_only=True):
    """Where a message comes from."""

    channel: str = ""
    account_id: str | None = None
    peer: Chat | None = None
    parent_peer: Chat | None = None
    thread_id: SenderId = ""
    guild_id: SenderId = ""
    team_id: SenderId = ""
    member_role_ids: tuple[SenderId, ...] = ()


class Routed(Struct, rename="camel", frozen=True):
    agent_id: str
    account_id: str
    dm_scope: str
    matched_by: str
    session_key: str
    main_session_key: str
    stored_key: str


def is_direct(peer: Chat | Peer) -> bool:
    return peer.kind in ("direct", "dm")


def _text(value: SenderId) -> str:
    return trim(str(value))


class Router:
    def __init__(self, settings: Settings, recorded_owner: Iterable[str] = ()) -> None:
        self._settings = settings
        self.people = People(settings, recorded_owner)
        self._bindings: dict[str, list[Binding]] = {}
        for binding in settings.bindings:
            if binding.type != "acp" and fold(binding.match.channel):
                self._bindings.setdefault(fold(binding.match.channel), []).append(binding)

    def route(self, source: MessageSource, agent_id: str = "") -> Routed:
        """`agent_id` is that of a topic's own settings, which comes before any binding."""
        settings = self._settings
        channel, account = fold(source.channel), ids.account_id(source.account_id)
        matches = [
            (tier, binding)
            for binding in self._bindings.get(channel, ())
            if (tier := _tier(binding, source, account))
        ]
        tier, binding = min(matches, key=lambda m: _TIERS.index(m[0]), default=("default", None))
        agent = settings.agent_or_default(binding.agent_id) if binding else settings.default_agent
        if agent_id:
            agent, tier = settings.agent_or_default(agent_id), "topic"
        scope = (binding.session.dm_scope if binding else None) or settings.session.dm_scope
        peer = fold(str(source.peer.id)) if source.peer else ""
        scope = scope or ("main" if self.people.is_owner(channel, peer) else "per-channel-peer")
        main = key = main_key(settings, agent)
        if source.peer and not is_direct(source.peer):
            group = _text(source.peer.id) or "unknown"
            key = normalize(f"agent:{agent}:{channel or 'unknown'}:{source.peer.kind}:{group}")
        elif source.peer and scope != "main":
            key = f"agent:{agent}:{self._dm_rest(scope, channel, account, peer)}"
        key = _in_thread(key, source, channel)
        stored = stored_key(settings, key, agent) if key == main else key
        return Routed(agent, account, scope, tier, key, main, stored)

    def _dm_rest(self, scope: str, channel: str, account: str, peer: str) -> str:
        name = self.people.linked_name(channel, peer)
        if name is None:
            # Someone whose id happens to be a link's name is not that person.
            name = f"{peer}:unlinked" if self.people.is_link_name(peer) else peer or "unknown"
        if scope == "per-peer":
            return f"direct:{name}"
        place = channel or "unknown"
        if scope == "per-channel-peer":
            return f"{place}:direct:{name}"
        return f"{place}:{account}:direct:{name}"


def _in_thread(key: str, source: MessageSource, channel: str) -> str:
    thread = _text(source.thread_id)
    if not thread:
        return key
    if channel == "telegram" and source.peer and not is_direct(source.peer):
        return f"{key}:topic:{thread.lower()}"
    if channel == "matrix" and source.peer and not is_direct(source.peer):
        return normalize(f"{key}:thread:{thread}")
    return thread_key(key, thread)


def _tier(binding: Binding, source: MessageSource, account: str) -> str | None:
    """A binding's most specific field, if every field that it states fits."""
    match = binding.match
    any_account = trim(match.account_id) == "*"
    guild, team = _text(match.guild_id), _text(match.team_id)
    roles = set(map(_text, match.roles))
    if (
        (not any_account and ids.account_id(match.account_id) != account)
        or guild not in ("", _text(source.guild_id))
        or team not in ("", _text(source.team_id))
        or (roles and roles.isdisjoint(map(_text, source.member_role_ids)))
    ):
        return None
    if match.peer:
        return _peer_tier(match.peer, source)
    if guild:
        return "binding.guild+roles" if roles else "binding.guild"
    if team:
        return "binding.team"
    return "binding.channel" if any_account else "binding.account"


def _peer_tier(wanted: Peer, source: MessageSource) -> str | None:
    wanted_id = _text(wanted.id)

    def fits(peer: Chat | None) -> bool:
        if peer is None or is_direct(peer) != is_direct(wanted):
            return False
        return wanted_id in ("*", _text(peer.id))

    if wanted_id and fits(source.peer):
        return "binding.peer.wildcard" if wanted_id == "*" else "binding.peer"
    if wanted_id not in ("", "*") and fits(source.parent_peer):
        return "binding.peer.parent"
    return None
