"""Keeps the search indexes up in the background."""

import asyncio
import logging
from collections.abc import Iterable

from openclaw.agent.search import index_a_little
from openclaw.engine.writer import Desk
from openclaw.errors import OpenClawError
from openclaw.gateway.jobs.process import Helper
from openclaw.maintenance.jobs import Index

_log = logging.getLogger("openclaw.gateway")
# Indexing many messages together costs less, and a search does not wait for this.
_PAUSE_SECONDS = 2
_PAUSE_AFTER_FAILURE_SECONDS = 60


class Indexer:
    def __init__(self, helper: Helper) -> None:
        self.helper = helper  # its own, or a delete would wait for the whole of a backlog
        self._due: dict[Desk, None] = {}
        self._has_work = asyncio.Event()

    def note(self, desks: Iterable[Desk]) -> None:
        self._due.update(dict.fromkeys(desks))
        self._has_work.set()

    async def run(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            due, self._due = self._due, {}
            pause = _PAUSE_SECONDS
            for desk in due:
                try:
                    await self.catch_up(desk)
                except (OpenClawError, OSError) as error:
                    _log.error("indexing of agent %s failed: %s", desk.agent_id, error)
                    self.note([desk] * (not desk.problem))
                    pause = _PAUSE_AFTER_FAILURE_SECONDS
            await asyncio.sleep(pause)

    async def catch_up(self, desk: Desk) -> None:
        store = desk.reader()
        if store is None or (await index_a_little(desk) and not store.search.has_stale()):
            return
        desk.is_being_indexed = True
        try:
            await self.helper.perform(Index(desk.location))
        finally:
            desk.is_being_indexed = False
