"""The HTTP routes."""

import asyncio
from time import perf_counter
from typing import Any

from aiohttp import web

from openclaw import limits
from openclaw.errors import InvalidInputError, OpenClawError
from openclaw.gateway import dispatch, protocol
from openclaw.gateway.auth import Caller
from openclaw.gateway.credentials import Secret
from openclaw.gateway.methods.table import Call
from openclaw.gateway.metrics import Readings
from openclaw.gateway.protocol import Failure
from openclaw.gateway.state import Gateway
from openclaw.gateway.websocket import Sockets
from openclaw.sessions import jsontext
from openclaw.store.types import Query

_STATUS = {"INVALID_REQUEST": 400, "FORBIDDEN": 403, "UNAVAILABLE": 503}
_STATUS_BY_DETAIL = {
    "AUTH_RATE_LIMITED": 429,
    "CONTROL_UI_ORIGIN_NOT_ALLOWED": 403,
    "TOO_LARGE": 413,
}
_BODY_SECONDS_MAX = 60


def _json(document: Any, status: int = 200, **headers: str) -> web.Response:
    body = protocol.encode(document)
    return web.Response(body=body, status=status, content_type="application/json", headers=headers)


def _refusal(failure: Failure) -> web.Response:
    detail = str((failure.details or {}).get("code"))
    status = _STATUS_BY_DETAIL.get(detail) or (
        401 if detail.startswith("AUTH_") else _STATUS[failure.code]
    )
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if failure.retry_after_ms:
        headers["Retry-After"] = str(-(-failure.retry_after_ms // 1000))
    return _json({"ok": False, "error": failure}, status, **headers)


class Routes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.sockets = Sockets(gateway)
        self._routes = {
            "/healthz": (("GET", "HEAD"), self._healthz),
            "/readyz": (("GET", "HEAD"), self._readyz),
            "/metrics": (("GET",), self._metrics),
            "/v1/inbound": (("POST",), self._inbound),
        }

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        caller = Caller(request.remote or "", request.headers)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            if self._gateway.is_draining or self.sockets.is_full:
                return _refusal(protocol.unavailable("the gateway takes no connection now").failure)
            return await self.sockets.serve(request, caller)
        if request.path not in self._routes:
            return _json({"ok": False, "error": Failure("INVALID_REQUEST", "no such path")}, 404)
        verbs, route = self._routes[request.path]
        if request.method not in verbs:
            failure = Failure("INVALID_REQUEST", f"use {verbs[0]}")
            return _json({"ok": False, "error": failure}, 405, Allow=", ".join(verbs))
        try:
            return await route(request, caller)
        except Exception as error:
            failure = protocol.failure_of(error)
            self._gateway.metrics.count_failure(request.path, failure.code)
            return _refusal(failure)

    def _authorize(self, caller: Caller, scope: str) -> Call:
        door = self._gateway.door
        door.check_origin(caller)
        scheme, _, secret = caller.headers.get("Authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        call = Call(self._gateway, door.prove(Secret(secret, secret), caller), None)
        call.require(scope)
        return call

    async def _healthz(self, _request: web.BaseRequest, _caller: Caller) -> web.Response:
        return _json({"ok": True, "status": "live"})

    async def _readyz(self, _request: web.BaseRequest, _caller: Caller) -> web.Response:
        gateway = self._gateway
        failing = [desk for desk in gateway.configured if desk.failure]
        for desk in failing:
            await desk.probe()  # a balancer sends no request that could show the recovery
        is_ready = not gateway.is_draining and not any(desk.failure for desk in failing)
        return _json({"ready": is_ready}, 200 if is_ready else 503)

    async def _metrics(self, _request: web.BaseRequest, caller: Caller) -> web.Response:
        gateway = self._authorize(caller, protocol.READ).gateway
        text = gateway.metrics.text(_readings(gateway))
        return web.Response(
            body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    async def _inbound(self, request: web.BaseRequest, caller: Caller) -> web.Response:
        began, call = perf_counter(), self._authorize(caller, protocol.WRITE)
        body = await _body(request)
        self._gateway.in_flight += 1
        try:
            answer = await dispatch.start(call, "inbound.send", jsontext.mend(body))
        finally:
            self._gateway.in_flight -= 1
        self._gateway.metrics.observe(request.path, perf_counter() - began)
        return _json(answer)


async def _body(request: web.BaseRequest) -> bytes:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    body, size = [], request.content_length or 0
    try:
        async with asyncio.timeout(_BODY_SECONDS_MAX):
            received = 0
            while size <= limits.FRAME_BYTES_MAX and (piece := await request.content.readany()):
                body.append(piece)
                received += len(piece)
                size = max(size, received)
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise InvalidInputError("the body did not arrive whole") from None
    if size > limits.FRAME_BYTES_MAX:
        raise InvalidInputError(
            f"a body has at most {limits.FRAME_BYTES_MAX >> 20} MiB", code="TOO_LARGE"
        )
    return b"".join(body)


def _readings(gateway: Gateway) -> Readings:
    sessions, sizes = {}, {}
    for desk in gateway.stores:
        try:
            if store := desk.reader():
                space = store.space()
                sessions[desk.agent_id] = store.count(Query())
                sizes[desk.agent_id] = space.database_bytes + space.wal_bytes
        except OpenClawError:
            continue
    return {
        "sessions": ("Live sessions", sessions),
        "database_bytes": ("With the WAL", sizes),
        "commits_total": ("Each is one sync", {d.agent_id: d.commits for d in gateway.stores}),
        "connections": ("Past the handshake", {"": len(gateway.hub.clients)}),
        "requests_in_flight": ("Waiting for a commit or a job", {"": gateway.in_flight}),
        "slow_clients_dropped_total": ("For not reading", {"": gateway.hub.dropped}),
        "sessions_packed_total": ("By run-time maintenance", {"": gateway.upkeeper.removed}),
    }
