"""Which database is ours at a location."""

from msgspec import Struct

from openclaw import files
from openclaw.config.paths import Location
from openclaw.errors import StoreError
from openclaw.store.sqlite.connection import is_ours


class Databases(Struct, frozen=True):
    ours: str  # where it is, or where it would be made
    exists: bool
    foreign: str | None  # another program's database under the usual name


def locate(location: Location) -> Databases:
    usual, side = location.database, location.side_database
    if files.size_of(side):
        if not is_ours(side):
            raise StoreError(f"{side} is not an openclaw database: move it out of the way")
        return Databases(side, True, usual if files.size_of(usual) else None)
    if not files.size_of(usual):
        return Databases(usual, False, None)
    return Databases(usual, True, None) if is_ours(usual) else Databases(side, False, usual)
