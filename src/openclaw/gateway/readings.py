"""What `/metrics` says about a gateway at this moment."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from openclaw import clock
from openclaw.engine.writer import StoreWriter, reading_from, result_of
from openclaw.errors import OpenClawError
from openclaw.gateway.metrics import Reading
from openclaw.gateway.outbox import backlogs
from openclaw.gateway.state import Gateway
from openclaw.store.types import Query

_AGENT, _ACCOUNT = ("agent",), ("channel", "account")
_STORE_WAIT_SECONDS = 2


async def readings(gateway: Gateway) -> list[Reading]:
    """A database that does not answer leaves out only the readings that come from it."""
    stored: list[Reading] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(_STORE_WAIT_SECONDS):
            stores = gateway.stores
            stored = await result_of(reading_from(stores, lambda: list(_of_stores(stores))))
    return [*stored, *_of_requests(gateway), *_of_turns(gateway), *_of_background(gateway)]


def _single(name: str, help_text: str, value: float) -> Reading:
    return Reading(name, help_text, (), {(): value})


def _of_stores(writers: list[StoreWriter]) -> Iterator[Reading]:
    sessions, sizes = {}, {}
    for writer in writers:
        with suppress(OpenClawError):
            if store := writer.reader():
                space = store.space()
                sessions[writer.agent_id] = store.count(Query())
                sizes[writer.agent_id] = space.database_bytes + space.wal_bytes
    yield Reading("sessions", "Live sessions", _AGENT, sessions)
    yield Reading("database_bytes", "With the WAL", _AGENT, sizes)
    waiting = {(each.channel, each.account_id): each for each in backlogs(writers)}
    counts = {name: each.replies for name, each in waiting.items()}
    ages = {name: (clock.now_ms() - each.oldest_at) / 1000 for name, each in waiting.items()}
    yield Reading("outbox_replies", "Replies that no bridge has confirmed", _ACCOUNT, counts)
    yield Reading("outbox_oldest_seconds", "The age of the oldest of those", _ACCOUNT, ages)


def _of_requests(gateway: Gateway) -> Iterator[Reading]:
    commits = {writer.agent_id: writer.commits for writer in gateway.stores}
    failing = {writer.agent_id: bool(writer.failure or writer.problem) for writer in gateway.stores}
    yield Reading("commits_total", "Each is one sync", _AGENT, commits)
    yield Reading("store_failing", "1 while a store takes no writes", _AGENT, failing)
    yield Reading("request_failures_total", "By code", ("method", "code"), gateway.metrics.failures)
    yield _single("connections", "Past the handshake", len(gateway.hub.clients))
    yield _single("requests_in_flight", "Waiting for a commit or a job", gateway.in_flight)
    yield _single("slow_clients_dropped_total", "For not reading", gateway.hub.dropped)


def _of_turns(gateway: Gateway) -> Iterator[Reading]:
    runs, provider = gateway.runs, gateway.runs.provider
    # Prometheus sees no increase in a series that starts at 1, so each starts at 0.
    series = product(gateway.config.settings.roster, ("ok", "error", "aborted"))
    turns = dict.fromkeys(series, 0) | gateway.metrics.turns
    yield Reading("turns_total", "Turns that have ended", ("agent", "status"), turns)
    yield _single("turns_running", "Turns at work", runs.running)
    yield _single("turns_queued", "Waiting for their session or a free slot", runs.queued)
    labels = "provider", "status"
    yield Reading("provider_errors_total", "Failed calls, retried or not", labels, provider.errors)
    yield Reading("tokens_total", "As reported", ("provider", "model", "kind"), provider.tokens)


def _of_background(gateway: Gateway) -> Iterator[Reading]:
    bridges, maintenance = gateway.bridges.processes, gateway.maintenance
    connected = {name: bridge.state == "connected" for name, bridge in bridges.items()}
    restarts = {name: bridge.restarts for name, bridge in bridges.items()}
    lags = {writer.agent_id: gateway.indexer.lag_seconds(writer) for writer in gateway.stores}
    yield Reading("bridge_connected", "1 while it is", _ACCOUNT, connected)
    yield Reading("bridge_restarts_total", "Of its process", _ACCOUNT, restarts)
    yield Reading("cron_runs_total", "Runs that have ended", ("status",), gateway.cron.outcomes)
    yield Reading("index_lag_seconds", "The age of the oldest unindexed write", _AGENT, lags)
    yield Reading("maintenance_runs_total", "In the background", ("status",), maintenance.outcomes)
    yield _single("sessions_packed_total", "By run-time maintenance", maintenance.removed)
