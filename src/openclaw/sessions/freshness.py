"""When a session is over, so that the next message starts a new one."""

from datetime import datetime, timedelta, tzinfo

from msgspec import Struct

from _fastcore.keys import fold
from openclaw.clock import MINUTE_MS
from openclaw.config.session import ResetSettings, SessionSettings
from openclaw.sessions.entry import Entry, Number

_DEFAULT_HOUR = 4


class ResetPolicy(Struct, frozen=True):
    mode: str
    at_hour: int
    idle_minutes: int | None
    configured: bool


class Freshness(Struct, frozen=True):
    fresh: bool
    reason: str | None = None
    daily_reset_at: int | None = None
    idle_expires_at: Number | None = None


_FRESH = Freshness(True)


def reset_type(key: str, *, is_group: bool = False, is_thread: bool = False) -> str:
    if is_thread or ":thread:" in key:
        return "thread"
    return "group" if is_group or ":group:" in key or ":channel:" in key else "direct"


def policy_for(session: SessionSettings, kind: str, channel: str) -> ResetPolicy:
    by_channel = {fold(name): block for name, block in session.reset_by_channel.items()}
    own = by_channel.get(fold(channel))
    base = own or session.reset
    typed: ResetSettings | None = None if own else getattr(session.reset_by_type, kind)
    if base is None and typed is None:
        return ResetPolicy("none", _DEFAULT_HOUR, None, False)
    base, override = base or ResetSettings(), typed or ResetSettings()
    inherited = base.mode if typed is None or base.mode == "idle" else None
    mode = override.mode or inherited or "daily"
    hours = (override.at_hour, base.at_hour, _DEFAULT_HOUR)
    hour = next(each for each in hours if each is not None)
    minutes = override.idle_minutes or base.idle_minutes or (0 if mode == "idle" else None)
    return ResetPolicy(mode, hour, minutes, True)


def daily_boundary(now: int, at_hour: int, zone: tzinfo | None = None) -> int:
    """The latest local `at_hour` o'clock that is not after now. No zone means the host's.

    When the clocks change, a repeated hour counts once, and a skipped one keeps the old offset.
    """
    today = datetime.fromtimestamp(now // 1000, zone)
    today = today.replace(hour=at_hour, minute=0, second=0, fold=0)
    boundaries = (int((today - timedelta(days)).timestamp()) * 1000 for days in range(3))
    return next(boundary for boundary in boundaries if boundary <= now)


def check_freshness(
    policy: ResetPolicy, entry: Entry, updated_at: int, now: int, zone: tzinfo | None = None
) -> Freshness:
    if updated_at == 0 or policy.mode == "none":
        return _FRESH if updated_at else Freshness(False)

    def first_valid(*times: Number | None) -> Number:
        return next((at for at in times if at is not None and 0 <= at <= now), 0)

    start = first_valid(entry.session_started_at, updated_at)
    last = first_valid(entry.last_interaction_at, start)
    daily = daily_boundary(now, policy.at_hour, zone) if policy.mode == "daily" else None
    idle = last + policy.idle_minutes * MINUTE_MS if policy.idle_minutes else None
    passed: list[tuple[Number, str]] = []
    if daily is not None and start < daily:
        passed.append((daily, "daily"))
    if idle is not None and now > idle:
        passed.append((idle, "idle"))
    return Freshness(not passed, min(passed)[1] if passed else None, daily, idle)
