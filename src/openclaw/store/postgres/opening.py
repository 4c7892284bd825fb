"""Finding, making and opening an agent's store in a database."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from openclaw.config.paths import Location
from openclaw.store.postgres import locks, relay, schema
from openclaw.store.postgres.db import PostgresDb
from openclaw.store.postgres.pool import pool_for
from openclaw.store.postgres.store import PostgresStore

_up_to_date: set[tuple[str, str]] = set()


def _db(location: Location) -> PostgresDb:
    return PostgresDb(pool_for(location.url), schema.name_for(location.agent_id))


def exists(location: Location) -> bool:
    return (location.url, location.agent_id) in _up_to_date or schema.version(_db(location)) > 0


def agents(location: Location) -> list[str]:
    return schema.agents(_db(location))


def count_gateways(location: Location) -> int:
    return len(relay.live_gateways(_db(location)))


@contextmanager
def open_store(location: Location) -> Iterator[PostgresStore]:
    """Open the store, creating or migrating it if necessary."""
    db = _db(location)
    if (location.url, location.agent_id) not in _up_to_date:
        schema.migrate(db, location.agent_id)
        _up_to_date.add((location.url, location.agent_id))
    store = PostgresStore(db, location)
    try:
        yield store
    finally:
        store.close()
        store.roll_back()


def locked(
    location: Location, on_wait: Callable[[], None], wait_ms: int
) -> AbstractContextManager[None]:
    return locks.held(_db(location), "maintenance", on_wait, wait_ms)
