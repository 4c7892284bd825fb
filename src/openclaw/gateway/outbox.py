"""Sends each outbox item to the bridges, until one of them acknowledges it."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from openclaw import limits
from openclaw.client import protocol
from openclaw.config import ids
from openclaw.engine.writer import StoreWriter
from openclaw.errors import OpenClawError
from openclaw.gateway.hub import Client, Hub
from openclaw.sessions.entry import Route

_ITEMS_AT_ONCE = 100
_COUNTED_MAX = 10_000  # for one agent
_PAUSE_SECONDS = 0.05


class OutboxBacklog(Struct, rename="camel"):
    channel: str
    account_id: str
    oldest_at: int
    replies: int = 0


def backlogs(writers: Iterable[StoreWriter]) -> list[OutboxBacklog]:
    """The replies that no bridge has confirmed, by account."""
    found: dict[tuple[str, str], OutboxBacklog] = {}
    for writer in writers:
        with suppress(OpenClawError):  # Requests to that agent report the error.
            store = writer.reader()
            for at, body in store.queues.outbox_waits(_COUNTED_MAX) if store else ():
                route = msgspec.json.decode(body, type=Route)
                name = route.channel or "", ids.account_id(route.account_id)
                backlog = found.setdefault(name, OutboxBacklog(*name, at))
                backlog.oldest_at, backlog.replies = min(at, backlog.oldest_at), backlog.replies + 1
    return list(found.values())


class OutboxSender:
    def __init__(self, hub: Hub, writers: Callable[[], Iterable[StoreWriter]]) -> None:
        self._hub, self._writers = hub, writers
        self._task: asyncio.Task[None] | None = None
        self._has_more = False

    def deliver(self) -> None:
        """Send each bridge what it has not had on this connection, as fast as it reads."""
        self._has_more = True
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._send_all())

    def is_sent(self, writer: StoreWriter, number: int) -> bool:
        """Whether a bridge that is still connected has been sent this item."""
        clients = list(self._hub.clients)  # The loop may change the set while a thread is here.
        return any(each.outbox_seen.get(writer.agent_id, 0) >= number for each in clients)

    async def _send_all(self) -> None:
        while self._has_more:
            self._has_more = False
            bridges = [client for client in self._hub.clients if client.is_bridge]
            if any([await self._send(c, writer) for c in bridges for writer in self._writers()]):
                self._has_more = True
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _send(self, client: Client, writer: StoreWriter) -> bool:
        """Return whether more items may be waiting."""
        if client.unsent_bytes > limits.MIB:
            return True
        after = client.outbox_seen.get(writer.agent_id, 0)
        try:
            items = await writer.look_up(lambda s: s.queues.outbox(after, _ITEMS_AT_ONCE)) or []
        except OpenClawError:
            return False  # Requests to that agent report the error.
        for number, body in items:
            item = {"id": f"{writer.agent_id}:{number}", **msgspec.json.decode(body)}
            client.send_numbered(protocol.event("outbound", item))
            client.outbox_seen[writer.agent_id] = number
        return len(items) == _ITEMS_AT_ONCE
