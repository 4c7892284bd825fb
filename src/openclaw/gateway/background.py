"""The gateway's background work: the runs that a crash left, cron jobs and heartbeats."""

import asyncio
import logging
import time
from functools import partial

from _fastcore import flags
from openclaw.agent import heartbeat
from openclaw.config.quantities import parse_duration
from openclaw.engine import commands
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
            recover = partial(commands.recover_lost_run, may_resume=gateway.may_act)
            jobs = (partial(recover, key=key, run=run) for key, run in runs.items())
            await asyncio.gather(*map(writer.write, jobs))
        except (OpenClawError, OSError) as error:
            _log.error("agent %s: %s", writer.agent_id, error)


async def run_schedules(gateway: Gateway) -> None:
    last_heartbeat: dict[str, float] = {}
    while True:
        is_in_charge = gateway.peers.is_leader and gateway.may_act
        if is_in_charge:
            gateway.cron.start_due_jobs()
        now = time.monotonic() * 1000  # A jump of the wall clock does not change this.
        for agent in gateway.rules.heartbeat_agents if is_in_charge else ():
            every = parse_duration(gateway.rules.heartbeat(agent).every, "m")
            if every and now - last_heartbeat.setdefault(agent, now) >= every:
                last_heartbeat[agent] = now
                await _heartbeat(gateway, agent)
        await asyncio.sleep(_POLL_SECONDS)


async def _heartbeat(gateway: Gateway, agent: str) -> None:
    key = stored_key(gateway.rules.settings, "main", agent)
    try:
        writer = gateway.writer(agent)
        await writer.write(lambda batch: heartbeat.submit_heartbeat(batch, key, agent))
    except (OpenClawError, OSError) as error:
        _log.error("the heartbeat of agent %s failed: %s", agent, error)
