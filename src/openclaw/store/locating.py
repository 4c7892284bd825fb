"""Finds out which database holds our store at a location."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from openclaw import files
from openclaw.config.loading import standard_location
from openclaw.config.paths import Location
from openclaw.errors import ConfigError, StoreError
from openclaw.store.contract import Store
from openclaw.store.sqlite.connection import is_ours


class Databases(Struct, frozen=True):
    ours: str  # where our database is, or would be created
    exists: bool
    foreign: str | None  # another program's database under the usual name
    superseded: str | None = None  # our SQLite file, if the config now names a database server

    @property
    def left_behind(self) -> str:
        return (
            f"{self.ours} is empty, but {self.superseded} is there: to bring its sessions, "
            "take the URL out of session.store and run `openclaw sessions copy --to URL`"
        )

    def refuse_if_left_behind(self) -> None:
        """Node's old files lack all that has been written, removed or purged since the import."""
        if self.superseded and not self.exists:
            raise StoreError(self.left_behind)


class Postgres(Protocol):
    def exists(self, location: Location) -> bool: ...
    def agents(self, location: Location) -> list[str]: ...
    def count_gateways(self, location: Location) -> int: ...
    def open_store(self, location: Location) -> AbstractContextManager[Store]: ...
    def locked(
        self, location: Location, on_wait: Callable[[], None], wait_ms: int
    ) -> AbstractContextManager[None]: ...


def locate(location: Location) -> Databases:
    found = _in_files(location)
    if location.url:
        superseded = found.ours if found.exists else None
        return Databases(location.shown, postgres().exists(location), found.foreign, superseded)
    return found


def postgres() -> Postgres:
    """Import the PostgreSQL store on first use, so that users of SQLite do not pay for it."""
    try:
        from openclaw.store.postgres import opening
    except ImportError as error:
        raise ConfigError(
            f"a postgresql:// store needs the extra `postgres` ({error}): in the checkout, run "
            "pip install '.[postgres]'"
        ) from None
    return opening


def _in_files(location: Location) -> Databases:
    usual, side = location.database, location.side_database
    if files.size_of(side):
        if not is_ours(side):
            raise StoreError(f"{side} is not an openclaw database: move it out of the way")
        return Databases(side, True, usual if files.size_of(usual) else None)
    if not files.size_of(usual):
        return Databases(usual, False, None)
    return Databases(usual, True, None) if is_ours(usual) else Databases(side, False, usual)


def is_blank(location: Location) -> bool:
    """Whether neither we nor Node have stored anything here, so that no store is needed yet."""
    if location.url and locate(location).exists:
        return False
    databases = (location.database, location.side_database)
    return not any(map(files.size_of, databases)) and not any(files.scan(location.directory))


def stores_on_server(state: str, location: Location) -> list[Location]:
    """The locations of all agents in the same PostgreSQL database; empty for SQLite."""
    agents = postgres().agents(location) if location.url else []
    return [replace(standard_location(state, each), url=location.url) for each in agents]


def count_gateways_on_server(location: Location) -> int:
    return postgres().count_gateways(location) if location.url else 0


def new_gateway_id(location: Location) -> int:
    """An id by which gateways that share a store tell their runs apart. SQLite always has 0."""
    if not location.url:
        return 0
    postgres()  # This fails early, and clearly, if the driver is missing.
    return int.from_bytes(os.urandom(4)) % (2**31 - 1) + 1
