"""Finds the stores in a `--from` directory, whose config may have paths from before a move."""

import os
import re
from collections.abc import Sequence

from msgspec.structs import astuple

from openclaw.config.paths import Location
from openclaw.migrate.report import StoreReport, reporting
from openclaw.store.locating import is_blank

_IN_A_STATE_DIRECTORY = r".*/\.(?:openclaw|clawdbot)(?:-[^/]+)?(/.+)"


class _Outside(Location, frozen=True):
    """A store outside the `--from` directory. It may be in use or unrelated, so it is not read."""


def stores(state: str, configured: Sequence[Location]) -> list[Location]:
    found = (_find(state, location) for location in configured)
    return list(dict.fromkeys(filter(None, found)))


def _find(state: str, location: Location) -> Location | None:
    if location.index.startswith(state + "/"):
        return location
    is_there = not is_blank(location)
    if match := re.fullmatch(_IN_A_STATE_DIRECTORY, location.index):
        moved = Location.select(state + match[1], location.agent_id)
        if not (is_there and is_blank(moved)):
            return moved
    elif location.state and not is_there:
        moved_index = state + location.index.removeprefix(location.state)
        if os.path.isdir(os.path.dirname(moved_index)):
            return Location.select(moved_index, location.agent_id)
    return _Outside(*astuple(location))


def refusal(origin: Location, target: Location) -> StoreReport | None:
    """The report on a store outside the `--from` directory, or None for any other store."""
    if not isinstance(origin, _Outside):
        return None
    with reporting(target) as (report, findings):
        report.store_path = origin.index
        findings.add(
            "store_skipped",
            f"session.store names {origin.index}, which is outside the --from directory: copy "
            "the store into that directory, and point session.store in its config there",
        )
    return report
