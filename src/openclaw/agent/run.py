"""A run as clients see it: its events, and the wait for its end."""

import asyncio
from collections.abc import Callable
from typing import Any

from openclaw import clock
from openclaw.engine.notifications import Broadcast
from openclaw.engine.run_requests import RunRequest, RunResult
from openclaw.engine.writer import StoreWriter

Publish = Callable[[StoreWriter, Broadcast], None]

# Each delta event repeats all the text so far, so a run sends at most one in this interval.
_DELTA_SECONDS = 0.05


class Run:
    def __init__(
        self, writer: StoreWriter, key: str, request: RunRequest, publish: Publish
    ) -> None:
        self.writer, self.key, self.request = writer, key, request
        self.id = request.run_id
        self.ended: asyncio.Future[RunResult] = asyncio.get_running_loop().create_future()
        self.starter: object = None  # The client that may abort the run.
        self.waiters: list[Callable[[], bool]] = []  # Each says whether its client still waits.
        self.on_text: Callable[[str], None] | None = None
        self.is_aborted = False
        self.is_stopped_by_parent = False
        self.is_collected = False  # A waiting tool call receives the answer.
        self.task: asyncio.Task[None] | None = None  # Set while the run can be cancelled.
        self.texts: list[str] = []
        self._publish = publish
        self._sent = self._seq = 0
        self._kept = 0  # So many of the texts belong to answers that are complete.
        self._is_replaced = False  # The next delta's text does not continue the last one's.
        self._pause: asyncio.TimerHandle | None = None

    def abort(self) -> None:
        self.is_aborted = True
        if self.task:
            self.task.cancel()
            self.task = None

    def _event(self, name: str, **fields: Any) -> None:
        self._seq += 1
        payload = {"runId": self.id, "sessionKey": self.key, "seq": self._seq, **fields}
        self._publish(self.writer, Broadcast(name, payload))

    def publish_phase(self, phase: str, **data: Any) -> None:
        self._event("agent", ts=clock.now_ms(), stream="lifecycle", data={"phase": phase, **data})

    def add_text(self, text: str) -> None:
        self.texts.append(text)
        if self.on_text:
            self.on_text(text)
        if self._pause is None:
            self._publish_text()

    def keep_text(self) -> None:
        self._kept = len(self.texts)

    def unfinished_text(self) -> str:
        return "".join(self.texts[self._kept :])

    def retract_text(self) -> bool:
        """Drop the unfinished text. A client of a plain stream cannot be told to do that."""
        if len(self.texts) > self._kept:
            if self.on_text:
                return False
            del self.texts[self._kept :]
            self._is_replaced, self._sent = True, 0
        return True

    def _publish_text(self, *, is_last: bool = False) -> None:
        self._pause = None
        if self._sent == len(self.texts):
            return
        delta, text, now = "".join(self.texts[self._sent :]), "".join(self.texts), clock.now_ms()
        self._sent = len(self.texts)
        content = [{"type": "text", "text": text}]
        message = {"role": "assistant", "content": content, "timestamp": now}
        mode, self._is_replaced = {"replace": True} if self._is_replaced else {}, False
        self._event(
            "agent", ts=now, stream="assistant", data={"text": text, "delta": delta, **mode}
        )
        self._event("chat", state="delta", deltaText=delta, message=message, **mode)
        if not is_last:
            pause = _DELTA_SECONDS * (1 + len(text) / 20_000)
            self._pause = asyncio.get_running_loop().call_later(pause, self._publish_text)

    def end(self, result: RunResult) -> None:
        if self._pause:
            self._pause.cancel()
        self._publish_text(is_last=True)
        about = {"message": result.message, "errorMessage": result.error}
        if result.status == "error":
            self.publish_phase("error", error=result.error)
        else:
            self.publish_phase("end", aborted=result.status == "aborted")
        state = "final" if result.status == "ok" else result.status
        self._event("chat", state=state, **{name: each for name, each in about.items() if each})
        self.texts, self.waiters, self.on_text = [], [], None
        self.ended.set_result(result)
