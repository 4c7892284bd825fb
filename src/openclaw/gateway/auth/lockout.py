"""Slows down the guessing of credentials."""

from msgspec import Struct

from openclaw.config.gateway import RateLimit

_CALLERS_MAX = 10_000


class _Failures(Struct):
    times: list[int]
    locked_until: int = 0


class Lockout:
    def __init__(self) -> None:
        self._callers: dict[str, _Failures] = {}

    def wait_ms(self, peer: str, now: int) -> int:
        record = self._callers.get(peer)
        return max(0, record.locked_until - now) if record else 0

    def note_failure(self, peer: str, now: int, limit: RateLimit) -> None:
        record = self._callers.pop(peer, _Failures([]))
        self._callers[peer] = record
        record.times = [at for at in record.times if at > now - limit.window_ms] + [now]
        if len(record.times) >= limit.max_attempts:
            record.times, record.locked_until = [], now + limit.lockout_ms
        if len(self._callers) > _CALLERS_MAX:
            del self._callers[next(iter(self._callers))]
