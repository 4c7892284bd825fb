"""One store's two connections, which all threads share: a read never waits for a commit."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TypeVar

from openclaw import limits
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.engine.batch import WriteBatch, run_batch
from openclaw.engine.rules import Rules
from openclaw.errors import BusyError, ContendedError, InvalidInputError, NotFoundError, StoreError
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import open_at
from openclaw.store.types import Head, Session
from openclaw.worker import Worker, settle

T = TypeVar("T")

warn = logging.getLogger("openclaw").warning
_RETRY_SECONDS = 0.001
_WATCH_SECONDS = 0.001


class as_store_error:  # noqa: N801 - used like a function, and cheaper than a generator
    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, OSError):
            raise StoreError(f"{error}: check the path, its permissions and the disk") from error


def refuse_if_closed(is_closed: bool) -> None:
    if is_closed:
        raise InvalidInputError("these sessions are closed: call openclaw.open again")


class _KeptConnection:
    """A connection that stays open, for one thread at a time: the one that holds `lock`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.store: Store | None = None
        self._resources = ExitStack()

    def open(self, location: Location) -> Store:
        self.store = self._resources.enter_context(open_at(location))
        return self.store

    def close(self, error: BaseException | None = None) -> None:
        """Pass the error to the store's context manager, which may translate it to one of ours."""
        self.store = None
        self._resources.__exit__(type(error) if error else None, error, None)

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        """After a failure that is not the caller's, the next call gets a new connection."""
        if error and not isinstance(error, BusyError | InvalidInputError | NotFoundError):
            self.close(error)


class Connections:
    def __init__(self, location: Location, rules: Rules) -> None:
        self.location, self._rules = location, rules
        self._reader, self._writer = _KeptConnection(), _KeptConnection()
        self._worker: Worker | None = None
        self._is_closed = False
        self._node_watch, self._next_watch = opening.NodeWatch(warn), 0.0

    def close(self) -> None:
        self._is_closed, self._worker = True, None
        for kept in (self._reader, self._writer):
            with kept.lock:
                kept.close()

    def read(self, key: str, job: Callable[[Head | None], T]) -> T:
        """Read a session that is live, evicted to a pack, or in a store of Node's."""
        reader = self._reader
        with reader.lock, as_store_error(), reader:
            if store := reader.store or (reader.open(self.location) if self._exists() else None):
                self._watch_node(store)
                with store.snapshot():
                    if head := store.head(key):
                        return job(head)
                    with store.packs:
                        return job(store.find_head(key))
        return self.read_with_generations(
            key, lambda found: job(Head.of(found, counts_messages=False) if found else None)
        )

    def read_store(self, job: Callable[[Store], T]) -> T | None:
        """Return None if there is no store of ours, or another thread has the connection."""
        reader = self._reader
        if not reader.lock.acquire(blocking=False):
            return None
        try:
            with as_store_error(), reader:
                store = reader.store or (reader.open(self.location) if self._exists() else None)
                if store:
                    self._watch_node(store)
                return job(store) if store else None
        finally:
            reader.lock.release()

    def try_read(self, key: str, job: Callable[[Head], T]) -> T | None:
        """Read a live session. Return None if that would wait for a lock or open a file."""
        reader = self._reader
        if not reader.lock.acquire(blocking=False):
            return None
        try:
            if reader.store is None:
                return None
            with as_store_error(), reader, reader.store.snapshot():
                self._watch_node(reader.store)
                head = reader.store.head(key)
                return job(head) if head else None
        finally:
            reader.lock.release()

    def read_with_generations(self, key: str, job: Callable[[Session | None], T]) -> T:
        """Read a session with all its generations, on a new connection."""
        with as_store_error(), opening.one_session(self.location, [key], warn) as session:
            return job(session)

    def write(self, job: Callable[[WriteBatch], T]) -> T:
        """All that the job changes is on disk when this returns, and none of it if it raises."""
        writer = self._writer
        with writer.lock, as_store_error(), writer:
            store = writer.store or self._open_writer()
            self._watch_node(store)
            deadline = time.monotonic() + limits.BUSY_WAIT_MS_MAX / 1000
            while time.monotonic() < deadline:
                with suppress(ContendedError):
                    result = _commit(store, self._rules, job)
                    _fold_if_due(store)
                    return result
                time.sleep(_RETRY_SECONDS)
            raise BusyError(f"{store.path} is locked by another program: try again later")

    def write_in_thread(self, job: Callable[[WriteBatch], T]) -> "asyncio.Future[T]":
        """Run `write` in a worker thread, so that it does not block the event loop."""
        refuse_if_closed(self._is_closed)
        worker = self._worker = self._worker or Worker("openclaw")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        worker.submit(partial(self.write, job), partial(settle, future))
        return future

    def _watch_node(self, store: Store) -> None:
        """The check takes system calls, so a tight loop of reads skips most of them."""
        now = time.monotonic()
        if now >= self._next_watch:
            self._next_watch = now + _WATCH_SECONDS
            self._node_watch.check(store)

    def _open_writer(self) -> Store:
        if not self._exists():
            with opening.for_writing(self.location, warn):
                pass  # This creates the store, or raises if Node's sessions are not imported.
        store = self._writer.open(self.location)
        store.tune_for_small_commits()
        return store

    def _exists(self) -> bool:
        refuse_if_closed(self._is_closed)
        if locate(self.location).exists:
            return True
        if problem := opening.lost_store_problem(self.location):
            warn(problem)
        return False


def _commit(store: Store, rules: Rules, job: Callable[[WriteBatch], T]) -> T:
    if not store.begin():
        raise ContendedError
    result: T
    try:
        ((result, error),) = run_batch(WriteBatch(store, rules), [job])
        if error:
            raise error
        store.commit()
    except BaseException:
        with suppress(StoreError):
            store.roll_back()
        raise
    return result


def _fold_if_due(store: Store) -> None:
    """The write has succeeded, so a failure here is left to a later call."""
    with suppress(StoreError):
        while store.journal.is_due() and store.journal.step(1):
            pass
