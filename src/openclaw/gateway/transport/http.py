"""The HTTP routes."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter

from aiohttp import web

from openclaw import limits
from openclaw.client import protocol
from openclaw.client.credentials import Secret
from openclaw.client.protocol import Failure
from openclaw.errors import OpenClawError
from openclaw.gateway import page
from openclaw.gateway.auth.authenticator import RemotePeer
from openclaw.gateway.methods.table import Call
from openclaw.gateway.metrics import Readings
from openclaw.gateway.state import Gateway
from openclaw.gateway.transport import bodies, completions, dispatch, hooks
from openclaw.gateway.transport.bodies import json_response
from openclaw.gateway.transport.websocket import Sockets
from openclaw.store.types import Query

_STATUS = {"INVALID_REQUEST": 400, "FORBIDDEN": 403, "UNAVAILABLE": 503}
_STATUS_BY_DETAIL = {
    "AUTH_RATE_LIMITED": 429,
    "CONTROL_UI_ORIGIN_NOT_ALLOWED": 403,
    "TOO_LARGE": 413,
}
_COMPLETIONS = "/v1/chat/completions"
Route = Callable[[web.BaseRequest, RemotePeer], Awaitable[web.StreamResponse]]


def _refusal(failure: Failure, path: str = "") -> web.Response:
    detail = str((failure.details or {}).get("code"))
    status = _STATUS_BY_DETAIL.get(detail) or (
        401 if detail.startswith("AUTH_") else _STATUS[failure.code]
    )
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if failure.retry_after_ms:
        headers["Retry-After"] = str(-(-failure.retry_after_ms // 1000))
    if path == _COMPLETIONS:
        kind = {401: "unauthorized", 503: "api_error"}.get(status, "invalid_request_error")
        return json_response(
            {"error": {"message": failure.message, "type": kind}}, status, **headers
        )
    is_hook = path.endswith(("/wake", "/agent"))
    return json_response(
        {"ok": False, "error": failure.message if is_hook else failure}, status, **headers
    )


async def _send(
    file: page.StaticFile, _request: web.BaseRequest, _caller: RemotePeer
) -> web.Response:
    return file.response()


class Routes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.sockets = Sockets(gateway)
        self._silent: dict[web.RequestHandler, asyncio.TimerHandle] = {}
        self._routes: dict[str, tuple[tuple[str, ...], Route]] = {
            "/healthz": (("GET", "HEAD"), self._healthz),
            "/readyz": (("GET", "HEAD"), self._readyz),
            "/metrics": (("GET",), self._metrics),
            "/v1/inbound": (("POST",), self._inbound),
        }

    def watch(self, connection: web.RequestHandler) -> web.RequestHandler:
        """aiohttp would wait for ever for a first request."""

        def give_up() -> None:
            del self._silent[connection]
            connection.force_close()

        self._silent[connection] = asyncio.get_running_loop().call_later(
            limits.HANDSHAKE_SECONDS_MAX, give_up
        )
        return connection

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if deadline := self._silent.pop(request.protocol, None):
            deadline.cancel()
        gateway, peer = self._gateway, RemotePeer(request.remote or "", request.headers)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            if gateway.is_draining or self.sockets.is_full:
                return _refusal(protocol.unavailable("the gateway takes no connection now").failure)
            return await self.sockets.serve(request, peer)
        found = self._routes.get(request.path) or self._optional_routes().get(request.path)
        if (
            found is None
            and gateway.authenticator.serves_page
            and (file := page.find(request.path))
        ):
            found = ("GET", "HEAD"), partial(_send, file)
        if found is None:
            return json_response(
                {"ok": False, "error": Failure("INVALID_REQUEST", "no such path")}, 404
            )
        verbs, route = found
        if request.method not in verbs:
            failure = Failure("INVALID_REQUEST", f"use {verbs[0]}")
            return json_response({"ok": False, "error": failure}, 405, Allow=", ".join(verbs))
        is_write = request.method == "POST"
        gateway.in_flight += is_write
        try:
            if is_write and gateway.is_draining:
                raise protocol.shutting_down()
            return await route(request, peer)
        except Exception as error:
            failure = protocol.failure_of(error)
            gateway.metrics.count_failure(request.path, failure.code)
            return _refusal(failure, request.path)
        finally:
            gateway.in_flight -= is_write

    def _optional_routes(self) -> dict[str, tuple[tuple[str, ...], Route]]:
        gateway, settings = self._gateway, self._gateway.rules.turns.hooks
        routes: dict[str, Route] = (
            {_COMPLETIONS: self._complete} if gateway.serves_completions else {}
        )
        if settings.enabled:
            routes[f"/{settings.path.strip('/')}/wake"] = partial(hooks.wake, gateway)
            routes[f"/{settings.path.strip('/')}/agent"] = partial(hooks.agent, gateway)
        return {path: (("POST",), route) for path, route in routes.items()}

    def _authorize(self, request: web.BaseRequest, peer: RemotePeer, scope: str) -> Call:
        authenticator, secret = self._gateway.authenticator, bodies.bearer(request)
        authenticator.check_origin(peer)
        call = Call(
            self._gateway,
            authenticator.prove(Secret(secret, secret), peer),
            None,
            request.transport,
        )
        call.require(scope)
        return call

    async def _complete(self, request: web.BaseRequest, peer: RemotePeer) -> web.StreamResponse:
        return await completions.complete(self._authorize(request, peer, protocol.WRITE), request)

    async def _healthz(self, _request: web.BaseRequest, _caller: RemotePeer) -> web.Response:
        return json_response({"ok": True, "status": "live"})

    async def _readyz(self, _request: web.BaseRequest, _caller: RemotePeer) -> web.Response:
        gateway = self._gateway
        failing = [writer for writer in gateway.configured if writer.failure]
        for writer in failing:
            await writer.probe()  # a balancer sends no request that could show the recovery
        is_ready = not gateway.is_draining and not any(writer.failure for writer in failing)
        return json_response({"ready": is_ready}, 200 if is_ready else 503)

    async def _metrics(self, request: web.BaseRequest, peer: RemotePeer) -> web.Response:
        gateway = self._authorize(request, peer, protocol.READ).gateway
        text = gateway.metrics.text(_readings(gateway))
        return web.Response(
            body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    async def _inbound(self, request: web.BaseRequest, peer: RemotePeer) -> web.Response:
        began, call = perf_counter(), self._authorize(request, peer, protocol.WRITE)
        body = await bodies.read(request, limits.FRAME_BYTES_MAX)
        answer = await dispatch.start(call, "inbound.send", body)
        self._gateway.metrics.observe(request.path, perf_counter() - began)
        return json_response(answer)


def _readings(gateway: Gateway) -> Readings:
    sessions, sizes = {}, {}
    for writer in gateway.stores:
        try:
            if store := writer.reader():
                space = store.space()
                sessions[writer.agent_id] = store.count(Query())
                sizes[writer.agent_id] = space.database_bytes + space.wal_bytes
        except OpenClawError:
            continue
    return {
        "sessions": ("Live sessions", sessions),
        "database_bytes": ("With the WAL", sizes),
        "commits_total": ("Each is one sync", {d.agent_id: d.commits for d in gateway.stores}),
        "connections": ("Past the handshake", {"": len(gateway.hub.clients)}),
        "requests_in_flight": ("Waiting for a commit or a job", {"": gateway.in_flight}),
        "slow_clients_dropped_total": ("For not reading", {"": gateway.hub.dropped}),
        "sessions_packed_total": ("By run-time maintenance", {"": gateway.maintenance.removed}),
    }
