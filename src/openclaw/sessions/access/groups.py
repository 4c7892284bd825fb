"""Who may write in a group. Each network has its own settings for that, and its own order."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from _fastcore.keys import fold
from openclaw.config.channels import (
    AccountSettings,
    ChatRule,
    DmSettings,
    GroupRule,
    GuildRule,
    SenderId,
    SenderList,
)
from openclaw.sessions.access.lists import Sender, has_role, has_sender

Rule = TypeVar("Rule", bound=ChatRule)
Expand = Callable[[Iterable[SenderId]], Iterable[str]]


class Access(Struct, frozen=True, gc=False):
    """What holds for a sender who is admitted."""

    is_listed: bool  # A list has them, so they may give commands on a channel that has no owner.
    needs_mention: bool = False
    needs_approval: bool = False  # They are admitted only once they have paired.
    agent_id: str = ""  # of a topic that names its agent
    system_prompt: str = ""


def entry_for(entries: Mapping[str, Rule] | None, *names: str) -> Rule | None:
    """The entry under the first of the names that has one."""
    by_name = {fold(name): each for name, each in (entries or {}).items()}
    return next((by_name[name] for name in names if name and name in by_name), None)


def nearest(field: str, *rules: ChatRule | AccountSettings | None) -> Any:
    return next(
        (value for each in rules if each and (value := getattr(each, field)) is not None), None
    )


def is_off(*rules: ChatRule | None) -> bool:
    return nearest("enabled", *rules) is False or nearest("allow", *rules) is False


def topic_rules(group: GroupRule | None, thread: str) -> tuple[ChatRule | None, ...]:
    if not (group and thread):
        return ()
    return entry_for(group.topics, thread), entry_for(group.topics, "*")


def style_of(channel: str, rules: AccountSettings) -> str:
    """The setting that holds a channel's groups: `guilds`, `channels` or `groups`."""
    if rules.guilds is not None or isinstance(rules.channels, dict):
        return "channels" if rules.guilds is None else "guilds"
    if rules.groups is not None or rules.group_allow_from is not None:
        return "groups"
    return {"discord": "guilds", "slack": "channels"}.get(channel, "groups")


class GroupCheck:
    """A channel that `is_configured` has a section, and then a mention is needed by default."""

    def __init__(
        self, rules: AccountSettings, sender: Sender, expand: Expand, *, is_configured: bool
    ) -> None:
        self._rules, self._sender, self._expand = rules, sender, expand
        self._id = sender.group or ""
        self._is_configured = is_configured

    def access(self) -> Access | None:
        """None if the sender is refused."""
        rules, sender = self._rules, self._sender
        style = style_of(sender.channel, rules) if self._is_configured else "groups"
        if style != "groups" and sender.is_group_dm:
            return self._group_dm()
        if rules.group_policy == "disabled":
            return None
        if style == "groups":
            return (
                None if rules.teams and not self._guild(rules.teams, sender.team) else self._plain()
            )
        return self._slack() if style == "channels" else self._guild(rules.guilds, sender.guild)

    def _has(self, entries: SenderList, *, wildcard: bool = True) -> bool:
        return has_sender(self._expand(entries or ()), self._sender, wildcard=wildcard)

    def _is_member(self, users: SenderList, roles: SenderList) -> bool:
        return self._has(users) or has_role(self._expand(roles or ()), self._sender)

    def _admitted(self, is_listed: bool, *rules: ChatRule | None) -> Access:
        needs_mention = nearest("require_mention", *rules, self._rules)
        return Access(
            is_listed,
            self._is_configured if needs_mention is None else needs_mention,
            system_prompt=nearest("system_prompt", *rules) or "",
        )

    def _plain(self) -> Access | None:
        """Telegram's rules, which the networks without rules of their own share."""
        rules, channel = self._rules, self._sender.channel
        named, others = entry_for(rules.groups, self._id), entry_for(rules.groups, "*")
        group = named or others
        levels = (*topic_rules(group, self._sender.thread), group)
        if is_off(group) or is_off(*levels) or (rules.groups and not group):
            return None
        own = nearest("allow_from", *levels)
        own = nearest("group_allow_from", *levels) if own is None else own
        users, roles = nearest("users", *levels), nearest("roles", *levels)
        if (own is not None and not self._has(own)) or (
            (users or roles) and not self._is_member(users, roles)
        ):
            return None
        if rules.group_sender_allow_from and not self._has(rules.group_sender_allow_from):
            return None
        policy = nearest("group_policy", *levels, rules)
        listed = next(
            (each for each in (own, users or None, rules.group_allow_from) if each is not None),
            None,
        )
        if listed is None or (not listed and channel == "whatsapp"):
            listed = rules.allow_from if policy else None
        if policy == "disabled" or (
            channel == "telegram" and rules.group_policy == "allowlist" and not group
        ):
            return None
        if policy != "open" and (policy or listed is not None):
            is_open_by_name = not listed and named is not None and channel != "whatsapp"
            if not (is_open_by_name or self._has(listed) or roles):
                return None
        commanders = rules.allow_from if channel == "whatsapp" else listed or rules.allow_from
        access = self._admitted(self._has(commanders), *levels, others)
        return replace(access, agent_id=nearest("agent_id", *levels[:-1]) or "")

    def _guild(self, guilds: Mapping[str, GuildRule] | None, guild_id: str) -> Access | None:
        guild, sender = entry_for(guilds, guild_id, "*"), self._sender
        if guild is None:
            is_open = self._rules.group_policy == "open" and not guilds
            return (
                self._admitted(self._has(self._rules.allow_from, wildcard=False))
                if is_open
                else None
            )
        thread = sender.thread if sender.channel == "discord" else ""
        own = entry_for(guild.channels, thread, self._id, sender.parent, "*")
        if is_off(guild) or is_off(own) or (guild.channels and own is None):
            return None
        users, roles = nearest("users", own, guild), nearest("roles", own, guild)
        is_member = self._is_member(users, roles)
        if (users or roles) and not is_member:
            return None
        is_listed = is_member or self._has(self._rules.allow_from, wildcard=False)
        return self._admitted(is_listed, own, guild)

    def _slack(self) -> Access | None:
        rules, chat, team = self._rules, self._id, self._sender.team
        entries = rules.channels if isinstance(rules.channels, dict) else None
        names = (f"team:{team}:channel:{chat}" if team else ""), chat, f"channel:{chat}"
        levels = entry_for(entries, *names), entry_for(entries, "*")
        if is_off(*levels) or not (any(levels) or rules.group_policy == "open"):
            return None
        users = nearest("users", *levels)
        if users and not self._has(users):
            return None
        return self._admitted(bool(users) or self._has(rules.allow_from), *levels)

    def _group_dm(self) -> Access | None:
        dm, is_listed = self._rules.dm or DmSettings(), self._has(self._rules.allow_from)
        chats = {each.removeprefix("channel:") for each in self._expand(dm.group_channels)}
        if not dm.group_enabled or (dm.group_channels and chats.isdisjoint((self._id, "*"))):
            return None
        return Access(is_listed) if is_listed or self._sender.channel != "slack" else None
