"""Exchanges messages with the other gateways on a PostgreSQL database, and notices dead ones."""

import asyncio
import logging
import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import count

import msgspec
from msgspec.structs import replace

from openclaw.engine.notifications import Broadcast, RunEnded, RunQueued, RunReady, SessionChanged
from openclaw.errors import OpenClawError
from openclaw.gateway.cluster.lost_runs import LostRunMonitor
from openclaw.gateway.peers import CronJobChanged, PeerMessage, Peers, SessionsChanged
from openclaw.gateway.state import Gateway
from openclaw.store.postgres import relay

_log = logging.getLogger("openclaw.gateway")
_POLL_SECONDS, _ANSWER_SECONDS_MAX = 1, 5
_CALL_SECONDS_MAX = 60  # Every call of a gateway has a shorter limit on the server.
_GATHER_SECONDS, _REJOIN_SECONDS = 0.002, 0.3
_POLLS_BETWEEN_RELOADS = 10
_UNSENT_MAX = 100_000
_SILENT = "the database does not answer"

_ITEMS = msgspec.msgpack.Decoder(list[tuple[str, PeerMessage]])
# A message's first byte names its audience, so a gateway with no such client can skip decoding.
_FOR_READERS, _FOR_SUBSCRIBERS, _FOR_GATEWAYS = b"1", b"2", b"3"
_AUDIENCES: dict[type, bytes] = {Broadcast: _FOR_READERS, SessionChanged: _FOR_SUBSCRIBERS}


class Cluster(Peers):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._location = gateway, gateway.configured[0].location
        self._pool = relay.pool_of(self._location)
        self.is_leader = False
        self._is_joined = False
        self._unsent: dict[bytes, list[tuple[str, PeerMessage]]] = {}
        self._has_unsent = asyncio.Event()
        self._has_tried = asyncio.Event()

    async def start(self) -> None:
        self._pool.loop_thread = threading.get_ident()
        self._task = asyncio.create_task(self._stay_joined())
        await self._has_tried.wait()

    async def close(self) -> None:
        """Send the unsent messages first: the last commits may let another gateway start a turn."""
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                while self._is_joined and self._has_unsent.is_set():
                    await asyncio.sleep(_GATHER_SECONDS)
        self._task.cancel()
        await asyncio.wait([self._task])
        self._pool.end_calls(0)
        self._pool.loop_thread = None

    def publish(self, agent_id: str, messages: Iterable[PeerMessage]) -> None:
        for item in messages:
            if isinstance(item, RunReady):
                # The gateway that accepted the request has its text already.
                if item.request.gateway_id != self._gateway.gateway_id:
                    self._enqueue(agent_id, replace(item, request=replace(item.request, text="")))
            elif isinstance(item, RunEnded):
                if not self._gateway.runs.get(item.key, item.run_id):
                    self._enqueue(agent_id, item)
            elif not isinstance(item, RunQueued):
                self._enqueue(agent_id, item)

    def _enqueue(self, agent_id: str, item: PeerMessage) -> None:
        waiting = self._unsent.setdefault(_AUDIENCES.get(type(item), _FOR_GATEWAYS), [])
        if len(waiting) < _UNSENT_MAX:
            waiting.append((agent_id, item))
        self._has_unsent.set()

    async def _stay_joined(self) -> None:
        problem = ""
        while True:
            try:
                async with relay.joined(self._location, self._gateway.gateway_id) as joined:
                    await asyncio.to_thread(self._gateway.rules.load_router)
                    if problem:
                        self._pool.renew()
                        self._pool.end_calls(_REJOIN_SECONDS)  # They began before, and may hang.
                        _log.info("the database is back")
                    problem = ""
                    await self._exchange(joined)
            except OpenClawError as error:
                if not problem:
                    _log.error("%s", error)
                problem = str(error)
            self._is_joined = self.is_leader = False
            for writer in self._gateway.stores:
                writer.failure = problem
            self._has_tried.set()
            await asyncio.sleep(_REJOIN_SECONDS)

    async def _exchange(self, joined: relay.Relay) -> None:
        gateway = self._gateway
        if self._has_tried.is_set():  # Messages may have been missed while disconnected.
            gateway.indexer.note(gateway.stores)
            gateway.notify_subscribers(None, "reconnect", {})
        gateway.configured[0].failure = "no write has been tried yet"  # /readyz then tries one.
        self._is_joined = True
        tasks = [
            asyncio.create_task(job(joined))
            for job in (self._publish_all, self._receive_all, self._poll)
        ]
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _publish_all(self, joined: relay.Relay) -> None:
        while await self._has_unsent.wait():
            await asyncio.sleep(_GATHER_SECONDS)
            unsent, self._unsent = self._unsent, {}
            # In this order, a turn's last event arrives before the next turn's first.
            for audience in sorted(unsent):
                await joined.send(audience + msgspec.msgpack.encode(unsent[audience]))
            if not self._unsent:
                self._has_unsent.clear()

    async def _receive_all(self, joined: relay.Relay) -> None:
        hub = self._gateway.hub
        clients = {_FOR_READERS: hub.readers, _FOR_SUBSCRIBERS: hub.subscribers}
        async for message in joined.received():
            if not clients.get(message[:1], True):
                continue
            # Another gateway may be of a newer release, or have an agent that this one lacks.
            with suppress(msgspec.DecodeError):
                for agent_id, item in _ITEMS.decode(message[1:]):
                    with suppress(OpenClawError):
                        self._handle(agent_id, item)

    def _handle(self, agent_id: str, item: PeerMessage) -> None:
        gateway, runs = self._gateway, self._gateway.runs
        if isinstance(item, SessionsChanged):
            gateway.notify_subscribers(item.key, item.reason, item.fields)
        elif isinstance(item, CronJobChanged):
            gateway.cron.load_soon()
        elif not isinstance(item, RunReady) or runs.is_waiting(item.key, item.request.run_id):
            gateway.handle(gateway.writer(agent_id), [item])

    def _give_up(self) -> None:
        self._pool.give_up()
        self.is_leader = False
        for writer in self._gateway.stores:
            writer.failure = _SILENT

    async def _poll(self, joined: relay.Relay) -> None:
        monitor = LostRunMonitor(self._gateway)
        for number in count():
            # Cancelling the query takes seconds more, for which no request should wait.
            giving_up = asyncio.get_running_loop().call_later(_ANSWER_SECONDS_MAX, self._give_up)
            try:
                async with asyncio.timeout(_ANSWER_SECONDS_MAX):
                    alive, leads = await joined.live_gateways()
            except TimeoutError:
                raise OpenClawError(_SILENT) from None
            finally:
                giving_up.cancel()
            self._pool.end_calls(_CALL_SECONDS_MAX)
            # Reload now and then, as a gateway may die after a commit but before it publishes it.
            if number % _POLLS_BETWEEN_RELOADS == 0 or (leads and not self.is_leader):
                self._gateway.cron.load_soon()
            self._gateway.outbox_sender.deliver()
            self.is_leader = leads
            self._has_tried.set()
            monitor.start(alive)
            await asyncio.sleep(_POLL_SECONDS)
