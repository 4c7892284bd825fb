"""A preview's id: a checksum of all that decided its plan, and the counts of what it destroys."""

import re
import zlib
from collections.abc import Iterable

from openclaw.errors import InvalidInputError


def make(decisive: object, counts: Iterable[int]) -> str:
    return "-".join([f"{zlib.crc32(repr(decisive).encode()):08x}", *map(str, counts)])


def check(given: str, planned: str) -> None:
    """Raise unless one of the `given` ids, which commas separate, covers the planned one."""
    settings, *counts = planned.split("-")
    previews = [each.strip().lower() for each in given.split(",")]
    if not all(re.fullmatch(r"[0-9a-f]{8}(-[0-9]{1,12}){3}", each) for each in previews):
        raise InvalidInputError(f"{given[:80]!r} is no preview's id: a dry run gives one")
    shown = next((each.split("-")[1:] for each in previews if each.startswith(settings)), None)
    if shown is None:
        problem = "the settings or the options differ from the preview's"
    elif any(int(now) > int(before) for now, before in zip(counts, shown, strict=True)):
        problem = "more would be destroyed than the preview showed"
    else:
        return
    raise InvalidInputError(
        f"nothing was done, since {problem}: preview again", reason="stale-preview"
    )
