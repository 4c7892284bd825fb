"""A run as clients see it: its events, and the wait for its end."""

import asyncio
from collections.abc import Callable
from typing import Any

from openclaw import clock
from openclaw.engine.notifications import Broadcast
from openclaw.engine.run_requests import RunRequest, RunResult
from openclaw.engine.writer import StoreWriter

# Each delta repeats all the text so far, so they are merged.
_DELTA_SECONDS = 0.05


class Run:
    def __init__(
        self,
        writer: StoreWriter,
        key: str,
        request: RunRequest,
        tell: Callable[[StoreWriter, Broadcast], None],
    ) -> None:
        self.writer, self.key, self.request = writer, key, request
        self.id = request.run_id
        self.ended: asyncio.Future[RunResult] = asyncio.get_running_loop().create_future()
        self.starter: object = None  # the client that may abort it
        self.waiters: list[Callable[[], bool]] = []  # each says whether its request is still there
        self.on_text: Callable[[str], None] | None = None
        self.is_aborted = False
        self.is_stopped_by_parent = False  # its parent has stopped it
        self.is_collected = False  # a tool call takes its answer
        self.task: asyncio.Task[None] | None = None  # while it can be cancelled
        self.texts: list[str] = []
        self._tell = tell
        self._told = self._seq = 0
        self._pause: asyncio.TimerHandle | None = None

    def abort(self) -> None:
        self.is_aborted = True
        if self.task:
            self.task.cancel()
            self.task = None

    def _event(self, name: str, **fields: Any) -> None:
        self._seq += 1
        self._tell(
            self.writer,
            Broadcast(name, {"runId": self.id, "sessionKey": self.key, "seq": self._seq, **fields}),
        )

    def tell_phase(self, phase: str, **data: Any) -> None:
        self._event("agent", ts=clock.now_ms(), stream="lifecycle", data={"phase": phase, **data})

    def add_text(self, text: str) -> None:
        self.texts.append(text)
        if self.on_text:
            self.on_text(text)
        if self._pause is None:
            self._tell_text()

    def _tell_text(self, *, is_last: bool = False) -> None:
        self._pause = None
        if self._told == len(self.texts):
            return
        delta, text, now = "".join(self.texts[self._told :]), "".join(self.texts), clock.now_ms()
        self._told = len(self.texts)
        message = {
            "role": "assistant",
            "content": [{"type": "text", "text": text}],
            "timestamp": now,
        }
        self._event("agent", ts=now, stream="assistant", data={"text": text, "delta": delta})
        self._event("chat", state="delta", deltaText=delta, message=message)
        if not is_last:
            pause = _DELTA_SECONDS * (1 + len(text) / 20_000)
            self._pause = asyncio.get_running_loop().call_later(pause, self._tell_text)

    def end(self, result: RunResult) -> None:
        if self._pause:
            self._pause.cancel()
        self._tell_text(is_last=True)
        if result.status == "error":
            self.tell_phase("error", error=result.error)
            self._event("chat", state="error", errorMessage=result.error)
        else:
            self.tell_phase("end", aborted=result.status == "aborted")
            message = {"message": result.message} if result.message else {}
            self._event("chat", state="final" if result.status == "ok" else "aborted", **message)
        self.texts, self.waiters, self.on_text = [], [], None
        self.ended.set_result(result)
