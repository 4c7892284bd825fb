"""The settings of session tools, sub-agents and recall."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, field

from openclaw.config import ids
from openclaw.config.section import Section

Reach = Literal["self", "tree", "agent", "all"]


class ToolPolicy(Section, frozen=True):
    profile: Literal["minimal", "coding", "messaging", "full"] | None = None
    allow: tuple[str, ...] = ()
    also_allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class ToolPolicies(ToolPolicy, frozen=True):
    by_provider: dict[str, ToolPolicy] = field(default_factory=dict)
    tools_by_sender: dict[str, ToolPolicy] = field(default_factory=dict)


class SessionTools(Section, frozen=True):
    visibility: Reach = "tree"


class AgentToAgent(Section, frozen=True):
    enabled: bool = False
    allow: tuple[str, ...] = ()


class SubagentTools(Section, frozen=True):
    tools: ToolPolicy = field(default_factory=ToolPolicy)


class Tools(ToolPolicies, frozen=True):
    sessions: SessionTools = field(default_factory=SessionTools)
    agent_to_agent: AgentToAgent = field(default_factory=AgentToAgent)
    subagents: SubagentTools = field(default_factory=SubagentTools)


class MemorySearch(Section, frozen=True):
    remember_across_conversations: bool | None = None


class Memory(Section, frozen=True):
    search: MemorySearch = field(default_factory=MemorySearch)


class Subagents(Section, frozen=True):
    allow_agents: tuple[str, ...] | None = None


class SubagentDefaults(Subagents, frozen=True):
    max_spawn_depth: Annotated[int, Meta(ge=1, le=5)] = 1
    max_children_per_agent: Annotated[int, Meta(ge=1, le=20)] = 5


class Sandbox(Section, frozen=True):
    mode: Literal["off", "non-main", "all"] | None = None
    session_tools_visibility: Literal["spawned", "all"] | None = None


class AgentTools(Section, frozen=True):
    id: str = ""
    tools: ToolPolicies = field(default_factory=ToolPolicies)
    memory: Memory = field(default_factory=Memory)
    subagents: Subagents = field(default_factory=Subagents)
    sandbox: Sandbox = field(default_factory=Sandbox)


class ToolDefaults(Section, frozen=True):
    subagents: SubagentDefaults = field(default_factory=SubagentDefaults)
    sandbox: Sandbox = field(default_factory=Sandbox)


class AgentsTools(Section, frozen=True):
    defaults: ToolDefaults = field(default_factory=ToolDefaults)
    entries: dict[str, AgentTools] = field(default_factory=dict)
    list: tuple[AgentTools, ...] = ()


class GroupTools(Section, frozen=True):
    tools: ToolPolicy = field(default_factory=ToolPolicy)
    tools_by_sender: dict[str, ToolPolicy] = field(default_factory=dict)


class GuildTools(GroupTools, frozen=True):
    channels: dict[str, GroupTools] = field(default_factory=dict)


class AccountTools(Section, frozen=True):
    groups: dict[str, GroupTools] = field(default_factory=dict)
    rooms: dict[str, GroupTools] = field(default_factory=dict)
    direct: dict[str, GroupTools] = field(default_factory=dict)
    guilds: dict[str, GuildTools] = field(default_factory=dict)
    teams: dict[str, GuildTools] = field(default_factory=dict)
    channels: dict[str, GroupTools] | tuple[str, ...] = ()

    def of_groups(self) -> Iterator[GroupTools]:
        yield from (*self.groups.values(), *self.rooms.values())
        for guild in (*self.guilds.values(), *self.teams.values()):
            yield from (guild, *guild.channels.values())
        yield from self.channels.values() if isinstance(self.channels, dict) else ()


class ChannelTools(AccountTools, frozen=True):
    accounts: dict[str, AccountTools] = field(default_factory=dict)


class ToolSettings(Section, frozen=True):
    tools: Tools = field(default_factory=Tools)
    memory: Memory = field(default_factory=Memory)
    agents: AgentsTools = field(default_factory=AgentsTools)
    channels: dict[str, ChannelTools] = field(default_factory=dict)

    @cached_property
    def _agents(self) -> dict[str, AgentTools]:
        return ids.by_agent_id(self.agents.entries, self.agents.list)

    def of_agent(self, agent_id: str) -> AgentTools:
        return self._agents.get(agent_id, _NO_SETTINGS)

    def recalls(self, agent_id: str) -> bool:
        own = self.of_agent(agent_id).memory.search.remember_across_conversations
        return bool(self.memory.search.remember_across_conversations if own is None else own)


_NO_SETTINGS = AgentTools()
