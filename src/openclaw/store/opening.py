"""Opens our store at a location, whatever holds it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Protocol, TypeVar

from openclaw import files, limits
from openclaw.config.paths import Location
from openclaw.store.contract import Store
from openclaw.store.locating import locate, postgres
from openclaw.store.sqlite.store import SqliteStore, create_store, open_store


class MayBeIncomplete(Protocol):
    indexing: bool


T = TypeVar("T", bound=MayBeIncomplete)


def open_at(location: Location) -> AbstractContextManager[Store]:
    """Open a store that exists. Only one thread at a time may use it."""
    if location.url:
        return postgres().open_store(location)
    return open_store(locate(location).ours, location)


def read_indexed(store: Store, job: Callable[[Store], T], catch_up: Callable[[], None]) -> T:
    """Run a job that needs the search index. If that is too far behind, `catch_up` comes first."""
    if not (found := job(store)).indexing:
        return found
    if isinstance(store, SqliteStore) and store.is_read_only:
        from openclaw.store.search import indexing

        with store.temporary_copy() as copy:  # Its index is in memory.
            indexing.catch_up(copy)
            return job(copy)
    catch_up()
    return job(store)


def create_at(location: Location) -> AbstractContextManager[Store]:
    """Create a store. A SQLite file appears only when the block ends, with all its contents."""
    return open_at(location) if location.url else create_store(locate(location).ours, location)


def ensure_store(location: Location) -> None:
    if not locate(location).exists:
        with create_at(location):
            pass


def locked(
    location: Location, warn: Callable[[str], None] = lambda _: None, *, waits_forever: bool = True
) -> AbstractContextManager[None]:
    """Keep out other maintenance jobs, on any machine. `warn` is called if this has to wait."""
    place = location.shown if location.url else location.directory
    on_wait = partial(warn, f"waiting for another openclaw process to finish with {place}")
    if location.url:
        return postgres().locked(location, on_wait, 0 if waits_forever else limits.BUSY_WAIT_MS_MAX)
    return files.locked(location.directory, on_wait)
