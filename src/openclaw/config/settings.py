"""All of `openclaw.json` that we read."""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, field

from _fastcore.keys import fold
from openclaw.config import ids
from openclaw.config.channels import AccessGroup, ChannelSettings, SenderId
from openclaw.config.retention import CronRetention
from openclaw.config.section import Section, Word
from openclaw.config.session import DmScope, SessionSettings


class ModelChoice(Section, frozen=True):
    primary: str = ""
    fallbacks: tuple[str, ...] | None = None


class ModelParams(Section, frozen=True):
    thinking: str | bool | dict[str, object] | None = None
    max_tokens: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    temperature: float | None = None
    cache_retention: Word = "short"


class ModelPolicy(Section, frozen=True):
    allow: tuple[str, ...] = ()


class ModelAlias(Section, frozen=True):
    alias: str = ""
    params: ModelParams = field(default_factory=ModelParams)


class AgentDefaults(Section, frozen=True):
    # Without a `model_policy`, the models listed here are the only ones allowed.
    models: dict[str, ModelAlias] = field(default_factory=dict)
    model_policy: ModelPolicy | None = None
    model: str | ModelChoice = ""
    context_tokens: int | None = None


class GroupChat(Section, frozen=True):
    mention_patterns: tuple[str, ...] | None = None


class MessagesSettings(Section, frozen=True):
    group_chat: GroupChat = field(default_factory=GroupChat)


class Identity(Section, frozen=True):
    name: str = ""
    emoji: str = ""


class AgentSettings(Section, frozen=True):
    id: str = ""  # in `agents.list` only
    default: bool = False
    model: str | ModelChoice = ""
    model_policy: ModelPolicy | None = None
    group_chat: GroupChat = field(default_factory=GroupChat)
    identity: Identity = field(default_factory=Identity)


class AgentsSettings(Section, frozen=True):
    defaults: AgentDefaults = field(default_factory=AgentDefaults)
    entries: dict[str, AgentSettings] = field(default_factory=dict)
    list: tuple[AgentSettings, ...] = ()


Price = Annotated[float, Meta(le=10**6)]


class Prices(Section, frozen=True):
    """In US dollars for a million tokens."""

    input: Price = 0
    output: Price = 0
    cache_read: Price = 0
    cache_write: Price = 0


class ModelSettings(Section, frozen=True):
    id: str
    context_window: int | None = None
    cost: Prices | None = None


class ProviderSettings(Section, frozen=True):
    models: tuple[ModelSettings, ...] = ()


class ModelsSettings(Section, frozen=True):
    providers: dict[str, ProviderSettings] = field(default_factory=dict)


class Peer(Section, frozen=True):
    kind: Literal["direct", "dm", "group", "channel"]
    id: SenderId


class BindingMatch(Section, frozen=True):
    channel: str = ""
    account_id: str = ""
    peer: Peer | None = None
    guild_id: SenderId = ""
    team_id: SenderId = ""
    roles: tuple[SenderId, ...] = ()


class BindingSession(Section, frozen=True):
    dm_scope: DmScope | None = None


class Binding(Section, frozen=True):
    agent_id: str = ""
    type: Word = "route"
    match: BindingMatch = field(default_factory=BindingMatch)
    session: BindingSession = field(default_factory=BindingSession)


class CommandsSettings(Section, frozen=True):
    owner_allow_from: tuple[SenderId, ...] = ()
    allow_from: dict[str, tuple[SenderId, ...]] = field(default_factory=dict)


class Migrations(Section, frozen=True):
    model_policy_allowlist: bool = False  # `agents.defaults.models` restricts nothing.


class ConfigMeta(Section, frozen=True):
    migrations: Migrations = field(default_factory=Migrations)


class Settings(Section, frozen=True):
    meta: ConfigMeta = field(default_factory=ConfigMeta)
    session: SessionSettings = field(default_factory=SessionSettings)
    agents: AgentsSettings = field(default_factory=AgentsSettings)
    models: ModelsSettings = field(default_factory=ModelsSettings)
    bindings: tuple[Binding, ...] = ()
    channels: dict[str, ChannelSettings] = field(default_factory=dict)
    access_groups: dict[str, AccessGroup] = field(default_factory=dict)
    messages: MessagesSettings = field(default_factory=MessagesSettings)
    commands: CommandsSettings = field(default_factory=CommandsSettings)
    cron: CronRetention = field(default_factory=CronRetention)

    @cached_property
    def roster(self) -> dict[str, AgentSettings]:
        """The configured agents by id, in the file's order."""
        roster = ids.by_agent_id(self.agents.entries, self.agents.list)
        return roster or {ids.MAIN_AGENT: AgentSettings()}

    @cached_property
    def default_agent(self) -> str:
        marked = (name for name, agent in self.roster.items() if agent.default)
        return next(marked, next(iter(self.roster)))

    def agent_or_default(self, name: str) -> str:
        agent_id = ids.agent_id(name)
        return agent_id if fold(name) and agent_id in self.roster else self.default_agent

    @cached_property
    def main_key(self) -> str:
        return fold(self.session.main_key) or "main"
