"""Frees the sessions whose turn nobody runs: its gateway has died, or missed that it was due."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from _fastcore import flags
from openclaw import clock
from openclaw.agent.conclusion import CUT_SHORT, conclude_lost
from openclaw.engine.batch import Work
from openclaw.engine.notifications import Ended
from openclaw.engine.run_requests import Ending
from openclaw.engine.writer import Desk
from openclaw.errors import OpenClawError
from openclaw.gateway.cluster import remote_runs
from openclaw.sessions.entry import ActiveRun, parse_entry
from openclaw.store.contract import Store
from openclaw.store.types import Query

if TYPE_CHECKING:
    from openclaw.gateway.state import Gateway

# After the database has restarted, each gateway needs a moment to say that it lives.
_GRACE_SECONDS = 3

Suspect = tuple[Desk, str, ActiveRun | str | None]  # a running row, or the id of a waiting run


class Sweeper:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._since: dict[Suspect, float] = {}
        self._task: asyncio.Task[None] | None = None

    def start(self, alive: Collection[int]) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._sweep(alive))

    async def _sweep(self, alive: Collection[int]) -> None:
        with suppress(OpenClawError):  # the cluster says what is wrong with the database
            suspects = [
                each for desk in self._gateway.stores for each in await self._suspects(desk, alive)
            ]
            now = monotonic()
            self._since = {each: self._since.get(each, now) for each in suspects}
            for (desk, key, run), since in self._since.items():
                if now - since < _GRACE_SECONDS:
                    continue
                if isinstance(run, str):
                    lost = Ending(status="aborted", error=CUT_SHORT, ended_at=clock.now_ms())
                    self._gateway.runs.hear(desk, Ended(key, run, lost))
                else:
                    await desk.write(partial(self._free, key, run, alive), key)

    async def _suspects(self, desk: Desk, alive: Collection[int]) -> list[Suspect]:
        gateway = self._gateway
        waiting = gateway.runs.waiting(desk)
        if desk.problem or desk.reader() is None:
            return []
        reading = partial(_read, {run.key for run in waiting})
        running, queued = await desk.read_aside(reading)
        lost: list[Suspect] = [
            (desk, key, active)
            for key, active in running.items()
            if not (active and active.home in alive) or self._is_forgotten(desk, key, active)
        ]
        return lost + [
            (desk, run.key, run.id) for run in waiting if (run.key, run.id) not in queued
        ]

    def _is_forgotten(self, desk: Desk, key: str, active: ActiveRun) -> bool:
        run = self._gateway.runs.active.get((desk, key))
        return active.home == self._gateway.home and not (run and run.id == active.id)

    def _free(self, key: str, active: ActiveRun | None, alive: Collection[int], work: Work) -> None:
        draft = work.find(key)
        if draft and draft.flags & flags.RUNNING and draft.entry.active_run == active:
            conclude_lost(self._gateway.rules, work, draft, alive)


def _read(keys: set[str], store: Store) -> tuple[dict[str, ActiveRun | None], set[tuple[str, str]]]:
    with store.snapshot():
        rows = store.rows(Query(with_flags=flags.RUNNING))
        running = {row.key: parse_entry(row.entry).active_run for row in rows}
        return running, {(key, run) for key in keys for run in remote_runs.unfinished(store, key)}
