"""Maintenance while the gateway runs. Only a write sets it off, and it runs in the background."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

from openclaw import clock
from openclaw.config.retention import Retention
from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.maintenance.jobs import BackgroundCleanupJob, Job
from openclaw.maintenance.plan import is_due
from openclaw.store.opening import open_at

_log = logging.getLogger("openclaw.gateway")
_PAUSE_SECONDS = 10
_THOROUGH_SECONDS = 30 * 60


class BackgroundMaintenance:
    def __init__(
        self,
        retention: Callable[[], Retention],
        perform: Callable[[Job], Awaitable[Any]],
        on_removal: Callable[[], None],
    ) -> None:
        self.removed = 0
        self._retention, self._perform, self._on_removal = retention, perform, on_removal
        self._written: dict[StoreWriter, str] = {}  # the key written last
        self._thorough_at: dict[StoreWriter, float] = {}
        self._warned: dict[StoreWriter, float] = {}
        self._has_writes = asyncio.Event()

    def note_write(self, writer: StoreWriter, key: str) -> None:
        self._written[writer] = key
        self._has_writes.set()

    def forget_writes(self) -> None:
        self._written.clear()

    async def run(self) -> None:
        while await self._has_writes.wait():
            self._has_writes.clear()
            written, self._written = self._written, {}
            for writer, key in written.items():
                try:
                    await self._maintain(writer, key)
                except (OpenClawError, OSError) as error:
                    _log.error("maintenance of agent %s failed: %s", writer.agent_id, error)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _maintain(self, writer: StoreWriter, key: str) -> None:
        retention, now = self._retention(), time.monotonic()
        has_limits = retention.budget_is_set or retention.archive_retention_ms
        last = self._thorough_at.setdefault(writer, -_THOROUGH_SECONDS if has_limits else now)
        is_thorough = now - last >= _THOROUGH_SECONDS
        if not (is_thorough or await asyncio.to_thread(_is_due, writer, retention)):
            return
        if retention.mode == "warn" and not is_thorough:
            self._warn(writer, ["sessions are due for `openclaw sessions cleanup --enforce`"])
            return
        if is_thorough:
            self._thorough_at[writer] = now
        result = await self._perform(BackgroundCleanupJob(writer.location, (key,), is_thorough))
        if removed := result["removed"]:
            self.removed += removed
            self._on_removal()
            _log.info("moved %d sessions of agent %s into a pack", removed, writer.agent_id)
        self._warn(writer, result["warnings"])

    def _warn(self, writer: StoreWriter, warnings: list[str]) -> None:
        now = time.monotonic()
        if warnings and now - self._warned.get(writer, -_THOROUGH_SECONDS) >= _THOROUGH_SECONDS:
            self._warned[writer] = now
            _log.warning("agent %s: %s", writer.agent_id, "; ".join(warnings))


def _is_due(writer: StoreWriter, retention: Retention) -> bool:
    # This runs in a thread, because it scans all protected rows older than the first prunable one.
    with open_at(writer.location) as store:
        return is_due(store, retention, clock.now_ms())
