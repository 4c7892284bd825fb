"""Brings the letters of the outbox to the bridges, until one of them acknowledges each."""

import asyncio
from collections.abc import Callable, Iterable

import msgspec

from openclaw import limits
from openclaw.client import protocol
from openclaw.engine.writer import Desk
from openclaw.errors import OpenClawError
from openclaw.gateway.hub import Client, Hub

_LETTERS_AT_ONCE = 100
_PAUSE_SECONDS = 0.05


class Courier:
    def __init__(self, hub: Hub, desks: Callable[[], Iterable[Desk]]) -> None:
        self._hub, self._desks = hub, desks
        self._is_coming_back = False

    def deliver(self, only: Client | None = None) -> None:
        """Send each bridge what it has not had on this connection, as fast as it reads."""
        bridges = [client for client in ([only] if only else self._hub.clients) if client.is_bridge]
        has_more = [self._deliver(client, desk) for client in bridges for desk in self._desks()]
        if any(has_more) and not self._is_coming_back:
            self._is_coming_back = True
            asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._come_back)

    def _come_back(self) -> None:
        self._is_coming_back = False
        self.deliver()

    def _deliver(self, client: Client, desk: Desk) -> bool:
        if client.unsent_bytes > limits.MIB:
            return True
        try:
            store = desk.reader()
            after = client.outbox_seen.get(desk.agent_id, 0)
            letters = store.mail.waiting(after, _LETTERS_AT_ONCE) if store else []
        except OpenClawError:
            return False  # that agent's own requests say what is wrong with it
        for number, body in letters:
            letter = {"id": f"{desk.agent_id}:{number}", **msgspec.json.decode(body)}
            client.send_numbered(protocol.event("outbound", letter))
            client.outbox_seen[desk.agent_id] = number
        return len(letters) == _LETTERS_AT_ONCE
