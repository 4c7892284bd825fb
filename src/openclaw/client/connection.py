"""The CLI's side of the protocol. It works against Node's gateway too."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import msgspec
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from openclaw import __version__, limits
from openclaw.client import protocol
from openclaw.client.discovery import GatewayAddress
from openclaw.client.protocol import Failure, ProtocolError
from openclaw.errors import OpenClawError
from openclaw.sessions import jsontext

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.1
_FRAME = msgspec.json.Decoder(dict[str, Any])
_CLIENT = {"id": "cli", "mode": "cli", "version": __version__, "platform": sys.platform}
_SOCKET_OPTIONS: dict[str, Any] = {
    "max_size": 2 * limits.FRAME_BYTES_MAX,
    "ping_interval": None,
    "close_timeout": 1,
    "proxy": None,
    "compression": None,
}


class Connection:
    def __init__(self, socket: ClientConnection, timeout_ms: int | None) -> None:
        self._socket, self._timeout_ms = socket, timeout_ms
        self.version = ""  # the gateway's
        self.accepted: dict[str, Any] = {}  # the payload of the latest "accepted" answer
        self._ids = map(str, count(1))
        self._answers: dict[str, dict[str, Any]] = {}  # by id, until their call takes them

    def call(self, method: str, params: Any, *, expect_final: bool = False) -> Any:
        """Return the payload, or raise ProtocolError if the gateway refuses."""
        request_id = self._send(method, params)
        deadline = time.monotonic() + self._timeout_ms / 1000 if self._timeout_ms else None
        while True:
            payload = self._answer(request_id, deadline)
            is_interim = isinstance(payload, dict) and payload.get("status") == "accepted"
            if not (expect_final and is_interim):
                return payload
            self.accepted = payload

    def call_watching(self, method: str, params: Any, poll: Callable[[], None]) -> Any:
        """Wait without limit, and run `poll`, which may make calls, several times a second."""
        request_id = self._send(method, params)
        while True:
            try:
                return self._answer(request_id, time.monotonic() + _POLL_SECONDS)
            except TimeoutError:
                poll()

    def _send(self, method: str, params: Any) -> str:
        request_id = next(self._ids)
        request = {"type": "req", "id": request_id, "method": method, "params": params}
        self._socket.send(protocol.encode(request), text=True)
        return request_id

    def _answer(self, request_id: str, deadline: float | None) -> Any:
        while request_id not in self._answers:
            frame = self.receive(deadline and max(0, deadline - time.monotonic()))
            if frame.get("type") == "res":
                self._answers[str(frame.get("id"))] = frame
        frame = self._answers.pop(request_id)
        if not frame.get("ok"):
            raise ProtocolError(msgspec.convert(frame.get("error"), Failure), frame.get("payload"))
        return frame.get("payload")

    def receive(self, seconds: float | None) -> dict[str, Any]:
        return jsontext.decode(_FRAME, self._socket.recv(seconds, decode=False))


@contextmanager
def connected(address: GatewayAddress, timeout_ms: int | None = None) -> Iterator[Connection]:
    seconds = timeout_ms / 1000 if timeout_ms else _CONNECT_SECONDS
    try:
        with connect(address.url, open_timeout=seconds, **_SOCKET_OPTIONS) as socket:
            connection = Connection(socket, timeout_ms)
            connection.receive(seconds)  # the challenge, which only a device has to sign
            secret = msgspec.structs.asdict(address.secret)
            hello = {
                "minProtocol": protocol.VERSION,
                "maxProtocol": protocol.VERSION,
                "client": _CLIENT,
                "role": "operator",
                "scopes": [protocol.ADMIN],
                "auth": {name: value for name, value in secret.items() if value},
            }
            server = connection.call("connect", hello).get("server", {})
            connection.version = server.get("version", "")
            yield connection
    except TimeoutError:
        problem = f"the gateway at {address.shown} did not answer in time: see --timeout"
        raise OpenClawError(problem) from None
    except ConnectionClosed:
        raise OpenClawError(
            f"the gateway at {address.shown} hung up, and may have done part of the work: "
            "check that it runs, and repeat the command"
        ) from None
    except (OSError, WebSocketException, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else type(error).__name__
        raise OpenClawError(
            f"no gateway answers at {address.shown} ({cause}): start one with `openclaw gateway`"
        ) from None
