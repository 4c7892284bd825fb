"""What the gateway does unasked: ending the runs that a crash left, cron jobs and heartbeats."""

import asyncio
import logging
from functools import partial

from _fastcore import flags
from openclaw import clock
from openclaw.agent import heartbeat
from openclaw.agent.conclusion import end_lost_run
from openclaw.config.quantities import parse_duration
from openclaw.engine.batch import WriteBatch
from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.gateway.state import Gateway
from openclaw.sessions.keys import stored_key
from openclaw.store.types import Query

_log = logging.getLogger("openclaw.gateway")
_POLL_SECONDS = 0.5


async def end_lost_runs(gateway: Gateway) -> None:
    """A row that says `running` with no run behind it would hold its messages back for ever."""

    def end(writer: StoreWriter, keys: list[str], batch: WriteBatch) -> None:
        for key in keys:
            is_lost = key not in batch.drafts and (writer, key) not in gateway.runs.active
            if is_lost and (draft := batch.find(key)):
                end_lost_run(gateway.rules, batch, draft)

    for writer in gateway.stores:
        try:
            store = writer.reader()
            # With their number, the scan stops at the last of them.
            if store and (count := store.count(running := Query(with_flags=flags.RUNNING))):
                await writer.write(
                    partial(end, writer, [row.key for row in store.rows(running, count)])
                )
        except (OpenClawError, OSError) as error:
            _log.error("agent %s: %s", writer.agent_id, error)


async def run_schedules(gateway: Gateway) -> None:
    last_heartbeat: dict[str, int] = {}
    while True:
        if gateway.leads:
            gateway.cron.start_what_is_due()
        now = clock.now_ms()
        for agent in gateway.rules.heartbeating if gateway.leads else ():
            every = parse_duration(gateway.rules.heartbeat(agent).every, "m")
            if every and now - last_heartbeat.setdefault(agent, now) >= every:
                last_heartbeat[agent] = now
                await _heartbeat(gateway, agent)
        await asyncio.sleep(_POLL_SECONDS)


async def _heartbeat(gateway: Gateway, agent: str) -> None:
    rules = gateway.rules
    key = stored_key(rules.settings, "main", agent)
    try:
        await gateway.writer(agent).write(
            lambda batch: heartbeat.submit_heartbeat(batch, rules, key, agent)
        )
    except (OpenClawError, OSError) as error:
        _log.error("the heartbeat of agent %s failed: %s", agent, error)
