"""The settings of model turns and background work. Only the gateway reads them."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, field

from openclaw.config.providers import AuthOrder, Providers
from openclaw.config.quantities import parse_duration
from openclaw.config.section import Section, Word

Positive = Annotated[int, Meta(ge=1, le=2**31)]
Count = Annotated[int, Meta(ge=0, le=2**31)]
QueueMode = Literal["steer", "followup", "collect", "interrupt"]


def zone_named(name: str, setting: str) -> ZoneInfo:
    try:
        return ZoneInfo(name.strip())
    except (KeyError, ValueError, OSError):
        from zoneinfo import available_timezones  # It reads a directory tree.

        # JavaScript takes a zone's name in any case.
        for known in available_timezones():
            if known.lower() == name.strip().lower():
                return ZoneInfo(known)
        raise ValueError(f"{setting} must be a zone such as Europe/Paris") from None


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


class ActiveHours(Section, frozen=True):
    start: Annotated[str, Meta(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")] = "00:00"
    end: Annotated[str, Meta(pattern=r"^(([01]?\d|2[0-3]):[0-5]\d|24:00)$")] = "24:00"
    timezone: str = "user"  # or local, or a zone's name

    def __post_init__(self) -> None:
        if self.timezone.lower() not in ("user", "local"):
            zone_named(self.timezone, "timezone")


class Heartbeat(Section, frozen=True):
    every: str | int = "30m"
    prompt: str = ""
    model: str = ""
    target: Word = "last"
    to: str = ""
    account_id: str = ""
    active_hours: ActiveHours | None = None

    def __post_init__(self) -> None:
        parse_duration(self.every, "m")


class AgentTurnSettings(Section, frozen=True):
    id: str = ""
    workspace: str = ""
    agent_dir: str = ""
    thinking_default: str = ""
    heartbeat: Heartbeat | None = None


class TurnDefaults(AgentTurnSettings, frozen=True):
    user_timezone: str = ""
    timeout_seconds: Count = 600
    max_concurrent: Positive = 4096
    bootstrap_max_chars: Positive = 20_000
    compaction: Compaction = field(default_factory=Compaction)
    context_pruning: Pruning = field(default_factory=Pruning)

    def __post_init__(self) -> None:
        if self.user_timezone:
            zone_named(self.user_timezone, "userTimezone")


class AgentsTurnSettings(Section, frozen=True):
    defaults: TurnDefaults = field(default_factory=TurnDefaults)
    entries: dict[str, AgentTurnSettings] = field(default_factory=dict)
    list: tuple[AgentTurnSettings, ...] = ()


class QueueSettings(Section, frozen=True):
    mode: QueueMode = "followup"
    by_channel: dict[str, QueueMode] = field(default_factory=dict)
    cap: Positive = 20


class Messages(Section, frozen=True):
    queue: QueueSettings = field(default_factory=QueueSettings)
    response_usage: Word | dict[str, Word] = "off"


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


class CronSettings(Section, frozen=True):
    enabled: bool = True


class TurnSettings(Section, frozen=True):
    models: Providers = field(default_factory=Providers)
    agents: AgentsTurnSettings = field(default_factory=AgentsTurnSettings)
    messages: Messages = field(default_factory=Messages)
    hooks: Hooks = field(default_factory=Hooks)
    cron: CronSettings = field(default_factory=CronSettings)
    auth: AuthOrder = field(default_factory=AuthOrder)
