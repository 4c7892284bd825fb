"""Maintenance in the background of a gateway. A write sets it off, and so does `eraseAfter`."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from openclaw import clock
from openclaw.config.settings import Settings
from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.maintenance.cleanup import BackgroundResult
from openclaw.maintenance.jobs import BackgroundCleanupJob, Job
from openclaw.maintenance.plan import is_due
from openclaw.store.opening import open_at

_log = logging.getLogger("openclaw.gateway")
_PAUSE_SECONDS = 10
_IDLE_SECONDS = 30
_THOROUGH_SECONDS = 30 * 60


class BackgroundMaintenance:
    def __init__(
        self,
        settings: Callable[[], Settings],
        stores: Callable[[], list[StoreWriter]],
        perform: Callable[[Job], Awaitable[Any]],
        on_removal: Callable[[], None],
    ) -> None:
        self.removed, self.outcomes = 0, Counter(ok=0, error=0)
        self._settings, self._perform, self._on_removal = settings, perform, on_removal
        self._stores = stores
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
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_writes.wait(), _IDLE_SECONDS)
            self._has_writes.clear()
            written, self._written = self._overdue() | self._written, {}
            for writer, key in written.items():
                try:
                    await self._maintain(writer, key)
                except (OpenClawError, OSError) as error:
                    self.outcomes["error"] += 1
                    _log.error("maintenance of agent %s failed: %s", writer.agent_id, error)
            await asyncio.sleep(_PAUSE_SECONDS)

    def _overdue(self) -> dict[StoreWriter, str]:
        """A session must be erased in time even if nobody writes to its store any more."""
        if not self._settings().session.maintenance.retention.erase_after_ms:
            return {}
        due = time.monotonic() - _THOROUGH_SECONDS
        stores = (each for each in self._stores() if self._thorough_at.get(each, due) <= due)
        return {writer: "" for writer in stores if writer.has_store()}

    async def _maintain(self, writer: StoreWriter, key: str) -> None:
        settings, now = self._settings(), time.monotonic()
        retention = settings.session.maintenance.retention
        last = self._thorough_at.setdefault(
            writer, -_THOROUGH_SECONDS if retention.destroys else now
        )
        is_thorough = now - last >= _THOROUGH_SECONDS
        if not (is_thorough or await asyncio.to_thread(_is_due, writer, settings)):
            return
        if retention.mode == "warn" and not is_thorough:
            self._warn(writer, ["sessions are due for `openclaw sessions cleanup --enforce`"])
            return
        if is_thorough:
            self._thorough_at[writer] = now
        result = await self._perform(BackgroundCleanupJob(writer.location, (key,), is_thorough))
        done = msgspec.convert(result, BackgroundResult)
        self.outcomes["ok"] += 1
        if done.packed or done.destroyed:
            self.removed += done.packed + done.destroyed.sessions
            self._on_removal()
            text = "moved %d sessions of agent %s into a pack; destroyed for good: %s"
            _log.info(text, done.packed, writer.agent_id, done.destroyed.described())
        self._warn(writer, done.warnings)

    def _warn(self, writer: StoreWriter, warnings: list[str]) -> None:
        now = time.monotonic()
        if warnings and now - self._warned.get(writer, -_THOROUGH_SECONDS) >= _THOROUGH_SECONDS:
            self._warned[writer] = now
            _log.warning("agent %s: %s", writer.agent_id, "; ".join(warnings))


def _is_due(writer: StoreWriter, settings: Settings) -> bool:
    # This runs in a thread, because it scans all protected rows older than the first prunable one.
    with open_at(writer.location) as store:
        return is_due(store, settings, clock.now_ms())
