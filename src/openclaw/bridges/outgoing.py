"""Delivers the outbox: in order for each chat, in parts, and acknowledged only once it is sent."""

import asyncio
from collections.abc import Callable
from functools import partial
from hashlib import blake2b
from typing import Any

from openclaw.bridges import markdown
from openclaw.bridges.link import GatewayLink
from openclaw.bridges.network import ChatAddress, Network, TryLaterError, UndeliverableError, report
from openclaw.bridges.progress import Progress
from openclaw.bridges.queues import ChatQueues
from openclaw.config import ids
from openclaw.config.bridges import BridgeSpec

_PAUSE_SECONDS_MIN, _PAUSE_SECONDS_MAX = 0.5, 60


class Outgoing:
    def __init__(
        self,
        spec: BridgeSpec,
        link: GatewayLink,
        network: Network,
        progress: Progress,
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._spec, self._link, self._network, self._progress = spec, link, network, progress
        self.queues = ChatQueues(on_error)
        self.is_ready = asyncio.Event()  # It is set while the network is connected.

    def add(self, item: dict[str, Any]) -> None:
        account = ids.account_id(item["accountId"]) if item.get("accountId") else ""
        if account in self._spec.delivers_for and item.get("channel") == self._spec.channel:
            chat = ChatAddress(str(item.get("to")), str(item.get("threadId") or ""))
            self.queues.add(chat.to, partial(self._deliver, item["id"], chat, item["text"]))

    async def _deliver(self, item_id: str, chat: ChatAddress, text: str) -> None:
        # A store that was put back from a backup gives its ids again, to other replies.
        name = blake2b(f"{item_id} {chat.to} {text}".encode(), digest_size=10).hexdigest()
        parts = markdown.split(text, self._network.text_max)
        for number in range(self._progress.parts_sent(name), len(parts)):
            if not await self.send(chat, parts[number], f"{name}{number}"):
                break
            self._progress.note_sent(name, number + 1)
        await self._link.call("outbound.ack", {"id": item_id})
        self._progress.forget_sent(name)

    async def send(self, chat: ChatAddress, text: str, nonce: str) -> bool:
        """Try until the network has taken it. Return False if it never will."""
        pause = _PAUSE_SECONDS_MIN
        while True:
            await self.is_ready.wait()
            try:
                await self._network.send(chat, text, nonce)
                return True
            except UndeliverableError as error:
                report(
                    "warning",
                    f"a reply cannot be delivered, and stays only in its transcript: {error}",
                )
                return False
            except TryLaterError as error:
                if pause == _PAUSE_SECONDS_MIN and error.seconds is None:
                    report("warning", f"a reply waits: {error}")
                await asyncio.sleep(error.seconds or pause)
                pause = min(2 * pause, _PAUSE_SECONDS_MAX)
