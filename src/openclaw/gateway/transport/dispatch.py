"""From a request to its reply: scope, then params, then the method."""

from asyncio import Future, ensure_future
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import msgspec

from openclaw.client import protocol
from openclaw.client.protocol import Request
from openclaw.errors import InvalidInputError
from openclaw.gateway.hub import Client
from openclaw.gateway.methods.call import Accepted, Call
from openclaw.gateway.methods.table import METHODS
from openclaw.gateway.state import Gateway
from openclaw.sessions import jsontext

_REQUEST = msgspec.json.Decoder(Request)


def start(call: Call, name: str, params: Any) -> Any:
    """Run a method, and return its payload or a future of it."""
    method = METHODS.get(name)
    if method is None:
        raise InvalidInputError(f"there is no method {name[:80]!r} after the handshake")
    if method.scope:
        call.require(method.scope)
    # A bridge that could not acknowledge a delivered reply would be sent it again.
    if call.gateway.is_draining and name != "outbound.ack":
        raise protocol.shutting_down()
    is_null = len(params) == 4 and bytes(params) == b"null"
    try:
        jsontext.refuse_if_deep(params)
        decoded = method.params.decode(b"{}" if is_null else params)
    except jsontext.UNREADABLE as error:
        raise InvalidInputError(f"bad params for {name}: {error}") from None
    result = method.run(call, decoded)
    return ensure_future(result) if method.is_async else result


def parse(frame: bytes) -> Request:
    try:
        return jsontext.decode(_REQUEST, frame)
    except jsontext.UNREADABLE:
        with suppress(*jsontext.UNREADABLE):  # Keep the id, if there is one, for the refusal.
            return Request(id=jsontext.decode_leniently(_REQUEST, frame).id)
    return Request()


class Dispatcher:
    """The requests of one connection."""

    def __init__(self, gateway: Gateway, client: Client) -> None:
        self._gateway, self._client = gateway, client
        self._call = Call(gateway, client.scopes, client)

    def handle(self, frame: bytes) -> float:
        """Start a request, and return how many seconds that blocked the event loop."""
        began, request = perf_counter(), parse(frame)
        try:
            if request.type != "req" or not request.id:
                problem = 'a request is JSON: {"type": "req", "id", "method", "params"}'
                raise InvalidInputError(problem)
            result = start(self._call, request.method, request.params)
        except Exception as error:
            self._fail(request, error)
        else:
            self._answer(request, began, len(frame), result)
        return perf_counter() - began

    def _answer(self, request: Request, began: float, size: int, result: Any) -> None:
        if isinstance(result, Accepted):
            self._client.send(protocol.success(request.id, result.payload))
            result = result.final
        if isinstance(result, Future):
            self._gateway.in_flight += 1
            self._client.in_flight += 1
            self._client.in_flight_bytes += size
            result.add_done_callback(partial(self._finished, request, began, size))
        else:
            self._client.send(protocol.success(request.id, result))
            self._gateway.metrics.observe(request.method, perf_counter() - began)

    def _finished(self, request: Request, began: float, size: int, done: Future[Any]) -> None:
        self._gateway.in_flight -= 1
        self._client.in_flight -= 1
        self._client.in_flight_bytes -= size
        if done.cancelled():
            self._fail(request, protocol.shutting_down())
        elif error := done.exception():
            self._fail(request, error)
        else:
            self._answer(request, began, size, done.result())

    def _fail(self, request: Request, error: BaseException) -> None:
        failure = protocol.failure_of(error)
        payload = error.payload if isinstance(error, protocol.ProtocolError) else None
        self._client.send(protocol.refusal(request.id or "invalid", failure, payload))
        known = request.method if request.method in METHODS else "unknown"
        self._gateway.metrics.count_failure(known, failure.code)
