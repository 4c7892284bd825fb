"""Keeps the search indexes up to date in the background."""

import asyncio
import logging
from collections.abc import Iterable
from time import monotonic

from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.gateway.jobs.process import JobProcess
from openclaw.maintenance.jobs import IndexJob

_log = logging.getLogger("openclaw.gateway")
# Indexing many messages together costs less, and a search reads the newest ones by itself.
_PAUSE_SECONDS = 3
_PAUSE_AFTER_FAILURE_SECONDS = 60
# Indexing would take a core from a burst of writes, so it waits for the burst to end.
_BURST_REQUESTS_PER_SECOND = 2000
_BURST_WAIT_SECONDS_MAX = 60
_SEARCH_WAIT_SECONDS = 3  # from the start of a job, so that a long one delays only a few searches
_FOLD_STEPS_MAX = 1000  # enough for a full journal


class Indexer:
    def __init__(self, job_process: JobProcess) -> None:
        self.job_process = job_process  # not shared, so that no delete waits for an index backlog
        self._pending: dict[StoreWriter, int] = {}  # each with its count of requests at the time
        self._has_work = asyncio.Event()
        self._waiting_since: dict[StoreWriter, float] = {}
        self._running: dict[StoreWriter, tuple[asyncio.Task[bool], float]] = {}
        self._behind_since: dict[StoreWriter, float] = {}

    def lag_seconds(self, writer: StoreWriter) -> float:
        now = monotonic()
        return now - self._behind_since.get(writer, now)

    def note(self, writers: Iterable[StoreWriter]) -> None:
        for writer in writers:
            self._pending.setdefault(writer, writer.requests)
            self._behind_since.setdefault(writer, monotonic())
        self._has_work.set()

    async def run(self) -> None:
        while await self._has_work.wait():
            await asyncio.sleep(_PAUSE_SECONDS)
            self._has_work.clear()
            pending, self._pending, has_failed = self._pending, {}, False
            for writer, requests in pending.items():
                if self._waits_for_burst(writer, writer.requests - requests):
                    self.note([writer])
                elif not await asyncio.shield(self._job(writer)[0]):
                    self.note([] if writer.problem else [writer])
                    has_failed = True
            await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS if has_failed else 0)

    def _waits_for_burst(self, writer: StoreWriter, requests: int) -> bool:
        now, is_burst = monotonic(), requests > _PAUSE_SECONDS * _BURST_REQUESTS_PER_SECOND
        if is_burst and now - self._waiting_since.setdefault(writer, now) < _BURST_WAIT_SECONDS_MAX:
            return True
        self._waiting_since.pop(writer, None)
        return False

    async def wait_briefly(self, writer: StoreWriter) -> bool:
        """Return whether the index has caught up meanwhile."""
        task, began = self._job(writer)
        await asyncio.wait([task], timeout=max(0, began + _SEARCH_WAIT_SECONDS - monotonic()))
        return task.done() and not task.cancelled() and task.result()

    def _job(self, writer: StoreWriter) -> tuple["asyncio.Task[bool]", float]:
        """The store's running job or a new one, and when it began."""
        if writer not in self._running:
            self._running[writer] = asyncio.create_task(self._logged(writer)), monotonic()
        else:
            self.note([writer])  # The job may have passed the keys that are due now.
        return self._running[writer]

    async def _logged(self, writer: StoreWriter) -> bool:
        try:
            await self.catch_up(writer)
        except (OpenClawError, OSError) as error:
            if not self.job_process.is_closed:
                _log.error("indexing of agent %s failed: %s", writer.agent_id, error)
            return False
        finally:
            began = self._running.pop(writer)[1]
        if writer in self._pending:
            self._behind_since[writer] = began
        else:
            self._behind_since.pop(writer, None)
        return True

    async def catch_up(self, writer: StoreWriter) -> None:
        await writer.fold(_FOLD_STEPS_MAX)
        if await writer.look_up(lambda s: s.search.is_behind() or s.search.has_stale()):
            await self.job_process.perform(IndexJob(writer.location))
