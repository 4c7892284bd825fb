"""One WebSocket: the handshake, then its requests."""

import asyncio
import logging
import os
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from openclaw import __version__, clock, limits
from openclaw.client import protocol
from openclaw.client.credentials import Secret
from openclaw.errors import InvalidInputError, OpenClawError
from openclaw.gateway.auth.authenticator import ConnectParams, OfferedAuth, RemotePeer
from openclaw.gateway.hub import Client
from openclaw.gateway.methods.table import METHODS
from openclaw.gateway.state import Gateway
from openclaw.gateway.transport.dispatch import Dispatcher, parse
from openclaw.gateway.transport.requests import RequestReader
from openclaw.sessions import jsontext
from openclaw.sessions.keys import stored_key

TICK_SECONDS = 30
_EVENTS = ("connect.challenge", "chat", "agent", "sessions.changed", "outbound", "tick", "shutdown")
_NON_BRIDGE_MODES = ("cli", "ui")
_CONNECT = msgspec.json.Decoder(ConnectParams)
_log = logging.getLogger("openclaw.gateway")


class Sockets:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._open: dict[web.WebSocketResponse, Client] = {}

    @property
    def is_full(self) -> bool:
        return len(self._open) - len(self._gateway.hub.clients) >= limits.HANDSHAKES_MAX

    async def serve(self, request: web.BaseRequest, peer: RemotePeer) -> web.StreamResponse:
        socket: Any = web.WebSocketResponse(
            timeout=1, compress=False, decode_text=False, max_msg_size=limits.FRAME_BYTES_MAX + 1
        )
        await socket.prepare(request)
        transport = request.transport
        if transport is None:
            return socket  # type: ignore[no-any-return]
        client = self._open[socket] = Client(self._gateway.hub, socket, transport)
        inner, overflowed = transport.get_protocol(), asyncio.get_running_loop().create_future()
        assert isinstance(inner, asyncio.Protocol)
        transport.set_protocol(reader := RequestReader(inner, client, overflowed))
        try:
            if code := await self._handshake(socket, client, overflowed, peer):
                client.flush()
                await socket.close(code=code)
            else:
                self._gateway.hub.add(client)
                self._gateway.outbox_sender.deliver()
                await reader.serve(socket, Dispatcher(self._gateway, client).handle)
        finally:
            self._gateway.hub.remove(client)
            del self._open[socket]
        return socket  # type: ignore[no-any-return]

    async def _handshake(
        self, socket: Any, client: Client, overflowed: "asyncio.Future[None]", peer: RemotePeer
    ) -> int | None:
        """Return the close code if the handshake fails, else None."""
        nonce = os.urandom(16).hex()
        client.send(protocol.event("connect.challenge", {"nonce": nonce, "ts": clock.now_ms()}))
        first = asyncio.ensure_future(socket.receive())
        await asyncio.wait(
            (first, overflowed), timeout=limits.HANDSHAKE_SECONDS_MAX, return_when="FIRST_COMPLETED"
        )
        if overflowed.done() or not first.done():
            first.cancel()
            is_too_big = overflowed.done()
            return WSCloseCode.MESSAGE_TOO_BIG if is_too_big else WSCloseCode.POLICY_VIOLATION
        if first.result().type not in (WSMsgType.TEXT, WSMsgType.BINARY):
            return WSCloseCode.POLICY_VIOLATION
        request = parse(first.result().data)
        try:
            client.send(protocol.success(request.id, self._hello(request, client, nonce, peer)))
        except OpenClawError as error:
            failure = protocol.failure_of(error)
            fault = (failure.details or {}).get("code", failure.code)
            _log.warning("refused a connection from %s: %s", peer.address, fault)
            self._gateway.metrics.count_failure("connect", failure.code)
            client.send(protocol.refusal(request.id or "invalid", failure))
            is_mismatch = fault == "PROTOCOL_MISMATCH"
            return WSCloseCode.PROTOCOL_ERROR if is_mismatch else WSCloseCode.POLICY_VIOLATION
        return None

    def _hello(
        self, request: protocol.Request, client: Client, nonce: str, peer: RemotePeer
    ) -> dict[str, Any]:
        if (request.type, request.method) != ("req", "connect") or not request.id:
            raise InvalidInputError("the first request must be connect")
        try:
            connect = _CONNECT.decode(request.params)
        except jsontext.UNREADABLE as error:
            raise InvalidInputError(f"bad params for connect: {error}") from None
        gateway, settings = self._gateway, self._gateway.rules.settings
        now = clock.now_ms()
        if connect.auth.link:
            gateway.authenticator.check_origin(peer)  # A refused origin must not use up the link.
            connect.auth = OfferedAuth(token=gateway.hub.links.redeem(connect.auth.link, now))
        scopes = gateway.authenticator.admit(connect, nonce, peer)
        client.scopes = protocol.with_included(scopes)
        client.secret = Secret(connect.auth.token, connect.auth.password)
        may_write = protocol.WRITE in client.scopes
        client.is_bridge = may_write and connect.client.mode not in _NON_BRIDGE_MODES
        auth = {"role": connect.role, "scopes": scopes}
        if connect.client.mode == "ui":
            auth["pass"] = gateway.credentials.pass_for(client.secret, now) or client.secret.token
        return {
            "type": "hello-ok",
            "protocol": protocol.VERSION,
            "server": {"version": __version__, "connId": os.urandom(8).hex()},
            "features": {"methods": list(METHODS), "events": _EVENTS},
            "snapshot": {
                "presence": [],
                "health": {"ok": True, "ts": now},
                "stateVersion": {"presence": 0, "health": 0},
                "uptimeMs": now - gateway.started_at,
                "sessionDefaults": {
                    "defaultAgentId": settings.default_agent,
                    "mainKey": settings.main_key,
                    "mainSessionKey": stored_key(settings, "main"),
                },
            },
            "auth": auth,
            "policy": {
                "maxPayload": limits.FRAME_BYTES_MAX,
                "maxBufferedBytes": limits.UNSENT_BYTES_MAX,
                "tickIntervalMs": TICK_SECONDS * 1000,
            },
        }

    async def close_all(self, reason: str) -> None:
        self._gateway.hub.broadcast(self._gateway.hub.clients, "shutdown", {"reason": reason})
        for client in self._open.values():
            client.flush()
        closing = [socket.close(code=WSCloseCode.SERVICE_RESTART) for socket in self._open]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), 2)
