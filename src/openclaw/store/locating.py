"""Which database is ours at a location."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from openclaw import files
from openclaw.config.paths import Location
from openclaw.errors import ConfigError, StoreError
from openclaw.store.contract import Store
from openclaw.store.sqlite.connection import is_ours


class Databases(Struct, frozen=True):
    ours: str  # where it is, or where it would be made
    exists: bool
    foreign: str | None  # another program's database under the usual name


class Postgres(Protocol):
    def exists(self, location: Location) -> bool: ...
    def agents(self, location: Location) -> list[str]: ...
    def count_gateways(self, location: Location) -> int: ...
    def open_store(self, location: Location) -> AbstractContextManager[Store]: ...
    def locked(
        self, location: Location, on_wait: Callable[[], None], wait_ms: int
    ) -> AbstractContextManager[None]: ...


def locate(location: Location) -> Databases:
    found = in_files(location)
    if location.url:
        return Databases(location.shown, postgres().exists(location), found.foreign)
    return found


def postgres() -> Postgres:
    """Imported on use: SQLite pays nothing for it."""
    try:
        from openclaw.store.postgres import opening
    except ImportError as error:
        raise ConfigError(
            f"a postgresql:// store needs the extra `postgres` ({error}): in the checkout, run "
            "pip install '.[postgres]'"
        ) from None
    return opening


def in_files(location: Location) -> Databases:
    usual, side = location.database, location.side_database
    if files.size_of(side):
        if not is_ours(side):
            raise StoreError(f"{side} is not an openclaw database: move it out of the way")
        return Databases(side, True, usual if files.size_of(usual) else None)
    if not files.size_of(usual):
        return Databases(usual, False, None)
    return Databases(usual, True, None) if is_ours(usual) else Databases(side, False, usual)
