"""Spreads work over all cores, in forked processes that start with a copy of this one's state."""

import fcntl
import gc
import os
import signal
import struct
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, NoReturn, TypeVar

from openclaw import limits

T = TypeVar("T")

_WORKERS_MAX = 8  # One process stores what they read, and cannot keep up with more.
_LENGTH = struct.Struct("<q")
_END_OF_TASK = -1


class WorkerError(Exception):
    """A worker failed. The caller does the rest itself, which also raises any real error."""


def worker_count() -> int:
    """Zero if forking would gain nothing, or would copy a lock that another thread holds."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(cores, _WORKERS_MAX) if cores > 1 and threading.active_count() == 1 else 0


def in_workers(work: Callable[[T], Iterable[bytes]], tasks: Sequence[T]) -> Generator[bytes]:
    """Yield all that `work` yields for each task, in order. Close the iterator to stop early.

    `work` must change no file, and use no database connection that was open before this call.
    """
    count = min(worker_count(), len(tasks))
    with ExitStack() as stack:
        pipes: list[BinaryIO] = []
        try:
            for number in range(count):
                pipes.append(_start(work, tasks[number::count], pipes, stack))
        except OSError:
            raise WorkerError from None
        if tasks and not pipes:
            raise WorkerError
        for number in range(len(tasks)):
            pipe = pipes[number % count]
            while (length := _LENGTH.unpack(_read(pipe, _LENGTH.size))[0]) != _END_OF_TASK:
                yield _read(pipe, length)


def _read(pipe: BinaryIO, length: int) -> bytes:
    if len(data := pipe.read(length)) < length:
        raise WorkerError
    return data


def _start(
    work: Callable[[T], Iterable[bytes]],
    tasks: Sequence[T],
    others: Sequence[BinaryIO],
    stack: ExitStack,
) -> BinaryIO:
    reading, writing = os.pipe()
    with suppress(AttributeError, OSError):  # On Linux, this lets a worker run further ahead.
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, limits.MIB)
    pipe = stack.enter_context(open(reading, "rb"))  # noqa: SIM115
    with open(writing, "wb") as out:
        if not (pid := os.fork()):
            _serve(work, tasks, out, [pipe, *others])
    stack.callback(_end, pid)
    return pipe


def _serve(
    work: Callable[[T], Iterable[bytes]],
    tasks: Sequence[T],
    out: BinaryIO,
    unused: Sequence[BinaryIO],
) -> NoReturn:
    try:
        gc.freeze()  # A collection could finalise objects that belong to the parent.
        for pipe in unused:  # If the parent is killed, a write then fails and ends this process.
            pipe.close()
        for task in tasks:
            for message in work(task):
                out.write(_LENGTH.pack(len(message)) + message)
            out.write(_LENGTH.pack(_END_OF_TASK))
            out.flush()
    finally:
        os._exit(0)


def _end(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
