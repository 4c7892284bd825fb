"""Keeps the search indexes up to date in the background."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic

from openclaw.agent.search import index_small_backlog
from openclaw.engine.writer import StoreWriter
from openclaw.errors import CorruptStoreError, OpenClawError
from openclaw.gateway.jobs.process import JobProcess
from openclaw.maintenance.jobs import IndexJob

_log = logging.getLogger("openclaw.gateway")
# Indexing many messages together costs less, and a search does not wait for this.
_PAUSE_SECONDS = 2
_PAUSE_AFTER_FAILURE_SECONDS = 60
# Indexing would halve the rate of a burst of writes, so it waits for the burst to end.
_BURST_REQUESTS_PER_SECOND = 2000
_BURST_WAIT_SECONDS_MAX = 60
_FOLD_STEPS_MAX = 1000  # enough for a full journal


class Indexer:
    def __init__(self, job_process: JobProcess) -> None:
        self.job_process = job_process  # not shared, so that no delete waits for an index backlog
        self._pending: dict[StoreWriter, None] = {}
        self._has_work = asyncio.Event()
        self._last_look: dict[StoreWriter, tuple[float, int]] = {}  # the time, and its requests
        self._waiting_since: dict[StoreWriter, float] = {}

    def note(self, writers: Iterable[StoreWriter]) -> None:
        self._pending.update(dict.fromkeys(writers))
        self._has_work.set()

    async def run(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            pending, self._pending = self._pending, {}
            pause = _PAUSE_SECONDS
            for writer in pending:
                if self._waits_for_burst(writer):
                    self.note([writer])
                    continue
                try:
                    await self.catch_up(writer)
                except (OpenClawError, OSError) as error:
                    _log.error("indexing of agent %s failed: %s", writer.agent_id, error)
                    self.note([] if writer.problem else [writer])
                    pause = _PAUSE_AFTER_FAILURE_SECONDS
            await asyncio.sleep(pause)

    def _waits_for_burst(self, writer: StoreWriter) -> bool:
        now = monotonic()
        then, before = self._last_look.get(writer, (now, writer.requests))
        self._last_look[writer] = now, writer.requests
        is_burst = writer.requests - before > (now - then) * _BURST_REQUESTS_PER_SECOND
        if is_burst and now - self._waiting_since.setdefault(writer, now) < _BURST_WAIT_SECONDS_MAX:
            return True
        self._waiting_since.pop(writer, None)
        return False

    async def catch_up(self, writer: StoreWriter) -> None:
        store = writer.reader()
        if store is None:
            return
        await writer.fold(_FOLD_STEPS_MAX)
        # A write transaction that has read a bad page cannot go on, but the job process can.
        with suppress(CorruptStoreError):
            if await index_small_backlog(writer) and not store.search.has_stale():
                return
        writer.is_being_indexed = True
        try:
            await self.job_process.perform(IndexJob(writer.location))
        finally:
            writer.is_being_indexed = False
