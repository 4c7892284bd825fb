"""Slows down the guessing of credentials."""

from msgspec import Struct

from openclaw.config.gateway import RateLimit

_CALLERS_MAX = 10_000


class _Record(Struct):
    failures: list[int]
    locked_until: int = 0


class Lockout:
    def __init__(self) -> None:
        self._callers: dict[str, _Record] = {}

    def wait_ms(self, caller: str, now: int) -> int:
        record = self._callers.get(caller)
        return max(0, record.locked_until - now) if record else 0

    def note_failure(self, caller: str, now: int, limit: RateLimit) -> None:
        record = self._callers.pop(caller, _Record([]))
        self._callers[caller] = record
        record.failures = [at for at in record.failures if at > now - limit.window_ms] + [now]
        if len(record.failures) >= limit.max_attempts:
            record.failures, record.locked_until = [], now + limit.lockout_ms
        if len(self._callers) > _CALLERS_MAX:
            del self._callers[next(iter(self._callers))]
