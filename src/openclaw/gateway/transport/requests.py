"""Reads a client's requests, as fast as the client is served and no faster."""

import asyncio
from collections.abc import Callable
from typing import Any

from aiohttp import WSMsgType

from _fastcore.frames import FrameScanner
from openclaw import limits
from openclaw.gateway.hub import Client

_REQUESTS_IN_A_ROW_MAX = 64
_SLOW_REQUEST_SECONDS = 0.005


class RequestReader(asyncio.Protocol):
    """Stands between a socket and aiohttp, which it passes everything but the commonest case.

    That case is one whole request in one read, with no other before it. Starting it here saves
    waking a task, which takes a tenth of the time of a small request.
    """

    def __init__(
        self, inner: asyncio.Protocol, client: Client, overflowed: "asyncio.Future[None]"
    ) -> None:
        self._inner, self._client, self._overflowed = inner, client, overflowed
        self._scanner = FrameScanner()
        self._handle: Callable[[bytes], float] | None = None  # set once the handshake is done
        self._room = limits.HANDSHAKE_BYTES_MAX + 14  # with the largest frame header
        self._queued = 0  # the messages that aiohttp has, and that have not been handled

    def data_received(self, data: bytes) -> None:
        client = self._client
        if self._handle is None:
            # Without this limit, aiohttp would buffer a whole frame for anyone.
            self._room -= len(data)
            if self._room < 0:
                if not self._overflowed.done():
                    self._overflowed.set_result(None)
                return
        elif not (self._queued or client.barrier or _has_backlog(client)) and (
            frame := self._scanner.whole_message(data)
        ):
            self._handle(frame)
            return
        self._queued += self._scanner.skip(data)
        self._inner.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    async def serve(self, socket: Any, handle: Callable[[bytes], float]) -> None:
        """Call this after the handshake, which has taken one message."""
        self._handle, self._queued = handle, self._queued - 1
        try:
            while await self._handle_some(socket, handle):
                await asyncio.sleep(0)  # This gives the other clients a turn.
        finally:
            self._queued += 1  # Nothing more is handled directly.

    async def _handle_some(self, socket: Any, handle: Callable[[bytes], float]) -> bool:
        """Return False once the client has closed the connection."""
        client = self._client
        for _ in range(_REQUESTS_IN_A_ROW_MAX):
            kind, frame, _ = await socket.receive()
            if kind is not WSMsgType.TEXT and kind is not WSMsgType.BINARY:
                return False
            if client.barrier:
                await asyncio.wait([client.barrier])
                client.barrier = None
            while _has_backlog(client) and not client.is_gone:
                await asyncio.sleep(0.002)
            self._queued -= 1
            is_slow = handle(frame) > _SLOW_REQUEST_SECONDS
            if is_slow or client.ready_bytes + client.in_flight_bytes > limits.MIB:
                break
        return True


def _has_backlog(client: Client) -> bool:
    has_too_many = client.in_flight >= limits.REQUESTS_IN_FLIGHT_MAX
    return has_too_many or client.in_flight_bytes + client.unsent_bytes > limits.HISTORY_BYTES_MAX
