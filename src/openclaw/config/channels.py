"""The settings that say who may write on a channel, and whether a mention is needed."""

from typing import Literal

from msgspec import field

from openclaw.config.section import Section

SenderId = str | int
SenderList = tuple[SenderId, ...] | None
DmPolicy = Literal["pairing", "allowlist", "open", "disabled"]
GroupPolicy = Literal["allowlist", "open", "disabled"]


NOT_CHANNELS = ("defaults", "modelByChannel")  # These stand among the channels' sections.


class ChatRule(Section, frozen=True):
    """The entry of one topic, channel or DM. None leaves a setting to the level above."""

    enabled: bool | None = None
    allow: bool | None = None  # the older name of `enabled`
    allow_from: SenderList = None
    group_allow_from: SenderList = None  # another name of `allow_from`
    users: SenderList = None
    roles: SenderList = None
    require_mention: bool | None = None
    group_policy: GroupPolicy | None = None
    agent_id: str | None = None
    system_prompt: str | None = None


class GroupRule(ChatRule, frozen=True):
    topics: dict[str, ChatRule] = field(default_factory=dict)


class GuildRule(ChatRule, frozen=True):
    channels: dict[str, ChatRule] = field(default_factory=dict)


class DirectRule(GroupRule, frozen=True):
    dm_policy: DmPolicy | None = None
    require_topic: bool = False


class DmSettings(Section, frozen=True):
    enabled: bool = True
    policy: DmPolicy | None = None
    allow_from: SenderList = None
    group_enabled: bool = False
    group_channels: tuple[SenderId, ...] = ()


class MentionScope(Section, frozen=True):
    mode: Literal["allow", "deny"] = "allow"
    allow_in: tuple[SenderId, ...] = ()
    deny_in: tuple[SenderId, ...] = ()


class AccountSettings(Section, frozen=True):
    enabled: bool = True
    dm_policy: DmPolicy | None = None
    allow_from: SenderList = None
    dm: DmSettings | None = None
    direct: dict[str, DirectRule] | None = None
    group_policy: GroupPolicy | None = None
    group_allow_from: SenderList = None
    group_sender_allow_from: SenderList = None
    groups: dict[str, GroupRule] | None = None
    rooms: dict[str, GroupRule] | None = None
    guilds: dict[str, GuildRule] | None = None
    teams: dict[str, GuildRule] | None = None
    channels: dict[str, ChatRule] | tuple[str, ...] | None = None  # IRC lists those that it joins.
    require_mention: bool | None = None
    mention_patterns: MentionScope | tuple[str, ...] | None = None


class ChannelSettings(AccountSettings, frozen=True):
    accounts: dict[str, AccountSettings] = field(default_factory=dict)
    default_account: str = ""


class AccessGroup(Section, frozen=True):
    type: str = ""
    members: dict[str, tuple[SenderId, ...]] = field(default_factory=dict)
