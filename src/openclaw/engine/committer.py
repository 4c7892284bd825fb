"""A thread that does nothing but wait for commits."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue

Task = tuple[Callable[[], None], Callable[[Exception | None], None]]


class Committer:
    """An executor would do, at the price of two futures and their locks for each commit."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="commit", daemon=True)
        self._thread.start()

    def submit(self, commit: Callable[[], None], then: Callable[[Exception | None], None]) -> None:
        """`then` runs on the event loop."""
        self._tasks.put((commit, then))

    def close(self) -> None:
        self._tasks.put(None)
        self._thread.join()

    def _serve(self) -> None:
        for commit, then in iter(self._tasks.get, None):
            try:
                commit()
            except Exception as error:
                self._loop.call_soon_threadsafe(then, error)
            else:
                self._loop.call_soon_threadsafe(then, None)
