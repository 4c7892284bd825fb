"""The settings of model turns and background work. Only the gateway reads them."""

from typing import Annotated, Literal

from msgspec import Meta, field

from openclaw.config.quantities import parse_duration
from openclaw.config.section import Section

Positive = Annotated[int, Meta(ge=1, le=2**31)]
Count = Annotated[int, Meta(ge=0, le=2**31)]
QueueMode = Literal["steer", "followup", "collect", "interrupt"]


class Compatibility(Section, frozen=True):
    supports_tools: bool = True


class ModelLimits(Section, frozen=True):
    id: str
    max_tokens: Positive | None = None
    reasoning: bool = False
    compat: Compatibility = field(default_factory=Compatibility)


class Provider(Section, frozen=True):
    base_url: str = ""
    # Read for a turn: a missing key must stop that provider's turns, and nothing else.
    api_key: object = None
    headers: object = None
    api: str = "openai-completions"
    timeout_seconds: Positive = 120  # of silence
    models: tuple[ModelLimits, ...] = ()


class Providers(Section, frozen=True):
    providers: dict[str, Provider] = field(default_factory=dict)


class MemoryFlush(Section, frozen=True):
    enabled: bool = True
    soft_threshold_tokens: Count = 4000
    model: str = ""


class Compaction(Section, frozen=True):
    enabled: bool = True
    keep_recent_tokens: Positive = 20_000
    timeout_seconds: Positive = 180
    model: str = ""
    memory_flush: MemoryFlush = field(default_factory=MemoryFlush)


class ToolFilter(Section, frozen=True):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class HardClear(Section, frozen=True):
    enabled: bool = True
    placeholder: str = "[An old tool result was left out.]"


class Pruning(Section, frozen=True):
    mode: Literal["off", "cache-ttl"] = "off"
    ttl: str | int = "5m"
    tools: ToolFilter = field(default_factory=ToolFilter)
    hard_clear: HardClear = field(default_factory=HardClear)

    def __post_init__(self) -> None:
        parse_duration(self.ttl, "m")


class Heartbeat(Section, frozen=True):
    every: str | int = "30m"
    prompt: str = ""
    model: str = ""
    target: str = "last"
    to: str = ""
    account_id: str = ""

    def __post_init__(self) -> None:
        parse_duration(self.every, "m")


class AgentWork(Section, frozen=True):
    id: str = ""
    workspace: str = ""
    heartbeat: Heartbeat | None = None


class WorkDefaults(AgentWork, frozen=True):
    timeout_seconds: Count = 600
    max_concurrent: Positive = 4096
    bootstrap_max_chars: Positive = 20_000
    compaction: Compaction = field(default_factory=Compaction)
    context_pruning: Pruning = field(default_factory=Pruning)


class AgentsWork(Section, frozen=True):
    defaults: WorkDefaults = field(default_factory=WorkDefaults)
    entries: dict[str, AgentWork] = field(default_factory=dict)
    list: tuple[AgentWork, ...] = ()


class Queue(Section, frozen=True):
    mode: QueueMode = "followup"
    by_channel: dict[str, QueueMode] = field(default_factory=dict)
    cap: Positive = 20


class Messages(Section, frozen=True):
    queue: Queue = field(default_factory=Queue)


class Hooks(Section, frozen=True):
    enabled: bool = False
    token: str = ""
    path: str = "/hooks"
    default_session_key: str = ""
    allow_request_session_key: bool = False
    allowed_session_key_prefixes: tuple[str, ...] = ()
    allowed_agent_ids: tuple[str, ...] = ("*",)

    def __post_init__(self) -> None:
        if self.enabled and not self.token.strip():
            raise ValueError("hooks.enabled needs hooks.token")


class Cron(Section, frozen=True):
    enabled: bool = True


class TurnSettings(Section, frozen=True):
    models: Providers = field(default_factory=Providers)
    agents: AgentsWork = field(default_factory=AgentsWork)
    messages: Messages = field(default_factory=Messages)
    hooks: Hooks = field(default_factory=Hooks)
    cron: Cron = field(default_factory=Cron)
