"""Which tools a turn is offered, and how far they reach."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from _fastcore import flags
from _fastcore.glob import Globs
from _fastcore.keys import fold
from openclaw.config import ids
from openclaw.config.settings import Settings
from openclaw.config.tools import ToolPolicy, ToolSettings
from openclaw.sessions.entry import Entry
from openclaw.sessions.keys import is_main, subagent_depth
from openclaw.sessions.visibility import ToolViewer

TOOL_NAMES = (
    "sessions_list",
    "sessions_history",
    "sessions_search",
    "sessions_send",
    "sessions_spawn",
    "session_status",
)
_GROUPS = ("group:sessions", "group:openclaw")


def _fits(patterns: Iterable[str], *names: str) -> bool:
    return max(Globs(map(fold, patterns)).first(list(names))) >= 0


def depth_of(key: str, entry: Entry) -> int:
    return max(int(entry.spawn_depth or 0), subagent_depth(key))


class Permissions:
    def __init__(self, settings: Settings, tools: ToolSettings) -> None:
        self._settings, self._tools = settings, tools
        self.subagents = tools.agents.defaults.subagents
        self._names = lru_cache(256)(self._allowed_names)

    def offered(
        self, agent_id: str, key: str, bits: int, entry: Entry, model: tuple[str, str]
    ) -> tuple[str, ...]:
        depth = depth_of(key, entry) if bits & (flags.SUBAGENT | flags.SPAWNED) else 0
        if depth >= self.subagents.max_spawn_depth:
            return ()
        return self._names(agent_id, model, depth > 0, bool(bits & flags.GROUP_KIND))

    def _allowed_names(
        self, agent_id: str, model: tuple[str, str], is_child: bool, is_group: bool
    ) -> tuple[str, ...]:
        general, own = self._tools.tools, self._tools.of_agent(agent_id).tools
        also = (*general.also_allow, *own.also_allow)
        policies = [
            ToolPolicy(own.profile or general.profile, (), also),
            *(ToolPolicy(None, each.allow, each.also_allow, each.deny) for each in (general, own)),
        ]
        for each in (general, own):
            policies += filter(None, map(each.by_provider.get, (model[0], "/".join(model))))
            # A bridge names a sender only by id, so every per-sender policy applies to everyone.
            policies += each.tools_by_sender.values()
        policies += [general.subagents.tools] if is_child else ()
        policies += self._of_chats(is_group=is_group)
        return tuple(name for name in TOOL_NAMES if all(_allows(each, name) for each in policies))

    def _of_chats(self, *, is_group: bool) -> Iterator[ToolPolicy]:
        for channel in self._tools.channels.values():
            for account in (channel, *channel.accounts.values()):
                for group in account.of_groups() if is_group else account.direct.values():
                    yield from (group.tools, *group.tools_by_sender.values())

    def viewer(self, agent_id: str, key: str) -> ToolViewer:
        settings, reach = self._settings, self._tools.tools.sessions.visibility
        is_own_main = is_main(settings, key)
        sandboxed = self._is_sandboxed(agent_id, is_own_main=is_own_main)
        if sandboxed and reach != "self":
            reach = "tree"
        reads_groups = is_own_main and not sandboxed and settings.session.dm_scope in (None, "main")
        others = self._reachable_agents(agent_id) if reach == "all" else frozenset()
        return ToolViewer(key, agent_id, reach, reads_groups, others)

    def _is_sandboxed(self, agent_id: str, *, is_own_main: bool) -> bool:
        own, usual = self._tools.of_agent(agent_id).sandbox, self._tools.agents.defaults.sandbox
        mode = own.mode or usual.mode
        if (own.session_tools_visibility or usual.session_tools_visibility) == "all":
            return False
        return mode == "all" or (mode == "non-main" and not is_own_main)

    def _reachable_agents(self, agent_id: str) -> frozenset[str]:
        rule = self._tools.tools.agent_to_agent
        allowed = rule.allow or ("*",)
        if not (rule.enabled and _fits(allowed, agent_id)):
            return frozenset()
        return frozenset(name for name in self._settings.roster if _fits(allowed, name))

    def may_spawn_under(self, agent_id: str, other: str) -> bool:
        own = self._tools.of_agent(agent_id).subagents.allow_agents
        listed = (self.subagents.allow_agents or ()) if own is None else own
        is_listed = "*" in listed or other in map(ids.agent_id, listed)
        return other == agent_id or (is_listed and other in self._settings.roster)


def _allows(policy: ToolPolicy, name: str) -> bool:
    if _fits(policy.deny, name, *_GROUPS):
        return False
    if _fits(policy.also_allow, name, *_GROUPS):
        return True
    is_in_profile = policy.profile != "minimal" or name == "session_status"
    return is_in_profile and _fits(policy.allow or ("*",), name, *_GROUPS)


def permitted_by(patterns: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if patterns and _fits(patterns, name, *_GROUPS))
