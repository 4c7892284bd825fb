"""One store's writer: many requests share a commit, and are answered only after its sync."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from itertools import compress
from operator import not_
from threading import get_ident
from time import monotonic
from typing import Any, TypeVar

from _fastcore import flags
from openclaw import limits
from openclaw.config.paths import Location
from openclaw.engine.batch import Outcome, WriteBatch, run_batch
from openclaw.engine.folding import BackgroundFolder
from openclaw.engine.rules import Rules
from openclaw.errors import ContendedError, OpenClawError, SlowError, StoreError
from openclaw.sessions.entry import Row
from openclaw.sessions.visibility import Operator, may_see
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import ensure_store, open_at
from openclaw.store.types import Head
from openclaw.worker import Then, Worker, settle

T = TypeVar("T")
_Pending = tuple[Callable[[WriteBatch], Any], "asyncio.Future[Any]", str]
_Answer = tuple["asyncio.Future[Any]", Outcome]
_Prepared = tuple[WriteBatch, list[Outcome]]

_RETRY_SECONDS = 0.002
_GATHER_SECONDS, _SERVER_GATHER_SECONDS = 0.001, 0.002
_SMALL_COMMIT_JOBS = 16
_QUICK_READ_SECONDS, READS_IN_A_ROW_MAX = 0.002, 32
_LONG_READS = ThreadPoolExecutor(4, "read")
_SERVER_READS = ThreadPoolExecutor(8, "server")


class _NotBegunError(Exception):
    """The store takes no transaction, which is no fault of a job. Its argument is the cause."""


class StoreWriter:
    """Statements run on the event loop, and only the commit in a thread.

    apsw lets go of the GIL at every step, so a writer thread beside a busy loop would crawl.
    A database server may never answer, so every call to one is made in a thread.
    """

    is_incognito = False

    def __init__(
        self,
        location: Location,
        rules: Callable[[], Rules],
        committed: Callable[["StoreWriter", WriteBatch], None],
        gateway_id: int = 0,
    ) -> None:
        self.location = location
        self.agent_id, self.gateway_id = location.agent_id, gateway_id
        self.problem: str | None = None  # Why the store must not be used.
        self.failure: str | None = None  # Why the latest commit failed.
        self.commits = self.requests = 0
        self._any_row = Row(0, "", 0, flags.INCOGNITO if self.is_incognito else 0, b"{}")
        self._rules, self._committed = rules, committed
        self._loop = asyncio.get_running_loop()
        self._resources = ExitStack()
        self._is_remote = not location.is_in_files
        self._readers: dict[int, Store] = {}  # by thread
        self._committer: Worker | None = None
        self._store: Store | None = None
        self._jobs: deque[_Pending] = deque()
        self._unbatched = 0  # The number of upcoming jobs that each get their own commit.
        self._lease_waiters: deque[asyncio.Future[None]] = deque()
        self._is_busy = False
        self._gathering: asyncio.TimerHandle | None = None
        self._expected_jobs = 0
        self._locked_since: float | None = None
        self._folder: BackgroundFolder | None = None
        # The gateway sets this. It waits a short while, and says whether the index has caught up.
        self.wait_for_index: Callable[[], Awaitable[bool]] = lambda: asyncio.sleep(0, False)

    def is_visible_to(self, viewer: Operator) -> bool:
        """A client sees all of a store's sessions, or none."""
        return may_see(viewer, self._any_row)

    def close(self) -> None:
        if self._folder:
            self._folder.close()
        if self._committer:
            self._committer.close()
        self._resources.close()

    def reader(self) -> Store | None:
        """A connection that sees only committed data, or None while the agent has no database.

        On the event loop, use it only inside a job of `reading_from`.
        """
        if self.problem:
            raise StoreError(self.problem)
        store = self._readers.get(thread := get_ident())
        if store is None and locate(self.location).exists:
            store = self._readers[thread] = self._resources.enter_context(open_at(self.location))
        return store

    def has_store(self) -> bool:
        """On a server, the store is made at its first use."""
        return (self._is_remote and not self.problem) or self.reader() is not None

    async def look_up(self, job: Callable[[Store], T | None]) -> T | None:
        """A read that is always quick. It gives None while the agent has no database."""

        def read() -> T | None:
            return job(store) if (store := self.reader()) else None

        return await result_of(reading_from([self], read))

    @contextmanager
    def reading(self, key: str) -> Iterator[Head | None]:
        """A live session, or an evicted one from its pack."""
        store = self.reader()
        if store is None:
            yield None
            return
        with store.snapshot(), store.packs:
            yield store.find_head(key)

    def with_head(self, key: str, job: Callable[[Head | None], T]) -> "T | asyncio.Future[T]":
        def read() -> T:
            with self.reading(key) as head:
                return job(head)

        return reading_from([self], read)

    def read(
        self, job: Callable[[Store], T], seconds: float = limits.READ_SECONDS_MAX
    ) -> "T | asyncio.Future[T]":
        """The store must exist. A job that proves slow starts again in a thread."""
        if self._is_remote:
            return self._in_thread(_SERVER_READS, job, seconds)
        store = self.reader()
        assert store
        with suppress(SlowError), store.within(_QUICK_READ_SECONDS), store.packs:
            return job(store)
        return self.read_in_thread(job, seconds)

    def read_in_thread(
        self, job: Callable[[Store], T], seconds: float = limits.READ_SECONDS_MAX
    ) -> "asyncio.Future[T]":
        return self._in_thread(_LONG_READS, job, seconds)

    def _in_thread(
        self, threads: ThreadPoolExecutor, job: Callable[[Store], T], seconds: float
    ) -> "asyncio.Future[T]":
        deadline = monotonic() + seconds

        def run() -> T:
            with open_at(self.location) as store, store.within(deadline - monotonic()):
                return job(store)

        return self._loop.run_in_executor(threads, run)

    def _open_store(self) -> Store:
        if self.reader() is None:
            ensure_store(self.location)
        store = self._resources.enter_context(open_at(self.location))
        store.tune_for_small_commits()
        store.register_gateway(self.gateway_id)
        if not store.is_shared:
            self._folder = BackgroundFolder(store, self._thread(), self.lease, self.read_in_thread)
        return store

    def _thread(self) -> Worker:
        self._committer = self._committer or Worker("commit")
        return self._committer

    def _commit(self, store: Store, then: Then) -> None:
        self._thread().submit(store.commit, then)

    def write(self, job: Callable[[WriteBatch], T], key: str = "") -> "asyncio.Future[T]":
        """A job may run more than once, and is not given up when its future is cancelled.

        Naming the `key` that the job will use saves a trip to a database server.
        """
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.append((job, future, key))
        if self._gathering and len(self._jobs) >= self._expected_jobs:
            self._stop_gathering()
        self._wake()
        return future

    def refuse_waiting(self, error: Exception) -> None:
        """Fail every job that is not yet part of a commit."""
        while self._jobs:
            settle(self._jobs.popleft()[1], None, error)

    async def probe(self) -> None:
        """Try a write of no consequence, which sets or clears `failure`."""
        with suppress(StoreError, OSError):
            await self.write(lambda batch: batch.store.probe())

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[None]:
        """Lets another connection write, between two of our commits."""
        lease = self._loop.create_future()
        self._lease_waiters.append(lease)
        self._wake()
        try:
            await lease
            yield
        finally:
            if not lease.cancelled():
                self._next(leases_first=False)

    async def fold(self, steps_max: int) -> None:
        """Fold what the journal has now, or as much of it as these steps allow."""
        reader = None if self._is_remote else self.reader()
        if reader and not reader.journal.is_empty():
            self._store = self._store or self._open_store()
            assert self._folder
            await self._folder.fold(reader.journal.revision(), steps_max)

    def _wake(self) -> None:
        if not self._is_busy:
            self._is_busy = True
            self._loop.call_soon(self._next)

    def _next(self, *, leases_first: bool = True) -> None:
        while self._lease_waiters and self._lease_waiters[0].cancelled():
            self._lease_waiters.popleft()
        if self._lease_waiters and (leases_first or not self._jobs):
            self._lease_waiters.popleft().set_result(None)
        elif self._jobs:
            self._start()
        else:
            self._is_busy = False

    def _start(self) -> None:
        count = min(len(self._jobs), 1 if self._unbatched else limits.COMMIT_REQUESTS_MAX)
        pending = [self._jobs.popleft() for _ in range(count)]
        if self._is_remote:
            self._thread().submit(partial(self._prepare, pending), partial(self._go_on, pending))
            return
        try:
            prepared = self._prepare(pending)
        except Exception as error:
            self._go_on(pending, None, error)
        else:
            self._go_on(pending, prepared, None)

    def _prepare(self, pending: list[_Pending]) -> _Prepared | None:
        """Run the jobs in a transaction. Return None, with none open, if all must wait."""
        try:
            store = self._store = self._store or self._open_store()
            if not store.begin():
                return None
        except (OpenClawError, OSError) as error:
            raise _NotBegunError(error) from None
        jobs, _, keys = zip(*pending, strict=True)
        batch = WriteBatch(store, self._rules(), self.gateway_id)
        try:
            batch.try_to_claim(keys)
            outcomes = run_batch(batch, jobs)
        except Exception:
            self._roll_back(store)
            raise
        if batch.is_contended and all(isinstance(error, ContendedError) for _, error in outcomes):
            self._roll_back(store)
            return None
        return batch, outcomes

    def _go_on(
        self, pending: list[_Pending], prepared: _Prepared | None, error: BaseException | None
    ) -> None:
        if error:
            self._fail(pending, error)
            return
        if prepared is None:
            self._jobs.extendleft(reversed(pending))
            self._wait_for_lock()
            return
        batch, outcomes = prepared
        answers = [
            (future, outcome) for (_, future, _), outcome in zip(pending, outcomes, strict=True)
        ]
        if batch.is_contended:
            waits = [isinstance(error, ContendedError) for _, error in outcomes]
            self._jobs.extendleft(reversed(list(compress(pending, waits))))
            answers = list(compress(answers, map(not_, waits)))
        self._locked_since, self._unbatched = None, max(0, self._unbatched - 1)
        self._commit(batch.store, partial(self._after_commit, batch, answers))

    def _fail(self, pending: list[_Pending], error: BaseException) -> None:
        if isinstance(error, _NotBegunError):
            self._note_failure(error := error.args[0])
        elif len(pending) > 1:  # Each job is tried alone, so that the one at fault fails no other.
            self._jobs.extendleft(reversed(pending))
            self._unbatched, pending = len(pending), []
        else:
            self._unbatched = max(0, self._unbatched - 1)
        self._finish([(future, (None, error)) for _, future, _ in pending])

    def _wait_for_lock(self) -> None:
        self._locked_since = self._locked_since or self._loop.time()
        if self._loop.time() - self._locked_since > limits.BUSY_WAIT_MS_MAX / 1000:
            self._locked_since = None
            error = StoreError(f"{self.location.shown} is locked by another program")
            self._note_failure(error)
            self.refuse_waiting(error)
        self._loop.call_later(_RETRY_SECONDS, self._next)

    def _note_failure(self, error: Exception) -> None:
        # A store known to be broken must not fail /readyz, or a balancer would drop all agents.
        if not self.problem:
            self.failure = str(error)

    def _roll_back(self, store: Store) -> None:
        with suppress(StoreError):
            store.roll_back()

    def _after_commit(
        self, batch: WriteBatch, answers: list[_Answer], _: None, error: BaseException | None
    ) -> None:
        self.failure = str(error) if error else None
        if error:
            self._roll_back(batch.store)
            self._finish([(future, (None, own or error)) for future, (_, own) in answers])
            return
        self.commits += 1
        self.requests += len(answers)
        if self._folder:
            self._folder.note_commit()
        try:
            self._committed(self, batch)
        finally:
            self._finish(answers)

    def _finish(self, answers: list[_Answer]) -> None:
        for future, (result, error) in answers:
            settle(future, result, error)
        self._expected_jobs = len(self._jobs) + len(answers)
        # On a server, each batch takes many round trips, so the writer waits for every busy client.
        if not self._is_remote:
            self._expected_jobs = min(self._expected_jobs, _SMALL_COMMIT_JOBS)
        if self._lease_waiters or self._expected_jobs <= max(1, len(self._jobs)):
            # Replies go out first, so that clients work while the next commit is prepared.
            self._loop.call_soon(self._next)
            return
        # Without this wait, a few busy clients alternate in two groups and need twice the commits.
        seconds = _SERVER_GATHER_SECONDS if self._is_remote else _GATHER_SECONDS
        self._gathering = self._loop.call_later(seconds, self._stop_gathering)

    def _stop_gathering(self) -> None:
        if self._gathering:
            self._gathering.cancel()
            self._gathering = None
            self._loop.call_soon(self._next)


def reading_from(writers: Iterable[StoreWriter], job: Callable[[], T]) -> "T | asyncio.Future[T]":
    """Call a job that uses these writers' `reader`: at once, or in a thread for a server."""
    for writer in writers:
        if not writer.location.is_in_files:
            return asyncio.get_running_loop().run_in_executor(_SERVER_READS, job)
    return job()


def read_each(
    writers: Sequence[StoreWriter], job: Callable[[StoreWriter, Store], T]
) -> "list[T] | asyncio.Future[list[T]]":
    """Read every store, in any order. The loop gets a turn after each group of quick reads."""
    reads = [writer.read(partial(job, writer)) for writer in writers[:READS_IN_A_ROW_MAX]]
    ready = [each for each in reads if not isinstance(each, asyncio.Future)]
    if len(ready) == len(writers):
        return ready

    async def later() -> list[T]:
        slow = await asyncio.gather(*(each for each in reads if isinstance(each, asyncio.Future)))
        return [*ready, *slow, *await result_of(read_each(writers[len(reads) :], job))]

    return asyncio.ensure_future(later())


async def result_of(read: "T | asyncio.Future[T]") -> T:
    return await read if isinstance(read, asyncio.Future) else read
