"""Opens our store at a location, whatever holds it."""

from contextlib import AbstractContextManager

from openclaw.config.paths import Location
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.sqlite.store import open_store


def open_at(location: Location) -> AbstractContextManager[Store]:
    """One that exists, on a connection of its own."""
    return open_store(locate(location).ours)
