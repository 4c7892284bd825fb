"""Everything that is derived from the config, built once for each version of the config."""

from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import cached_property, lru_cache, partial
from typing import Self

from msgspec.structs import replace

from openclaw.config import ids
from openclaw.config.loading import Config
from openclaw.config.tools import ToolSettings
from openclaw.config.turns import AgentTurnSettings, Heartbeat, TurnSettings, zone_named
from openclaw.engine import owner, pairing
from openclaw.engine.workspace import Workspace
from openclaw.errors import StoreError
from openclaw.sessions.access.admission import Admission
from openclaw.sessions.access.lists import Sender
from openclaw.sessions.access.mentions import MentionPatterns
from openclaw.sessions.entry import Entry
from openclaw.sessions.freshness import policy_for
from openclaw.sessions.models import Model, Models
from openclaw.sessions.permissions import Permissions
from openclaw.sessions.routing import Router
from openclaw.sessions.slash_commands import CommandParser
from openclaw.sessions.thinking import thinking_level
from openclaw.store.contract import Store

_NO_SETTINGS = AgentTurnSettings()


class Rules:
    def __init__(self, config: Config, reader: Callable[[str], Store | None] | None = None) -> None:
        """`reader` gives an agent's store, for a program that keeps its stores open."""
        self.config, self._reader = config, reader
        self.settings = settings = config.settings
        self.models = Models(settings)
        self.awaits_router = False  # An event loop sets this, and calls `load_router` in a thread.
        self._knows_owner_in: set[str] = set()
        self.admission = Admission(settings, self.is_approved)
        self.mentions = MentionPatterns(settings)
        self.commands = CommandParser(settings, self.models)
        self.reset_policy = lru_cache(256)(partial(policy_for, settings.session))
        self.workspace = lru_cache(None)(self._workspace)

    def is_approved(self, sender: Sender) -> bool:
        if self._reader is None:
            return pairing.is_approved_in(self.config, sender)
        store = self._reader(self.settings.default_agent)
        return bool(store and pairing.is_approved(store, sender))

    def checked(self) -> Self:
        """Raise now for a bad setting of turns or tools, which are otherwise read on use."""
        _ = self._agents, self.permissions
        return self

    @cached_property
    def router(self) -> Router:
        """Its first use reads the stores."""
        if self.awaits_router:
            raise StoreError("the database is not available yet: try again")
        return self._new_router()

    def load_router(self) -> None:
        if self.awaits_router:
            self.router, self.awaits_router = self._new_router(), False

    def _new_router(self) -> Router:
        return Router(self.settings, owner.recorded_ids(self.config))

    def owner_advice(self) -> str | None:
        """`People.owner_advice`, unless `dmScope` decides where DMs go or the store cannot say."""
        # With no channel there is nothing to advise on, so no store has to be opened.
        if self.settings.session.dm_scope is not None or not self.settings.channels:
            return None
        try:
            return self.router.people.owner_advice()
        except StoreError:
            return None  # The caller's own use of the store reports that.

    def record_owner(self, store: Store) -> None:
        """Call it in the transaction of each DM from the owner."""
        if store.path not in self._knows_owner_in:
            owner.record(store, self.router.people)
            self._knows_owner_in.add(store.path)

    @cached_property
    def turns(self) -> TurnSettings:
        return self.config.read(TurnSettings)[0]

    @cached_property
    def tools(self) -> ToolSettings:
        return self.config.read(ToolSettings)[0]

    @cached_property
    def permissions(self) -> Permissions:
        return Permissions(self.settings, self.tools)

    @cached_property
    def _agents(self) -> dict[str, AgentTurnSettings]:
        return ids.by_agent_id(self.turns.agents.entries, self.turns.agents.list)

    @cached_property
    def keeps_trajectories(self) -> bool:
        return self.config.variables.get("OPENCLAW_TRAJECTORY") not in ("0", "false", "off")

    def agent_directories(self, agent_id: str) -> list[str]:
        """Where Node keeps an agent's credentials: its own directory, then the main agent's."""
        paths, agents = self.config.paths, (agent_id, self.settings.default_agent, ids.MAIN_AGENT)
        named = ((name, self._agent(name).agent_dir) for name in dict.fromkeys(agents))
        return [paths.expand(path or f"{paths.state}/agents/{name}/agent") for name, path in named]

    def _agent(self, agent_id: str) -> AgentTurnSettings:
        return self._agents.get(agent_id, _NO_SETTINGS)

    def thinking(self, agent_id: str, entry: Entry, model: Model) -> str:
        """A session's thinking level, or "" if that is left to the provider."""
        own, shared = self._agent(agent_id), self.turns.agents.defaults
        by_model = self.models.params(model).thinking
        names = entry.thinking_level, own.thinking_default, by_model, shared.thinking_default
        return next(
            filter(None, (thinking_level(each) for each in names if each not in (None, ""))), ""
        )

    @cached_property
    def zone(self) -> tzinfo:
        """The zone of the people who write."""
        from tzlocal import get_localzone  # Only a gateway needs it.

        name = self.turns.agents.defaults.user_timezone
        return zone_named(name, "userTimezone") if name else get_localzone()

    def local_time(self, at: int) -> str:
        return f"{datetime.fromtimestamp(at // 1000, self.zone):%A, %Y-%m-%d %H:%M %Z}"

    def _workspace(self, agent_id: str) -> Workspace:
        defaults, paths = self.turns.agents.defaults, self.config.paths
        path = self._agent(agent_id).workspace
        if agent_id == self.settings.default_agent:
            path = path or defaults.workspace or f"{paths.state}/workspace"
        elif defaults.workspace:
            path = path or f"{defaults.workspace}/{agent_id}"
        path = paths.expand(path or f"{paths.state}/workspace-{agent_id}")
        return Workspace(path, defaults.bootstrap_max_chars)

    @cached_property
    def heartbeat_agents(self) -> list[str]:
        """The agents with a heartbeat of their own, else the default one."""
        own = [name for name, agent in self._agents.items() if agent.heartbeat]
        return own or [self.settings.default_agent]

    def heartbeat(self, agent_id: str) -> Heartbeat:
        own, shared = self._agent(agent_id).heartbeat, self.turns.agents.defaults.heartbeat
        if own and shared and not own.active_hours:
            return replace(own, active_hours=shared.active_hours)
        return own or shared or Heartbeat()
