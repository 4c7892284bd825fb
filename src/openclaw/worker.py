"""A thread that makes blocking calls for event loops, one at a time."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

Then = Callable[[Any, BaseException | None], None]
_Task = tuple[Callable[[], Any], Then, asyncio.AbstractEventLoop]


class Worker:
    """A cheaper executor: the standard one costs two futures and their locks for each call.

    The thread ends at `close`, or when nothing refers to its worker any more.
    """

    def __init__(self, name: str) -> None:
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._thread = threading.Thread(target=_serve, args=(self._tasks,), name=name, daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, self._tasks.put, None)

    def submit(self, call: Callable[[], Any], then: Then) -> None:
        """`then` runs on the caller's event loop, with the call's result and its error."""
        self._tasks.put((call, then, asyncio.get_running_loop()))

    def close(self) -> None:
        self._stop()
        self._thread.join()


def settle(future: "asyncio.Future[Any]", result: Any, error: BaseException | None) -> None:
    """Give a future its outcome, unless it has been cancelled."""
    if future.done():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)


def _serve(tasks: "SimpleQueue[_Task | None]") -> None:
    while task := tasks.get():
        _run(*task)
        del task  # A task refers to its worker, and would keep this thread alive.


def _run(call: Callable[[], Any], then: Then, loop: asyncio.AbstractEventLoop) -> None:
    outcome: tuple[Any, BaseException | None]
    try:
        outcome = call(), None
    except BaseException as error:
        outcome = None, error
    with suppress(RuntimeError):  # The loop has been closed, so nobody waits for this.
        loop.call_soon_threadsafe(then, *outcome)
