"""The gateway's background work: the runs that a crash left, cron jobs and heartbeats."""

import asyncio
import logging
import time
from functools import partial

from _fastcore import flags
from openclaw import clock
from openclaw.agent import heartbeat
from openclaw.config.quantities import parse_duration
from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.errors import OpenClawError
from openclaw.gateway.state import Gateway
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.keys import stored_key
from openclaw.store.types import Query

_log = logging.getLogger("openclaw.gateway")
_POLL_SECONDS = 0.5


async def recover_lost_runs(gateway: Gateway) -> None:
    """No turn runs at start-up, and a row left marked as running would never get another turn."""
    running = Query(with_flags=flags.RUNNING)
    for writer in gateway.stores:
        try:
            store = writer.reader()
            # With the exact count, the scan stops at the last running row.
            rows = store.rows(running, store.count(running)) if store else ()
            runs = {row.key: parse_entry(row.entry).active_run for row in rows}
            recover = partial(commands.recover_lost_run, may_resume=not gateway.standby.reason)
            jobs = (partial(recover, key=key, run=run) for key, run in runs.items())
            await asyncio.gather(*map(writer.write, jobs))
        except (OpenClawError, OSError) as error:
            _log.error("agent %s: %s", writer.agent_id, error)


async def run_schedules(gateway: Gateway) -> None:
    heartbeats = _Heartbeats(gateway)
    while True:
        reason_to_wait = await gateway.standby.check()
        is_in_charge = gateway.peers.is_leader and not reason_to_wait
        await gateway.bridges.follow(gateway.config, is_wanted=is_in_charge)
        if is_in_charge:
            gateway.cron.start_due_jobs()
        for agent in gateway.rules.heartbeat_agents if is_in_charge else ():
            try:
                await heartbeats.beat_if_due(agent)
            except (OpenClawError, OSError) as error:
                _log.error("the heartbeat of agent %s failed: %s", agent, error)
        await asyncio.sleep(_POLL_SECONDS)


class _Heartbeats:
    """The wall clock only carries an interval over a restart. Otherwise its jumps do not count."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._last: dict[str, float] = {}  # by agent, in milliseconds of the monotonic clock

    async def beat_if_due(self, agent: str) -> None:
        rules, writer = self._gateway.rules, self._gateway.writer(agent)
        now, wall = time.monotonic() * 1000, clock.now_ms()
        if not (every := parse_duration(rules.heartbeat(agent).every, "m")):
            return
        if agent not in self._last:
            record = await writer.look_up(partial(heartbeat.read_record, agent_id=agent))
            self._last[agent] = now
            if record and record.beat_at:
                self._last[agent] -= max(0, wall - record.beat_at)
            elif record or heartbeat.checklist(rules, agent):
                await writer.write(partial(heartbeat.change_record, agent_id=agent, beat_at=wall))
        if now - self._last[agent] < every or not heartbeat.is_active(rules, agent, wall):
            return
        self._last[agent] = now

        def beat(batch: WriteBatch) -> None:
            heartbeat.submit_heartbeat(batch, stored_key(rules.settings, "main", agent), agent)
            heartbeat.change_record(batch, agent, beat_at=batch.now)

        await writer.write(beat)
