"""Brings the letters of the outbox to the bridges, until one of them acknowledges each."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec

from openclaw import limits
from openclaw.client import protocol
from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.gateway.hub import Client, Hub

_ITEMS_AT_ONCE = 100
_PAUSE_SECONDS = 0.05


class OutboxSender:
    def __init__(self, hub: Hub, writers: Callable[[], Iterable[StoreWriter]]) -> None:
        self._hub, self._writers = hub, writers
        self._is_coming_back = False

    def deliver(self, only: Client | None = None) -> None:
        """Send each bridge what it has not had on this connection, as fast as it reads."""
        bridges = [client for client in ([only] if only else self._hub.clients) if client.is_bridge]
        has_more = [
            self._deliver(client, writer) for client in bridges for writer in self._writers()
        ]
        if any(has_more) and not self._is_coming_back:
            self._is_coming_back = True
            asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._come_back)

    def _come_back(self) -> None:
        self._is_coming_back = False
        self.deliver()

    def _deliver(self, client: Client, writer: StoreWriter) -> bool:
        if client.unsent_bytes > limits.MIB:
            return True
        try:
            store = writer.reader()
            after = client.outbox_seen.get(writer.agent_id, 0)
            items = store.queues.waiting(after, _ITEMS_AT_ONCE) if store else []
        except OpenClawError:
            return False  # that agent's own requests say what is wrong with it
        for number, body in items:
            item = {"id": f"{writer.agent_id}:{number}", **msgspec.json.decode(body)}
            client.send_numbered(protocol.event("outbound", item))
            client.outbox_seen[writer.agent_id] = number
        return len(items) == _ITEMS_AT_ONCE
