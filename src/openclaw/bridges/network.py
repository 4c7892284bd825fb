"""What each network's module provides, and what it is given."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from openclaw.client.bridging import BridgeReport
from openclaw.errors import OpenClawError


class BadSetupError(OpenClawError):
    """The token or the app's settings are wrong, so trying again is of no use."""


class UndeliverableError(OpenClawError):
    """The network will never take this message, since the bot is blocked, for example."""


class TryLaterError(OpenClawError):
    def __init__(self, cause: str, seconds: float | None = None) -> None:
        super().__init__(cause)
        self.seconds = seconds  # what the network has asked for


class ChatAddress(Struct, frozen=True):
    to: str
    thread: str = ""


class RemoteFile(Struct, frozen=True):
    name: str
    mime_type: str | None
    size: int
    download: Callable[[], Awaitable[bytes]]


class Incoming(Struct, kw_only=True):
    """`fields` are those of `inbound.send` that only the network's module can fill in."""

    kind: str  # direct, group or channel
    chat: ChatAddress
    message_id: str
    text: str
    fields: dict[str, Any] = {}
    files: list[RemoteFile] = []
    history_id: str = ""  # If it is set, `Network.receive` can fetch what this chat has missed.


class Receiver(Protocol):
    def connected(self, bot_name: str) -> None: ...
    def forward(self, message: Incoming) -> "Awaitable[None]":
        """It is done once the gateway has stored or refused the message. Order is kept."""

    def last_seen(self) -> dict[str, str]:
        """By `history_id`, the id of the latest message that was forwarded."""


class Network(Protocol):
    text_max: int  # in UTF-16 code units of Markdown

    async def receive(self, receiver: Receiver) -> None:
        """Receive messages until the process ends."""

    async def send(self, chat: ChatAddress, markdown: str, nonce: str) -> None:
        """The same `nonce` comes with every attempt to send this part."""

    async def show_typing(self, chat: ChatAddress, message_id: str) -> None: ...
    async def probe(self) -> None: ...


def report(
    kind: Literal["connected", "disconnected", "failed", "warning", "probed"], text: str = ""
) -> None:
    with suppress(OSError):  # The gateway may be gone.
        sys.stdout.buffer.write(msgspec.json.encode(BridgeReport(kind, text[:500])) + b"\n")
        sys.stdout.buffer.flush()
