"""Keeps a clock that has jumped ahead from making everything look old enough to destroy."""

import msgspec
from msgspec import Struct

from openclaw.clock import DAY_MS, HOUR_MS
from openclaw.store.contract import Store

_STATE = "clock"


class Clock(Struct, array_like=True):
    """The times that the cleanups of one store have seen."""

    seen_at: int
    jumped_at: int = 0
    seen_before_jump: int = 0

    @classmethod
    def advanced(cls, store: Store, now: int, shortest_period_ms: int | None) -> "Clock":
        """The stored clock, moved on to `now`. A long pause cannot be told from a jump."""
        stored = store.state(_STATE)
        last = msgspec.json.decode(stored, type=cls) if stored else cls(now)
        if shortest_period_ms is None or now < last.jumped_at:
            return cls(now)
        tolerance = max(2 * HOUR_MS, shortest_period_ms // 4)
        if now - last.seen_at > tolerance:
            return cls(now, now, last.seen_at)
        is_settled = now - last.jumped_at >= min(DAY_MS, tolerance // 2)
        return cls(now) if is_settled else cls(now, last.jumped_at, last.seen_before_jump)

    @property
    def trusted_now(self) -> int:
        """Until a jump has stood for a while, only what was due before it is destroyed."""
        return self.seen_before_jump if self.jumped_at else self.seen_at

    def save(self, store: Store) -> None:
        store.set_state(_STATE, msgspec.json.encode(self))
