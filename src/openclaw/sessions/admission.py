"""Who may write to the gateway through a bridge, and who may give it commands."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from _fastcore.keys import fold
from openclaw.config import ids
from openclaw.config.settings import AccountSettings, ChannelSettings, SenderId, Settings
from openclaw.sessions.entry import Route
from openclaw.sessions.people import is_qualified, plain_id, recipient_id

_PREFIXES = {"telegram": ("tg:",)}


class Sender(Struct, frozen=True, gc=False):
    """Who sent a message. Every field is trimmed and in lower case."""

    channel: str
    account: str
    id: str
    group: str | None  # None in a DM

    def is_in(self, senders: Iterable[SenderId], *, wildcard: bool = True) -> bool:
        channel = self.channel
        prefixes = ("", f"{channel}:", "user:", f"{channel}:user:", *_PREFIXES.get(channel, ()))
        spellings = {prefix + self.id for prefix in prefixes} if self.id else set()
        if is_qualified(self.id):
            spellings.remove(self.id)
        listed = {fold(str(sender)) for sender in senders}
        return (wildcard and "*" in listed) or not (spellings - {"*"}).isdisjoint(listed)


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._commands = settings.commands
        self._channels = {fold(name): channel for name, channel in settings.channels.items()}
        self.rules_of = lru_cache(1024)(self._merge)

    def _merge(self, channel: str, account: str) -> AccountSettings:
        """An account's settings override its channel's, which override `channels.defaults`."""
        own = self._channels.get(channel, ChannelSettings())
        accounts = [each for name, each in own.accounts.items() if ids.account_id(name) == account]
        levels = [self._channels.get("defaults", ChannelSettings()), own, *accounts]
        merged: dict[str, Any] = {
            name: value
            for level in levels
            for name in AccountSettings.__struct_fields__
            if (value := getattr(level, name)) is not None
        }
        merged["enabled"] = all(level.enabled for level in levels)
        return AccountSettings(**merged)

    def admits(self, sender: Sender) -> bool:
        rules = self.rules_of(sender.channel, sender.account)
        if not rules.enabled:
            return False
        if sender.group is not None:
            return self._admits_to_group(sender, sender.group, rules)
        policy, listed = rules.dm_policy, rules.allow_from
        if policy is None and listed is None:
            return True
        return policy != "disabled" and sender.is_in(listed or ())

    def has_dropped(self, route: Route) -> bool:
        """Whether a DM's route leads to a person who may not write any more."""
        channel = fold(route.channel or "")
        peer = recipient_id(channel, route.to or "")
        if not peer or is_qualified(peer):
            # Node's route may name a conversation, as `channel:1`, and not its person.
            return False
        return not self.admits(Sender(channel, ids.account_id(route.account_id), peer, None))

    def _admits_to_group(self, sender: Sender, group_id: str, rules: AccountSettings) -> bool:
        policy = rules.group_policy
        groups = {fold(name): each for name, each in (rules.groups or {}).items()}
        group = groups.get(group_id) or groups.get("*")
        if policy == "disabled" or (groups and not (group and group.enabled)):
            return False
        listed = group.allow_from if group else None
        if listed is None and policy != "open":
            listed = rules.group_allow_from
        if listed is None and policy == "allowlist":
            listed = rules.allow_from or (("*",) if group else ())
        return listed is None or sender.is_in(listed)

    def is_owner(self, sender: Sender) -> bool:
        return sender.is_in(self._commands.owner_allow_from, wildcard=False)

    def may_command(self, sender: Sender, *, has_own_session: bool) -> bool:
        lists = {fold(name): each for name, each in self._commands.allow_from.items()}
        if (decisive := lists.get(sender.channel, lists.get("*"))) is not None:
            return sender.is_in(decisive)
        if self.is_owner(sender):
            return True
        rules = self.rules_of(sender.channel, sender.account)
        listed = rules.allow_from
        if sender.group is not None:
            listed = rules.group_allow_from or listed
        if listed is None and has_own_session:
            return True
        if self._has_owners(sender.channel):
            return False
        return sender.group is None if listed is None else sender.is_in(listed)

    def _has_owners(self, channel: str) -> bool:
        owners = set(map(plain_id, self._commands.owner_allow_from)) - {"", "*"}
        return any(":" not in owner or owner.startswith(f"{channel}:") for owner in owners)

    def may_move_route(self, sender: Sender) -> bool:
        """If `allowFrom` names one person, nobody else may redirect the main session's replies."""
        listed = self.rules_of(sender.channel, sender.account).allow_from
        named = [each for each in listed or () if each != "*"]
        return len(named) != 1 or sender.is_in(named)

    def default_account(self, channel: str) -> str:
        settings = self._channels.get(channel, ChannelSettings())
        accounts = sorted(map(ids.account_id, settings.accounts))
        if settings.default_account or not accounts or ids.DEFAULT_ACCOUNT in accounts:
            return ids.account_id(settings.default_account)
        return accounts[0]
