"""The `session` section."""

from typing import Annotated, Literal

from msgspec import Meta, field

from openclaw.config.retention import MaintenanceSettings
from openclaw.config.section import Ignored, StrictSection

DmScope = Literal["main", "per-peer", "per-channel-peer", "per-account-channel-peer"]
SendAction = Literal["allow", "deny"]


class ResetSettings(StrictSection, frozen=True):
    mode: Literal["none", "daily", "idle"] | None = None
    at_hour: Annotated[int, Meta(ge=0, le=23)] | None = None
    idle_minutes: Annotated[int, Meta(ge=1)] | None = None


class ResetByType(StrictSection, frozen=True):
    direct: ResetSettings | None = None
    group: ResetSettings | None = None
    thread: ResetSettings | None = None


class SendMatch(StrictSection, frozen=True):
    channel: str = ""
    chat_type: Literal["direct", "group", "channel"] | None = None
    key_prefix: str = ""
    raw_key_prefix: str = ""


class SendRule(StrictSection, frozen=True):
    action: SendAction
    match: SendMatch = field(default_factory=SendMatch)


class SendPolicy(StrictSection, frozen=True):
    default: SendAction = "allow"
    rules: tuple[SendRule, ...] = ()


class SessionSettings(StrictSection, frozen=True):
    scope: Literal["per-sender", "global"] = "per-sender"
    dm_scope: DmScope | None = None
    identity_links: dict[str, tuple[str, ...]] = field(default_factory=dict)
    main_key: str = ""
    store: str = ""
    reset_triggers: tuple[str, ...] = ()
    reset: ResetSettings | None = None
    reset_by_type: ResetByType = field(default_factory=ResetByType)
    reset_by_channel: dict[str, ResetSettings] = field(default_factory=dict)
    send_policy: SendPolicy | None = None
    maintenance: MaintenanceSettings = field(default_factory=MaintenanceSettings)
    thread_bindings: Ignored | None = None
    sharing: Ignored | None = None
    group_scope: Ignored | None = None
    notify_on_create: Ignored | None = None
