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
from openclaw.gateway import page
from openclaw.gateway.auth.authenticator import RemotePeer
from openclaw.gateway.methods.call import Call
from openclaw.gateway.readings import readings
from openclaw.gateway.state import Gateway
from openclaw.gateway.transport import bodies, dispatch, exports, hooks
from openclaw.gateway.transport.bodies import json_response
from openclaw.gateway.transport.openai import completions, targets
from openclaw.gateway.transport.websocket import Sockets

_STATUS = {"INVALID_REQUEST": 400, "FORBIDDEN": 403, "UNAVAILABLE": 503}
_STATUS_BY_DETAIL = {
    "AUTH_RATE_LIMITED": 429,
    "CONTROL_UI_ORIGIN_NOT_ALLOWED": 403,
    "TOO_LARGE": 413,
}
_COMPLETIONS, _MODELS = "/v1/chat/completions", "/v1/models"
Route = Callable[[web.BaseRequest, RemotePeer], Awaitable[web.StreamResponse]]
_Endpoint = tuple[tuple[str, ...], Route]  # the verbs that a path allows, and its route


def _refusal(failure: Failure, path: str = "") -> web.Response:
    detail = str((failure.details or {}).get("code"))
    usual_status = 401 if detail.startswith("AUTH_") else _STATUS[failure.code]
    status = _STATUS_BY_DETAIL.get(detail, usual_status)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if failure.retry_after_ms:
        headers["Retry-After"] = str(-(-failure.retry_after_ms // 1000))
    if path.startswith((_COMPLETIONS, _MODELS)):
        kind = {401: "unauthorized", 403: "forbidden", 503: "api_error"}.get(
            status, "invalid_request_error"
        )
        error = {"message": failure.message, "type": kind}
        return json_response({"error": error}, status, **headers)
    is_hook = path.endswith(("/wake", "/agent"))
    document = {"ok": False, "error": failure.message if is_hook else failure}
    return json_response(document, status, **headers)


class Routes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.sockets = Sockets(gateway)
        self._silent: dict[web.RequestHandler, asyncio.TimerHandle] = {}
        self._routes: dict[str, _Endpoint] = {
            "/healthz": (("GET", "HEAD"), self._healthz),
            "/readyz": (("GET", "HEAD"), self._readyz),
            "/metrics": (("GET",), self._metrics),
            "/v1/inbound": (("POST",), self._inbound),
            "/v1/export": (("POST",), self._export),
        }

    def watch(self, connection: web.RequestHandler) -> web.RequestHandler:
        """Close a connection that sends no first request in time, as aiohttp would not."""

        def give_up() -> None:
            del self._silent[connection]
            connection.force_close()

        loop = asyncio.get_running_loop()
        self._silent[connection] = loop.call_later(limits.HANDSHAKE_SECONDS_MAX, give_up)
        return connection

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if deadline := self._silent.pop(request.protocol, None):
            deadline.cancel()
        gateway, peer = self._gateway, RemotePeer(request.remote or "", request.headers)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            if gateway.is_draining or self.sockets.is_full:
                return _refusal(protocol.unavailable("the gateway takes no connection now").failure)
            return await self.sockets.serve(request, peer)
        found = self._routes.get(request.path) or self._optional_endpoint(request.path)
        if found is None:
            failure = Failure("INVALID_REQUEST", "no such path")
            return json_response({"ok": False, "error": failure}, 404)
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
            counted = _MODELS if request.path.startswith(_MODELS) else request.path
            gateway.metrics.count_failure(counted, failure.code)
            return _refusal(failure, request.path)
        finally:
            gateway.in_flight -= is_write

    def _optional_endpoint(self, path: str) -> _Endpoint | None:
        gateway, settings = self._gateway, self._gateway.rules.turns.hooks
        if path == _COMPLETIONS and gateway.serves_completions:
            return ("POST",), self._complete
        if f"{path}/".startswith(f"{_MODELS}/") and gateway.serves_completions:
            return ("GET",), self._models
        for name, hook in (("wake", hooks.wake), ("agent", hooks.agent)):
            if settings.enabled and path == f"/{settings.path.strip('/')}/{name}":
                return ("POST",), partial(hook, gateway)
        file = page.find(path) if gateway.authenticator.serves_page else None
        return (("GET", "HEAD"), file.serve) if file else None

    def _authorize(self, request: web.BaseRequest, peer: RemotePeer, scope: str) -> Call:
        authenticator, secret = self._gateway.authenticator, bodies.bearer(request)
        authenticator.check_origin(peer)
        scopes = authenticator.authenticate(Secret(secret, secret), peer)
        call = Call(self._gateway, scopes, None, request.transport)
        call.require(scope)
        return call

    async def _complete(self, request: web.BaseRequest, peer: RemotePeer) -> web.StreamResponse:
        return await completions.complete(self._authorize(request, peer, protocol.WRITE), request)

    async def _export(self, request: web.BaseRequest, peer: RemotePeer) -> web.StreamResponse:
        return await exports.export(self._authorize(request, peer, protocol.READ), request)

    async def _models(self, request: web.BaseRequest, peer: RemotePeer) -> web.Response:
        self._authorize(request, peer, protocol.READ)
        models = targets.listed_models(self._gateway.config.settings)
        if not (name := request.path.removeprefix(_MODELS).strip("/")):
            return json_response({"object": "list", "data": models})
        if model := next((each for each in models if each["id"] == name), None):
            return json_response(model)
        error = {
            "message": f"there is no such model: see {_MODELS}",
            "type": "invalid_request_error",
        }
        return json_response({"error": error}, 404)

    async def _healthz(self, _request: web.BaseRequest, _peer: RemotePeer) -> web.Response:
        return json_response({"ok": True, "status": "live"})

    async def _readyz(self, _request: web.BaseRequest, _peer: RemotePeer) -> web.Response:
        gateway = self._gateway
        failing = [writer for writer in gateway.configured if writer.failure]
        for writer in failing:
            await writer.probe()  # A balancer sends no other request that could show a recovery.
        is_failing = gateway.rules.awaits_router or any(writer.failure for writer in failing)
        is_ready = not (gateway.is_draining or is_failing)
        return json_response({"ready": is_ready}, 200 if is_ready else 503)

    async def _metrics(self, request: web.BaseRequest, peer: RemotePeer) -> web.Response:
        gateway = self._authorize(request, peer, protocol.READ).gateway
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=gateway.metrics.text(await readings(gateway)), headers=headers)

    async def _inbound(self, request: web.BaseRequest, peer: RemotePeer) -> web.Response:
        began, call = perf_counter(), self._authorize(request, peer, protocol.WRITE)
        body = await bodies.read(request, limits.FRAME_BYTES_MAX)
        answer = await dispatch.start(call, "inbound.send", body)
        self._gateway.metrics.observe(request.path, perf_counter() - began)
        return json_response(answer)
