"""A cron job, and when it is due."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field
from tzlocal import get_localzone

from openclaw import clock, limits
from openclaw.config.turns import zone_named
from openclaw.errors import InvalidInputError
from openclaw.sessions.cron.expressions import next_time
from openclaw.sessions.entry import Route
from openclaw.sessions.models import Models

Text = Annotated[str, Meta(pattern=r"\S", max_length=limits.HOOK_BYTES_MAX)]


class _Tagged(Struct, rename="camel", tag_field="kind", omit_defaults=True):
    pass


class At(_Tagged, tag="at"):
    at: str

    def first_after(self, now: int) -> int | None:
        moment = clock.from_iso(self.at)
        if moment is None:
            raise InvalidInputError("schedule.at must be a time such as 2030-01-31T09:00:00Z")
        return moment if moment > now else None


class Every(_Tagged, tag="every"):
    every_ms: Annotated[int, Meta(ge=1000, le=3660 * clock.DAY_MS)]
    anchor_ms: Annotated[int, Meta(ge=0, le=limits.TIME_MS_MAX)] = 0

    def first_after(self, now: int) -> int:
        return max(self.anchor_ms, now + self.every_ms - (now - self.anchor_ms) % self.every_ms)


class Expression(_Tagged, tag="cron"):
    expr: Annotated[str, Meta(max_length=limits.ID_CHARS_MAX)]
    tz: str = ""

    def first_after(self, now: int) -> int | None:
        try:
            zone = zone_named(self.tz, "schedule.tz") if self.tz.strip() else get_localzone()
        except ValueError as error:
            raise InvalidInputError(str(error)) from None
        try:
            return next_time(self.expr, zone, now)
        except ValueError as error:
            raise InvalidInputError(
                f"schedule.expr is no cron expression such as `0 9 * * *`: {error}"
            ) from None


class Unsupported(_Tagged, tag="unsupported"):
    """An imported schedule or payload that cannot run here. It is kept for the operator to read."""

    original: Any = None

    def first_after(self, _now: int) -> None:
        return None


class SystemEvent(_Tagged, tag="systemEvent"):
    text: Annotated[str, Meta(pattern=r"\S", max_length=limits.NOTICE_CHARS_MAX)]


class AgentTurn(_Tagged, tag="agentTurn"):
    message: Text
    model: str = ""
    thinking: str = ""
    timeout_seconds: Annotated[int, Meta(ge=0, le=2**31)] | None = None
    tools_allow: tuple[str, ...] | None = None


class CronDelivery(Struct, rename="camel", omit_defaults=True):
    mode: Literal["announce", "none"]
    channel: str = "last"
    to: str = ""
    account_id: str | None = None
    thread_id: str | int | None = None

    @property
    def route(self) -> Route:
        return Route(self.channel, self.to, self.account_id, self.thread_id)


class CronState(Struct, rename="camel", omit_defaults=True):
    next_run_at_ms: int | None = None
    last_run_at_ms: int | None = None
    last_status: str | None = None
    last_error: str | None = None
    running: tuple[str, str] | None = None  # the session and the id of a run that has begun


class CronJob(Struct, rename="camel", kw_only=True):
    id: str = ""
    name: Annotated[str, Meta(pattern=r"\S", max_length=limits.LABEL_CHARS_MAX)]
    agent_id: str | None = None
    enabled: bool = True
    description: Annotated[str, Meta(max_length=limits.NOTICE_CHARS_MAX)] | UnsetType = UNSET
    delete_after_run: bool | UnsetType = UNSET
    disabled_reason: str | UnsetType = UNSET  # why an import has disabled it
    schedule: At | Every | Expression | Unsupported
    session_target: Annotated[
        str, Meta(pattern=r"^(main$|isolated$|session:.)", max_length=limits.KEY_CHARS_MAX)
    ]
    wake_mode: Literal["now", "next-heartbeat"] = "now"
    payload: SystemEvent | AgentTurn | Unsupported
    delivery: CronDelivery = field(default_factory=lambda: CronDelivery("announce"))
    created_at_ms: int = 0
    state: CronState = field(default_factory=CronState)

    def __post_init__(self) -> None:
        if isinstance(self.payload, AgentTurn if self.session_target == "main" else SystemEvent):
            raise ValueError("sessionTarget main takes a systemEvent, and the others an agentTurn")

    def refuse_unless_runnable(self, models: Models) -> None:
        for name, part in (("schedule", self.schedule), ("payload", self.payload)):
            if isinstance(part, Unsupported):
                kind = part.original.get("kind") if isinstance(part.original, dict) else None
                raise InvalidInputError(
                    f"its {name}, of the kind {kind}, cannot run here: give it another"
                )
        if isinstance(self.payload, AgentTurn) and self.payload.model:
            models.choose(self.payload.model, self.agent_id or "")

    def first_after(self, now: int) -> int | None:
        schedule = self.schedule
        if isinstance(schedule, Every) and schedule.anchor_ms == self.created_at_ms:
            # This anchor is no start time, even if the clock was ahead when the job was made.
            schedule = Every(schedule.every_ms, schedule.anchor_ms % schedule.every_ms)
        return schedule.first_after(now)

    def due_at(self, now: int) -> int | None:
        """The stored time of the next run, unless a clock that was ahead has stored it."""
        stored, last = self.state.next_run_at_ms, self.state.last_run_at_ms
        if (stored is not None and stored <= now) or (first := self.first_after(now)) is None:
            return stored
        if stored is None:  # A job whose only time is still to come has run too early.
            return first if last and last > first + clock.MINUTE_MS else None
        # One skipped time is left alone, or a small step back would repeat the latest run.
        return first if stored > (self.first_after(first) or stored) else stored
