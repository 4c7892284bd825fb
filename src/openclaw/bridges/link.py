"""A bridge's connection to its gateway. If that ends, so does the bridge, which is started anew."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any, Self

import aiohttp
import msgspec

from openclaw import __version__
from openclaw.client import protocol
from openclaw.client.protocol import Failure, ProtocolError

Frame = dict[str, Any]
_CLIENT = {"id": "gateway-client", "mode": "backend", "version": __version__, "platform": "bridge"}


class GatewayLink:
    def __init__(
        self, session: aiohttp.ClientSession, socket: aiohttp.ClientWebSocketResponse
    ) -> None:
        self._session, self._socket, self._ids = session, socket, map(str, count())
        self._waiting: dict[str, asyncio.Future[Frame]] = {}

    @classmethod
    async def open(cls, url: str, token: str) -> Self:
        session = aiohttp.ClientSession()
        link = cls(session, socket := await session.ws_connect(url, max_msg_size=0))
        await socket.receive()  # the challenge, which only a device has to sign
        versions = {"minProtocol": protocol.VERSION, "maxProtocol": protocol.VERSION}
        hello = {
            **versions,
            "client": _CLIENT,
            "scopes": [protocol.WRITE],
            "auth": {"token": token},
        }
        await link._send("hello", "connect", hello)
        _payload(await socket.receive_json())
        return link

    async def _send(self, request_id: str, method: str, params: Frame) -> None:
        request = {"type": "req", "id": request_id, "method": method, "params": params}
        # Python's own JSON can write half of an emoji, which a network may have passed on.
        await self._socket.send_json(request)

    async def listen(self, on_outbound: Callable[[Frame], None]) -> None:
        async for message in self._socket:
            if message.type is not aiohttp.WSMsgType.TEXT:
                break
            frame = msgspec.json.decode(message.data)
            if frame.get("event") == "outbound":
                on_outbound(frame["payload"])
            elif (waiting := self._waiting.pop(frame.get("id"), None)) and not waiting.done():
                waiting.set_result(frame)

    async def call(self, method: str, params: Frame) -> Frame:
        """Call until the gateway has accepted or refused it for good."""
        while True:
            request_id = next(self._ids)
            answer = self._waiting[request_id] = asyncio.Future[Frame]()
            await self._send(request_id, method, params)
            try:
                return _payload(await answer)
            except ProtocolError as error:
                if not error.failure.retryable:
                    raise
                await asyncio.sleep((error.failure.retry_after_ms or 1000) / 1000)


def _payload(frame: Frame) -> Frame:
    if not frame["ok"]:
        raise ProtocolError(msgspec.convert(frame["error"], Failure))
    return dict(frame["payload"])
