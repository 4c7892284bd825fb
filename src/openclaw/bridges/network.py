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
    at: float = 0  # when it was written, if it has a `history_id`


class Gap(Struct):
    """What a bridge may have missed. Chats are named by `history_id`, times in epoch seconds."""

    recent: dict[str, float]  # the time of the latest message that was seen in each active chat
    quiet: list[str]  # chats that were active earlier
    since: float  # Up to this time, every chat's messages were seen.


class Receiver(Protocol):
    def connected(self, bot_name: str) -> None: ...
    def forward(self, message: Incoming) -> "Awaitable[None]":
        """It is done once the gateway has stored or refused the message. Order is kept."""

    def note_seen(self, history_id: str, at: float) -> None: ...
    def begin_catch_up(self) -> Gap:
        """Until `end_catch_up`, the gap stays open, so that a restart reads it again."""

    def end_catch_up(self) -> None: ...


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
