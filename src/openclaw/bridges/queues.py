"""Runs jobs one after another for each chat, and the chats side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable


class ChatQueues:
    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._on_error = on_error
        self._last: dict[Hashable, asyncio.Task[None]] = {}

    def add(self, chat: Hashable, job: Callable[[], Awaitable[None]]) -> "asyncio.Task[None]":
        before = self._last.get(chat)

        async def run() -> None:
            if before:
                await before
            await job()

        def end(task: "asyncio.Task[None]") -> None:
            if self._last.get(chat) is task:
                del self._last[chat]
            if not task.cancelled() and (error := task.exception()):
                self._on_error(error)

        task = self._last[chat] = asyncio.create_task(run())
        task.add_done_callback(end)
        return task

    async def wait(self, seconds: float) -> None:
        if self._last:
            await asyncio.wait(self._last.values(), timeout=seconds)
