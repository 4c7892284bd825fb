"""Maintenance while the gateway runs. Only a write sets it off, and it runs in the background."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from openclaw import clock
from openclaw.config.retention import Retention
from openclaw.engine.writer import Desk
from openclaw.errors import OpenClawError
from openclaw.maintenance.jobs import Operation, Upkeep
from openclaw.maintenance.plan import is_due
from openclaw.store.opening import open_at

_log = logging.getLogger("openclaw.gateway")
_PAUSE_SECONDS = 10
_THOROUGH_SECONDS = 30 * 60


class Upkeeper:
    def __init__(
        self,
        retention: Callable[[], Retention],
        perform: Callable[[Operation], Awaitable[Any]],
        on_removal: Callable[[], None],
    ) -> None:
        self.removed = 0
        self._retention, self._perform, self._on_removal = retention, perform, on_removal
        self._written: dict[Desk, str] = {}  # the key written last
        self._thorough_at: dict[Desk, float] = {}
        self._warned: dict[Desk, float] = {}
        self._has_writes = asyncio.Event()

    def note_write(self, desk: Desk, key: str) -> None:
        self._written[desk] = key
        self._has_writes.set()

    def forget_writes(self) -> None:
        self._written.clear()

    async def run(self) -> None:
        while await self._has_writes.wait():
            self._has_writes.clear()
            written, self._written = self._written, {}
            for desk, key in written.items():
                try:
                    await self._keep_up(desk, key)
                except (OpenClawError, OSError) as error:
                    _log.error("maintenance of agent %s failed: %s", desk.agent_id, error)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _keep_up(self, desk: Desk, key: str) -> None:
        retention, now = self._retention(), time.monotonic()
        has_limits = retention.budget_is_set or retention.archive_retention_ms
        last = self._thorough_at.setdefault(desk, -_THOROUGH_SECONDS if has_limits else now)
        is_thorough = now - last >= _THOROUGH_SECONDS
        if not (is_thorough or await asyncio.to_thread(_is_due, desk, retention)):
            return
        if retention.mode == "warn":
            self._warn(
                desk,
                ["sessions are due for `openclaw sessions cleanup --enforce`"] * (not is_thorough),
            )
            if not is_thorough:
                return
        if is_thorough:
            self._thorough_at[desk] = now
        result = await self._perform(Upkeep(desk.location, (key,), is_thorough))
        if result["removed"]:
            self.removed += result["removed"]
            self._on_removal()
            _log.info("moved %d sessions of agent %s into a pack", result["removed"], desk.agent_id)
        self._warn(desk, result["warnings"])

    def _warn(self, desk: Desk, warnings: list[str]) -> None:
        now = time.monotonic()
        if warnings and now - self._warned.get(desk, -_THOROUGH_SECONDS) >= _THOROUGH_SECONDS:
            self._warned[desk] = now
            _log.warning("agent %s: %s", desk.agent_id, "; ".join(warnings))


def _is_due(desk: Desk, retention: Retention) -> bool:
    # Off the loop: it steps over every protected row that is older than the first other one.
    with open_at(desk.location) as store:
        return is_due(store, retention, clock.now_ms())
