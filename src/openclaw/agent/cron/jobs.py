"""A cron job, and when it is due."""

from datetime import UTC, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from msgspec import Meta, Struct, field
from tzlocal import get_localzone

from openclaw import clock, limits
from openclaw.errors import InvalidInputError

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
            zone = ZoneInfo(self.tz) if self.tz else get_localzone()
        except (KeyError, ValueError, OSError):
            raise InvalidInputError("schedule.tz must be a zone such as Europe/Paris") from None
        try:
            start = datetime.fromtimestamp(now // 1000, UTC).astimezone(zone)
            moment = next(CronSim(self.expr, start), None)
        except CronSimError as error:
            raise InvalidInputError(
                f"schedule.expr is no cron expression such as `0 9 * * *`: {error}"
            ) from None
        return int(moment.timestamp()) * 1000 if moment else None


class SystemEvent(_Tagged, tag="systemEvent"):
    text: Annotated[str, Meta(pattern=r"\S", max_length=limits.NOTICE_CHARS_MAX)]


class AgentTurn(_Tagged, tag="agentTurn"):
    message: Text
    model: str = ""
    thinking: str = ""
    timeout_seconds: Annotated[int, Meta(ge=0, le=2**31)] | None = None


class CronDelivery(Struct, rename="camel", omit_defaults=True):
    mode: Literal["announce", "none"]
    channel: str = "last"
    to: str = ""
    account_id: str | None = None


class CronState(Struct, rename="camel", omit_defaults=True):
    next_run_at_ms: int | None = None
    last_run_at_ms: int | None = None
    last_status: str | None = None


class CronJob(Struct, rename="camel", kw_only=True):
    id: str = ""
    name: Annotated[str, Meta(pattern=r"\S", max_length=limits.LABEL_CHARS_MAX)]
    agent_id: str | None = None
    enabled: bool = True
    schedule: At | Every | Expression
    session_target: Annotated[
        str, Meta(pattern=r"^(main$|isolated$|session:.)", max_length=limits.KEY_CHARS_MAX)
    ]
    wake_mode: Literal["now", "next-heartbeat"] = "now"
    payload: SystemEvent | AgentTurn
    delivery: CronDelivery = field(default_factory=lambda: CronDelivery("announce"))
    created_at_ms: int = 0
    state: CronState = field(default_factory=CronState)

    def __post_init__(self) -> None:
        if (self.session_target == "main") != isinstance(self.payload, SystemEvent):
            raise ValueError("sessionTarget main takes a systemEvent, and the others an agentTurn")
        if (self.delivery.channel != "last") != bool(self.delivery.to):
            raise ValueError("delivery.channel and delivery.to go together")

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
