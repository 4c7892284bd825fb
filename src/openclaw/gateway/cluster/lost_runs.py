"""Frees the sessions whose turn nobody runs: its gateway has died, or missed that it was due."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from time import monotonic

from _fastcore import flags
from openclaw import clock
from openclaw.engine import commands
from openclaw.engine.notifications import RunEnded
from openclaw.engine.run_requests import CUT_SHORT, RunResult
from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.gateway.cluster import remote_runs
from openclaw.gateway.state import Gateway
from openclaw.sessions.entry import ActiveRun, parse_entry
from openclaw.store.contract import Store
from openclaw.store.types import Query

# After the database restarts, each gateway needs a moment to register as alive again.
_GRACE_SECONDS = 3

Suspect = tuple[StoreWriter, str, ActiveRun | str | None]  # A str at the end is a waiting run's id.


class LostRunMonitor:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._since: dict[Suspect, float] = {}
        self._task: asyncio.Task[None] | None = None

    def start(self, alive: Collection[int]) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._sweep(alive))

    async def _sweep(self, alive: Collection[int]) -> None:
        with suppress(OpenClawError):  # `Cluster` logs what is wrong with the database.
            suspects: list[Suspect] = []
            for writer in self._gateway.stores:
                suspects += await self._suspects(writer, alive)
            now = monotonic()
            self._since = {each: self._since.get(each, now) for each in suspects}
            for (writer, key, run), since in self._since.items():
                if now - since < _GRACE_SECONDS:
                    continue
                if isinstance(run, str):
                    lost = RunResult(status="aborted", error=CUT_SHORT, ended_at=clock.now_ms())
                    self._gateway.runs.handle(writer, RunEnded(key, run, lost))
                else:
                    recover = partial(
                        commands.recover_lost_run, may_resume=not self._gateway.standby.reason
                    )
                    await writer.write(partial(recover, key=key, run=run, alive=alive), key)

    async def _suspects(self, writer: StoreWriter, alive: Collection[int]) -> list[Suspect]:
        waiting = self._gateway.runs.waiting(writer)
        if writer.problem:
            return []
        reading = partial(_read, {run.key for run in waiting})
        running, queued = await writer.read_in_thread(reading)
        lost: list[Suspect] = [
            (writer, key, active)
            for key, active in running.items()
            if not (active and active.gateway_id in alive)
            or self._is_forgotten(writer, key, active)
        ]
        lost += [(writer, run.key, run.id) for run in waiting if (run.key, run.id) not in queued]
        return lost

    def _is_forgotten(self, writer: StoreWriter, key: str, active: ActiveRun) -> bool:
        run = self._gateway.runs.active.get((writer, key))
        return active.gateway_id == self._gateway.gateway_id and not (run and run.id == active.id)


def _read(keys: set[str], store: Store) -> tuple[dict[str, ActiveRun | None], set[tuple[str, str]]]:
    with store.snapshot():
        rows = store.rows(Query(with_flags=flags.RUNNING))
        running = {row.key: parse_entry(row.entry).active_run for row in rows}
        return running, {(key, run) for key in keys for run in remote_runs.unfinished(store, key)}
