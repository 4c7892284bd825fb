"""What the gateway does unasked: ending the runs that a crash left, cron jobs and heartbeats."""

import asyncio
import logging
from functools import partial

from _fastcore import flags
from openclaw import clock
from openclaw.agent import heartbeat
from openclaw.agent.conclusion import conclude_lost
from openclaw.config.quantities import parse_duration
from openclaw.engine.batch import Work
from openclaw.engine.writer import Desk
from openclaw.errors import OpenClawError
from openclaw.gateway.state import Gateway
from openclaw.sessions.keys import stored_key
from openclaw.store.types import Query

_log = logging.getLogger("openclaw.gateway")
_LOOK_SECONDS = 0.5


async def end_lost_runs(gateway: Gateway) -> None:
    """A row that says `running` with no run behind it would hold its messages back for ever."""

    def end(desk: Desk, keys: list[str], work: Work) -> None:
        for key in keys:
            is_lost = key not in work.drafts and (desk, key) not in gateway.runs.active
            if is_lost and (draft := work.find(key)):
                conclude_lost(gateway.rules, work, draft)

    for desk in gateway.stores:
        try:
            store = desk.reader()
            # With their number, the scan stops at the last of them.
            if store and (count := store.count(running := Query(with_flags=flags.RUNNING))):
                await desk.write(
                    partial(end, desk, [row.key for row in store.rows(running, count)])
                )
        except (OpenClawError, OSError) as error:
            _log.error("agent %s: %s", desk.agent_id, error)


async def keep_time(gateway: Gateway) -> None:
    beaten: dict[str, int] = {}
    while True:
        if gateway.leads:
            gateway.cron.start_what_is_due()
        now = clock.now_ms()
        for agent in gateway.rules.heartbeating if gateway.leads else ():
            every = parse_duration(gateway.rules.heartbeat(agent).every, "m")
            if every and now - beaten.setdefault(agent, now) >= every:
                beaten[agent] = now
                await _beat(gateway, agent)
        await asyncio.sleep(_LOOK_SECONDS)


async def _beat(gateway: Gateway, agent: str) -> None:
    rules = gateway.rules
    key = stored_key(rules.settings, "main", agent)
    try:
        await gateway.desk(agent).write(lambda work: heartbeat.beat(work, rules, key, agent))
    except (OpenClawError, OSError) as error:
        _log.error("the heartbeat of agent %s failed: %s", agent, error)
