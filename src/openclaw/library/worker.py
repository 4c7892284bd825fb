"""A thread that makes blocking calls for any event loop, one at a time."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Task = tuple[Callable[[], Any], "asyncio.Future[Any]"]


class Worker:
    """A loop's own executor takes half again as long a hop, and calls that wait would fill it.

    The thread ends when nothing refers to its worker any more.
    """

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        threading.Thread(target=_serve, args=(self._tasks,), name="openclaw", daemon=True).start()
        weakref.finalize(self, self._tasks.put, None)

    def submit(self, call: Callable[[], T]) -> "asyncio.Future[T]":
        """The future must not be cancelled."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._tasks.put((call, future))
        return future


def _serve(tasks: "SimpleQueue[Task | None]") -> None:
    while task := tasks.get():
        _carry_out(*task)
        del task  # it refers to the worker


def _carry_out(call: Callable[[], Any], future: "asyncio.Future[Any]") -> None:
    try:
        settle, outcome = future.set_result, call()
    except BaseException as error:
        settle, outcome = future.set_exception, error
    with suppress(RuntimeError):  # its loop has been closed
        future.get_loop().call_soon_threadsafe(settle, outcome)
