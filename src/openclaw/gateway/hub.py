"""The connected clients, and what is sent to them."""

import asyncio
import logging
import struct
from collections import deque
from typing import Any, Protocol

from openclaw import limits
from openclaw.client import protocol
from openclaw.client.credentials import Secret
from openclaw.gateway.auth.passes import SignInLinks

_log = logging.getLogger("openclaw.gateway")
_WRITES_IN_A_ROW_MAX = 64
_FINAL_TEXT = 0x81
_CLOSE_FOR_POLICY = struct.pack("!BBH", 0x88, 2, 1008)
_SHORT, _LONG = struct.Struct("!BBH").pack, struct.Struct("!BBQ").pack


class Closable(Protocol):
    @property
    def closed(self) -> bool: ...


class Client:
    """A connection that sends all frames that are ready in one write.

    aiohttp would spend a system call and a coroutine on each frame, only to add a short header.
    """

    def __init__(self, hub: "Hub", socket: Closable, transport: asyncio.Transport) -> None:
        self.scopes: frozenset[str] = frozenset()
        self.secret = Secret()
        self.is_bridge = False
        self.barrier: asyncio.Future[Any] | None = None  # The next request waits for this.
        self.outbox_seen: dict[str, int] = {}  # the number of the last item sent, by agent
        self.in_flight = 0
        self.in_flight_bytes = 0
        self.ready_bytes = 0
        self._hub, self._socket, self._transport = hub, socket, transport
        self._ready: list[bytes] = []
        self._has_reply = False
        self._seq = 0

    def send(self, frame: bytes, *, is_reply: bool = True) -> None:
        if not self._ready or (is_reply and not self._has_reply):
            self._hub.flush_soon(self, is_reply=is_reply)
        self._has_reply |= is_reply
        size = len(frame)
        if size < 126:
            header = bytes((_FINAL_TEXT, size))
        elif size < 1 << 16:
            header = _SHORT(_FINAL_TEXT, 126, size)
        else:
            header = _LONG(_FINAL_TEXT, 127, size)
        self._ready += (header, frame)
        self.ready_bytes += size

    def send_numbered(self, event: bytes) -> None:
        self._seq += 1
        self.send(b'%b,"seq":%d}' % (event[:-1], self._seq), is_reply=False)

    @property
    def unsent_bytes(self) -> int:
        return self.ready_bytes + self._transport.get_write_buffer_size()

    @property
    def is_gone(self) -> bool:
        return self._transport.is_closing()

    def _is_closing(self) -> bool:
        """No frame may follow a close frame, which aiohttp sends by itself."""
        return self._socket.closed or self._transport.is_closing()

    def disconnect(self) -> None:
        self._hub.remove(self)
        if not self._is_closing():
            self._transport.write(_CLOSE_FOR_POLICY)
        self._transport.close()

    def flush(self) -> None:
        ready, self._ready, self.ready_bytes = self._ready, [], 0
        self._has_reply = False
        if not ready or self._is_closing():
            return
        self._transport.write(b"".join(ready))
        if self._transport.get_write_buffer_size() > limits.UNSENT_BYTES_MAX:
            _log.warning("dropped a client that does not read")
            self._hub.dropped += 1
            self._transport.abort()


class Hub:
    def __init__(self) -> None:
        self.clients: set[Client] = set()
        self.readers: set[Client] = set()
        self.subscribers: set[Client] = set()
        self.links = SignInLinks()  # for browsers that are about to connect
        self.dropped = 0
        self._loop = asyncio.get_running_loop()
        self._with_replies: list[Client] = []
        self._with_events: deque[Client] = deque()

    def add(self, client: Client) -> None:
        self.clients.add(client)
        if protocol.READ in client.scopes:
            self.readers.add(client)

    def remove(self, client: Client) -> None:
        for group in (self.clients, self.readers, self.subscribers):
            group.discard(client)

    def flush_soon(self, client: Client, *, is_reply: bool) -> None:
        if not (self._with_replies or self._with_events):
            self._loop.call_soon(self._flush)
        (self._with_replies if is_reply else self._with_events).append(client)

    def _flush(self) -> None:
        """Write events in slices, so that an event for a thousand clients delays no reply."""
        clients, self._with_replies, others = self._with_replies, [], self._with_events
        clients += [others.popleft() for _ in range(min(len(others), _WRITES_IN_A_ROW_MAX))]
        if others:
            self._loop.call_soon(self._flush)
        for client in clients:
            client.flush()

    @staticmethod
    def broadcast(audience: set[Client], name: str, payload: Any) -> None:
        if audience:
            event = protocol.event(name, payload)
            for client in audience:
                client.send_numbered(event)
