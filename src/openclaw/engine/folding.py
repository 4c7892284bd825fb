"""Folds a gateway's journal: in step with the writes, and whenever they pause."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

from openclaw import limits
from openclaw.errors import StoreError
from openclaw.store.contract import Store
from openclaw.worker import Worker, settle

_log = logging.getLogger("openclaw.gateway")
_TICK_SECONDS = 0.2
_RETRY_SECONDS, _RETRIES_MAX = 0.002, 5000
_PAUSE_AFTER_FAILURE_SECONDS = 10


class BackgroundFolder:
    """Each step is a commit of its own, so that its failure fails no request."""

    def __init__(
        self,
        store: Store,
        committer: Worker,
        lease: Callable[[], AbstractAsyncContextManager[None]],
        on_other_connection: Callable[[Callable[[Store], None]], Awaitable[None]],
    ) -> None:
        self._store, self._committer = store, committer
        self._lease, self._on_other_connection = lease, on_other_connection
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        self._wake_up = asyncio.Event()
        self._has_new_writes = False

    def note_commit(self) -> None:
        self._has_new_writes = True
        if self._store.journal.is_due():
            self._wake_up.set()
        if self._task is None:
            self._task = self._loop.create_task(self._run())

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def fold(self, up_to: int, steps_max: int) -> None:
        for _ in range(steps_max):
            # A caller that is cancelled must not give up the lease while a commit is running.
            if not await asyncio.shield(self._step(limits.FOLD_STEP_ITEMS, up_to)):
                return

    async def _run(self) -> None:
        while True:
            try:
                if not await self._fold_when_needed() and not self._has_new_writes:
                    self._task = None
                    return
            except (StoreError, OSError) as error:
                _log.error("the journal could not be folded, and keeps its messages: %s", error)
                await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)

    async def _fold_when_needed(self) -> bool:
        """Return False if the journal is empty now."""
        journal, self._has_new_writes = self._store.journal, False
        if not journal.is_due():
            self._wake_up.clear()
            timer = self._loop.call_later(_TICK_SECONDS, self._wake_up.set)
            await self._wake_up.wait()
            timer.cancel()
        if journal.is_due():
            return await self._step(1)
        while has_folded := await self._step(limits.FOLD_STEP_ITEMS):
            if self._has_new_writes:
                break
        return has_folded

    async def _step(self, items: int, up_to: int | None = None) -> bool:
        store = self._store
        for _ in range(_RETRIES_MAX):
            async with self._lease():
                if store.begin():
                    try:
                        has_folded = store.journal.step(items, up_to)
                        await self._in_thread(store.commit)
                    except Exception:
                        with suppress(StoreError):
                            store.roll_back()
                        raise
                    needs_checkpoint = store.journal.needs_checkpoint()
                    break
            await asyncio.sleep(_RETRY_SECONDS)  # Another program has the store.
        else:
            raise StoreError(f"{store.path} is locked by another program")
        if needs_checkpoint:
            await self._checkpoint()
        return has_folded

    async def _checkpoint(self) -> None:
        """Requests go on during the long first pass, and wait only for the short second."""
        await self._on_other_connection(lambda other: other.journal.checkpoint())
        async with self._lease():
            await self._in_thread(self._store.journal.checkpoint)

    def _in_thread(self, call: Callable[[], None]) -> "asyncio.Future[None]":
        done: asyncio.Future[None] = self._loop.create_future()
        self._committer.submit(call, partial(settle, done))
        return done
