"""Forwards a network's messages to the gateway. All that the bridges share is here or below."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Any

from _fastcore.ids import new_id
from openclaw import limits
from openclaw.bridges.link import GatewayLink
from openclaw.bridges.network import Gap, Incoming, Network, RemoteFile, report
from openclaw.bridges.outgoing import Outgoing
from openclaw.bridges.progress import Progress
from openclaw.bridges.queues import ChatQueues
from openclaw.client.bridging import BridgeStart
from openclaw.client.protocol import ProtocolError

_TYPING_MS, _TYPING_SECONDS_MAX = 4000, 600
_SAVE_SECONDS, _FINISH_SECONDS = 1, 3
_DOWNLOAD_ATTEMPTS, _DOWNLOAD_SECONDS = 3, 60
_PAIRING = """\
This assistant does not know you yet. Your id is `{id}`, and your pairing code is `{code}`.

Its owner can let you in, within an hour, with:

`openclaw pairing approve {channel} {code}`"""


class Forwarder:
    def __init__(self, start: BridgeStart, link: GatewayLink, network: Network) -> None:
        self._spec, self._link, self._network = start.spec, link, network
        self._progress = Progress(start.progress_path, start.served_until / 1000)
        self._unfinished = 0  # the messages and catch-ups that are under way
        self._latest = 0.0  # the time of the newest message that the gateway has answered
        self._failure: asyncio.Future[None] = asyncio.Future()
        self._queues = ChatQueues(self._fail)
        self._typing: dict[object, asyncio.Task[None]] = {}
        self.outgoing = Outgoing(start.spec, link, network, self._progress, self._fail)

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_exception(error)

    async def watch(self) -> None:
        """Save the progress now and then, and raise the first error that nothing has handled."""
        while not (await asyncio.wait([self._failure], timeout=_SAVE_SECONDS))[0]:
            if self._progress.is_changed:
                self._progress.save()
        self._failure.result()

    async def finish(self) -> None:
        await self.outgoing.queues.wait(_FINISH_SECONDS)
        if self._progress.is_changed:
            self._progress.save()

    def connected(self, bot_name: str) -> None:
        self.outgoing.is_ready.set()
        report("connected", bot_name)

    def note_seen(self, history_id: str, at: float) -> None:
        self._progress.note_seen(history_id, at)

    def begin_catch_up(self) -> Gap:
        self._unfinished += 1
        self._progress.save()  # Otherwise a restart would forget where the first start began.
        return self._progress.gap()

    def end_catch_up(self) -> None:
        self._finish_one()

    def _finish_one(self) -> None:
        self._unfinished -= 1
        if not self._unfinished:
            self._progress.note_all_seen(self._latest)

    def forward(self, message: Incoming) -> Awaitable[None]:
        self._unfinished += bool(message.history_id)
        return self._queues.add(message.chat, partial(self._forward, message))

    def _note_answered(self, message: Incoming, *, is_stored: bool) -> None:
        """A refused message counts too, or it would be fetched once its sender is admitted."""
        if not message.history_id:
            return
        is_known = self._progress.knows(message.history_id)
        if is_stored or is_known:
            self.note_seen(message.history_id, message.at)
        self._latest = max(self._latest, message.at)
        self._finish_one()
        if is_stored and not is_known:
            self._progress.save()

    async def _forward(self, message: Incoming) -> None:
        params = {
            "channel": self._spec.channel,
            "accountId": self._spec.account,
            "peer": {"kind": message.kind, "id": message.chat.to},
            "threadId": message.chat.thread,
            "messageId": message.message_id,
            "idempotencyKey": message.message_id,
            "text": message.text,
            "wait": False,
            **message.fields,
        }
        try:
            if message.files:  # Nothing is downloaded for a sender who is not admitted.
                await self._link.call("inbound.send", params | {"dryRun": True})
                params |= await _with_files(message)
            answer = await self._link.call("inbound.send", params)
        except ProtocolError as error:
            self._explain(message, error)
            self._note_answered(message, is_stored=False)
            return
        self._note_answered(message, is_stored=True)
        if run_id := answer.get("runId"):
            if earlier := self._typing.get(message.chat):
                earlier.cancel()
            self._typing[message.chat] = asyncio.create_task(self._show_typing(message, run_id))

    def _explain(self, message: Incoming, error: ProtocolError) -> None:
        details, text = error.failure.details or {}, ""
        if details.get("isNewRequest"):
            text = _PAIRING.format(
                id=message.chat.to, code=details["pairingCode"], channel=self._spec.channel
            )
        elif error.failure.code != "FORBIDDEN":
            report("warning", f"the gateway has refused a message: {error}")
            if message.kind == "direct" or message.fields.get("wasMentioned"):
                text = "⚠️ This message could not be taken. The operator can see why in the log."
        if text:
            send = partial(self._tell, message, text)
            self.outgoing.queues.add(message.chat.to, send)

    async def _tell(self, message: Incoming, text: str) -> None:
        await self.outgoing.send(message.chat, text, new_id()[:23])

    async def _show_typing(self, message: Incoming, run_id: str) -> None:
        deadline, status = time.monotonic() + _TYPING_SECONDS_MAX, "timeout"
        with suppress(Exception):  # Typing is a courtesy, and no reason to stop the bridge.
            while status == "timeout" and time.monotonic() < deadline:
                await self._network.show_typing(message.chat, message.message_id)
                waited = await self._link.call(
                    "agent.wait", {"runId": run_id, "timeoutMs": _TYPING_MS}
                )
                status = waited["status"]
        del self._typing[message.chat]


async def _with_files(message: Incoming) -> dict[str, Any]:
    """A file that cannot come is named in the text, so that the model can say so."""
    attachments: list[dict[str, Any]] = []
    lines, room = [message.text], limits.ATTACHMENT_BYTES_MAX
    for file in message.files:
        has_room = file.size <= room and len(attachments) < limits.ATTACHMENTS_MAX
        data = await _downloaded(file) if has_room else None
        if data is None or len(data) > room:
            cause = "could not be downloaded" if has_room and data is None else "is too large"
            lines.append(f"[The attachment {file.name} {cause}.]")
            continue
        room -= len(data)
        name, content = file.name[-limits.ID_CHARS_MAX :], b64encode(data).decode()
        attachments.append({"fileName": name, "mimeType": file.mime_type, "content": content})
    return {"text": "\n".join(filter(None, lines)), "attachments": attachments}


async def _downloaded(file: RemoteFile) -> bytes | None:
    for attempt in range(_DOWNLOAD_ATTEMPTS):
        await asyncio.sleep(attempt)
        with suppress(Exception):  # Each network's library has errors of its own.
            return await asyncio.wait_for(file.download(), _DOWNLOAD_SECONDS)
    return None
