"""The time by which cron jobs come due."""

import time

from openclaw import clock

_JUMP_MS_MIN = 2000
_SETTLE_MS = 5000


class SteadyClock:
    """The wall clock, except that a jump ahead counts only once it has lasted a few seconds."""

    def __init__(self) -> None:
        self._trusted = self._seen = self._used = clock.now_ms() - _monotonic_ms()
        self._seen_at = 0
        self.jumps = 0  # how often `now_ms` has jumped

    def now_ms(self) -> int:
        # Each reading of the wall clock is kept as its offset from the monotonic clock.
        monotonic, wall = _monotonic_ms(), clock.now_ms()
        offset = wall - monotonic
        if abs(offset - self._seen) >= _JUMP_MS_MIN:
            self._seen_at = monotonic
        self._seen = offset
        if abs(offset - self._trusted) < _JUMP_MS_MIN or monotonic - self._seen_at >= _SETTLE_MS:
            self._trusted = offset
        used = min(offset, self._trusted)
        self.jumps += abs(used - self._used) >= _JUMP_MS_MIN
        self._used = used
        return monotonic + used


def _monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000
