"""The settings by which one person's words can reach another."""

from collections.abc import Iterator

from _fastcore.keys import fold
from openclaw.config.loading import Config
from openclaw.config.settings import Settings
from openclaw.config.tools import ToolSettings
from openclaw.gateway.security.findings import Finding, Path, setting
from openclaw.gateway.security.senders import (
    ANY_CHANNEL,
    OWNER,
    AdmittedSender,
    Senders,
    are_several,
    described,
    listing,
)

_RECALL = "memory", "search", "rememberAcrossConversations"


def check(config: Config, senders: Senders) -> Iterator[Finding]:
    yield from _main_sessions(config.settings, senders)
    tools = config.read(ToolSettings)[0]
    yield from _recall(config.settings, tools, senders)
    yield from _visibility(tools, senders)
    yield from _unlisted(config.settings, tools, senders)


def _unlisted(settings: Settings, tools: ToolSettings, senders: Senders) -> Iterator[Finding]:
    """Check the channels that the config does not name, which the other checks take as unused."""
    ways = {
        "dmScope main": settings.session.dm_scope == "main",
        "tools.sessions.visibility": tools.tools.sessions.visibility in ("agent", "all"),
    }
    rules = senders.admission.rules_of(ANY_CHANNEL, "")
    is_open = rules.enabled and rules.dm_policy is None and rules.allow_from is None
    if is_open and any(ways.values()) and ANY_CHANNEL not in senders.channels:
        yield Finding(
            "channels.defaults.dm.shares",
            "warn",
            "A channel without settings would let a stranger read other conversations",
            "Whomever a bridge forwards from such a channel is admitted, and reaches other "
            f"people's words through {' and '.join(way for way, is_on in ways.items() if is_on)}.",
            setting((("channels", ANY_CHANNEL, "dmPolicy"), "allowlist")) + ".",
        )


def _main_sessions(settings: Settings, senders: Senders) -> Iterator[Finding]:
    by_agent: dict[str, list[AdmittedSender]] = {}
    for sender in senders.admitted:
        if sender.routed.dm_scope == "main":
            by_agent.setdefault(sender.routed.agent_id, []).append(sender)
    sharing = [sender for each in by_agent.values() if are_several(each) for sender in each]
    for channel in senders.channels:
        agents = {s.routed.agent_id for s in sharing if s.channel == channel and s.person != OWNER}
        if not agents:
            continue
        who = described([sender for sender in sharing if sender.routed.agent_id in agents])
        scopes = _main_scopes(settings, channel, agents)
        yield Finding(
            f"channels.{channel}.dm.scope_main_multiuser",
            "warn",
            f"DMs on {listing([channel])} share the main session with other people",
            f"With dmScope main, {who} may write in one conversation of agent "
            f"{', '.join(sorted(agents))}, so the model can tell each what the others said. "
            "Ids that are one person belong in session.identityLinks.",
            setting(*((path, "per-channel-peer") for path in scopes)) + ".",
        )


def _main_scopes(settings: Settings, channel: str, agents: set[str]) -> Iterator[Path]:
    if settings.session.dm_scope == "main":
        yield "session", "dmScope"
    for number, binding in enumerate(settings.bindings):
        if (
            binding.session.dm_scope == "main"
            and fold(binding.match.channel) == channel
            and settings.agent_or_default(binding.agent_id) in agents
        ):
            yield "bindings", number, "session", "dmScope"


def _recall(settings: Settings, tools: ToolSettings, senders: Senders) -> Iterator[Finding]:
    agents = list(filter(tools.recalls, settings.roster))
    if not agents or not are_several(senders.admitted):
        return
    effect = (
        "Each person recalls only their own conversations. In a main session that several share "
        "(dmScope main), the others can still ask about an answer that drew on the owner's."
    )
    yield Finding(
        "memory.recall_multiuser",
        "warn",
        "Recall is on while several people may write",
        f"Agent {', '.join(agents)} recalls other conversations, and "
        f"{described(senders.admitted)} may send DMs. {effect}",
        setting(*((path, False) for path in _recall_switches(tools))) + ".",
    )


def _recall_switches(tools: ToolSettings) -> Iterator[Path]:
    """Yield the paths of the settings that turn recall on."""
    agents = tools.agents
    levels = [
        ((), tools.memory),
        *((("agents", "entries", name), own.memory) for name, own in agents.entries.items()),
        *((("agents", "list", number), own.memory) for number, own in enumerate(agents.list)),
    ]
    for path, memory in levels:
        if memory.search.remember_across_conversations:
            yield *path, *_RECALL


def _visibility(tools: ToolSettings, senders: Senders) -> Iterator[Finding]:
    reach = tools.tools.sessions.visibility
    if reach not in ("agent", "all"):
        return
    if are_several(senders.admitted):
        who = f"{described(senders.admitted)} may send DMs"
    elif channels := senders.group_channels():
        who = f"other people may write in groups on {listing(channels)} (see groupPolicy)"
    else:
        return
    yield Finding(
        "tools.sessions.visibility_multiuser",
        "warn",
        "Session tools reach other people's conversations",
        f"tools.sessions.visibility is {reach}, and {who}. Each can ask the model to read the "
        "agent's other sessions, DMs included.",
        setting((("tools", "sessions", "visibility"), "tree")) + ".",
    )
