"""One store's writer: many requests share a commit, and hear back only after its sync."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from itertools import compress
from time import monotonic
from typing import Any, TypeVar

from _fastcore import flags
from openclaw import clock, limits
from openclaw.config.paths import Location
from openclaw.engine.batch import WriteBatch
from openclaw.engine.committer import Committer
from openclaw.errors import ContendedError, SlowError, StoreError
from openclaw.sessions.entry import Row
from openclaw.sessions.visibility import Operator, may_see
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import ensure_store, open_at
from openclaw.store.packs.pack_store import PackStore
from openclaw.store.types import Head

T = TypeVar("T")
_Pending = tuple[Callable[[WriteBatch], Any], "asyncio.Future[Any]", str]
_Answer = tuple["asyncio.Future[Any]", Any, Exception | None]

_RETRY_SECONDS = 0.002
_GATHER_SECONDS = 0.001
_SMALL_COMMIT_JOBS = 16
_QUICK_READ_SECONDS, READS_IN_A_ROW_MAX = 0.002, 32
_LONG_READS = ThreadPoolExecutor(4, "read")


class StoreWriter:
    """Statements run on the event loop, and only the commit in a thread.

    apsw lets go of the GIL at every step, so a writer thread beside a busy loop would crawl.
    """

    is_incognito = False
    is_being_indexed = False  # by a helper process

    def __init__(
        self,
        location: Location,
        committed: Callable[["StoreWriter", WriteBatch], None],
        gateway_id: int = 0,
    ) -> None:
        self.location = location
        self.agent_id, self.gateway_id = location.agent_id, gateway_id
        self.problem: str | None = None  # why it must not be used
        self.failure: str | None = None  # of the latest commit
        self.commits = 0
        self._any_row = Row(0, "", 0, flags.INCOGNITO * self.is_incognito, b"{}")
        self._committed = committed
        self._loop = asyncio.get_running_loop()
        self._resources = ExitStack()
        self._reader: Store | None = None
        self._shelf: PackStore | None = None
        self._jobs: deque[_Pending] = deque()
        self._alone = 0  # this many jobs each get a commit of their own
        self._lease_waiters: deque[asyncio.Future[None]] = deque()
        self._is_busy = False
        self._gathering: asyncio.TimerHandle | None = None
        self._expected = 0
        self._locked_since: float | None = None

    def is_open_to(self, viewer: Operator) -> bool:
        """A client sees all of a desk's sessions, or none."""
        return may_see(viewer, self._any_row)

    def close(self) -> None:
        self._resources.close()

    def reader(self) -> Store | None:
        """Sees only what is committed. None while the agent has no database."""
        if self.problem:
            raise StoreError(self.problem)
        if self._reader is None and locate(self.location).exists:
            self._reader = self._resources.enter_context(open_at(self.location))
        return self._reader

    @contextmanager
    def reading(self, key: str) -> Iterator[Head | None]:
        """A live session, or a dormant one from its pack."""
        store = self.reader()
        if store is None:
            yield None
            return
        with store.snapshot():
            if head := store.head(key):
                yield head
                return
            with PackStore(store, self.location) as shelf:
                yield shelf.evicted_head(key)

    def read(
        self, job: Callable[[Store], T], seconds: float = limits.READ_SECONDS_MAX
    ) -> "T | asyncio.Future[T]":
        """On a store that exists. A job that proves slow starts again in a thread."""
        store = self.reader()
        assert store
        with suppress(SlowError), store.within(_QUICK_READ_SECONDS):
            return job(store)
        return self.read_in_thread(job, seconds)

    def read_in_thread(
        self, job: Callable[[Store], T], seconds: float = limits.READ_SECONDS_MAX
    ) -> "asyncio.Future[T]":
        deadline = monotonic() + seconds

        def run() -> T:
            with open_at(self.location) as store, store.within(deadline - monotonic()):
                return job(store)

        return self._loop.run_in_executor(_LONG_READS, run)

    def _open_writer(self) -> PackStore:
        if self.reader() is None:
            ensure_store(self.location)
        store = self._resources.enter_context(open_at(self.location))
        store.tune_for_small_commits()
        self._committer = self._resources.enter_context(closing(Committer()))
        return PackStore(store, self.location)

    def _commit(self, store: Store, then: Callable[[Exception | None], None]) -> None:
        self._committer.submit(store.commit, then)

    def write(self, job: Callable[[WriteBatch], T], key: str = "") -> "asyncio.Future[T]":
        """A job may run more than once, and is not given up when its future is cancelled.

        Naming the `key` that it will look at saves a trip to a database server.
        """
        future: asyncio.Future[T] = self._loop.create_future()
        self._jobs.append((job, future, key))
        if self._gathering and len(self._jobs) >= self._expected:
            self._stop_gathering()
        self._wake()
        return future

    def refuse_waiting(self, error: Exception) -> None:
        """The jobs that no commit has taken up."""
        while self._jobs:
            if not (future := self._jobs.popleft()[1]).done():
                future.set_exception(error)

    async def probe(self) -> None:
        """Try a write of no consequence, which sets or clears `failure`."""
        with suppress(StoreError, OSError):
            await self.write(lambda batch: batch.store.update([]))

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
        count = min(len(self._jobs), 1 if self._alone else limits.COMMIT_REQUESTS_MAX)
        try:
            shelf = self._shelf = self._shelf or self._open_writer()
            if not shelf.store.begin():
                self._wait_for_lock(shelf.store)
                return
        except (StoreError, OSError) as error:
            self._note_failure(error)
            self._finish([(self._jobs.popleft()[1], None, error) for _ in range(count)])
            return
        self._alone = max(0, self._alone - 1)
        jobs = [self._jobs.popleft() for _ in range(count)]
        batch = WriteBatch(shelf, clock.now_ms(), self.gateway_id)
        try:
            if self.gateway_id:
                batch.try_to_claim({key for _, _, key in jobs if key})
            outcomes = [_attempt(batch, job) for job in jobs]
            batch.flush()
        except Exception as error:
            self._roll_back(batch.store)
            if count > 1:  # one of them may be to blame, and must take no other with it
                self._jobs.extendleft(reversed(jobs))
                self._alone = count
            self._finish([(future, None, error) for _, future, _ in jobs] if count == 1 else [])
            return
        if self.gateway_id and not (outcomes := self._put_back_contended(jobs, outcomes)):
            self._roll_back(batch.store)
            self._wait_for_lock(batch.store)
            return
        self._locked_since = None
        self._commit(batch.store, partial(self._after_commit, batch, outcomes))

    def _put_back_contended(self, jobs: list[_Pending], outcomes: list[_Answer]) -> list[_Answer]:
        """Gives the outcomes of the others."""
        waits = [isinstance(error, ContendedError) for _, _, error in outcomes]
        self._jobs.extendleft(reversed(list(compress(jobs, waits))))
        return [outcome for outcome, has_to in zip(outcomes, waits, strict=True) if not has_to]

    def _wait_for_lock(self, store: Store) -> None:
        self._locked_since = self._locked_since or self._loop.time()
        if self._loop.time() - self._locked_since > limits.BUSY_WAIT_MS_MAX / 1000:
            self._locked_since = None
            error = StoreError(f"{store.path} is locked by another program")
            self._note_failure(error)
            self.refuse_waiting(error)
        self._loop.call_later(_RETRY_SECONDS, self._next)

    def _note_failure(self, error: Exception) -> None:
        if not self.problem:  # or one agent would keep a balancer from the others for good
            self.failure = str(error)

    def _roll_back(self, store: Store) -> None:
        with suppress(StoreError):
            store.roll_back()

    def _after_commit(
        self, batch: WriteBatch, outcomes: list[_Answer], error: Exception | None
    ) -> None:
        self.failure = str(error) if error else None
        if error:
            self._roll_back(batch.store)
            self._finish([(future, None, own or error) for future, _, own in outcomes])
            return
        self.commits += 1
        try:
            self._committed(self, batch)
        finally:
            self._finish(outcomes)

    def _finish(self, outcomes: list[_Answer]) -> None:
        for future, result, error in outcomes:
            if future.done():
                continue
            if error:
                future.set_exception(error)
            else:
                future.set_result(result)
        self._expected = min(len(self._jobs) + len(outcomes), _SMALL_COMMIT_JOBS)
        if self._lease_waiters or self._expected <= max(1, len(self._jobs)):
            # After the replies, so that clients are at work while the next commit is prepared.
            self._loop.call_soon(self._next)
            return
        # A few busy clients would take turns in two groups, and pay for twice the commits.
        self._gathering = self._loop.call_later(_GATHER_SECONDS, self._stop_gathering)

    def _stop_gathering(self) -> None:
        if self._gathering:
            self._gathering.cancel()
            self._gathering = None
            self._loop.call_soon(self._next)


def read_each(
    writers: Sequence[StoreWriter], job: Callable[[StoreWriter, Store], T]
) -> "list[T] | asyncio.Future[list[T]]":
    """In any order. Hundreds of quick reads make a long one, so others get in between."""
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


def _attempt(batch: WriteBatch, job: _Pending) -> _Answer:
    try:
        return job[1], batch.run(job[0]), None
    except Exception as error:
        if not batch.store.is_writing():
            raise
        return job[1], None, error
