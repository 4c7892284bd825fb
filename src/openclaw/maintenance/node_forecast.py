"""Predicts the cleanup that a running Node gateway would do, since its protocol has no dry run.

A store in SQLite follows the rules of Node 2026.9.6, which archives what a person may want again.
A `sessions.json` follows those of 2026.7.1, which removes it.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from _fastcore import flags, prune
from _fastcore.keys import split
from openclaw.clock import DAY_MS
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.config.quantities import parse_duration
from openclaw.engine import opening
from openclaw.maintenance.cleanup import Options
from openclaw.sessions import jsontext
from openclaw.sessions.authorship import direct_chat
from openclaw.sessions.entry import Row
from openclaw.sessions.keys import stored_key
from openclaw.store.locating import locate
from openclaw.store.types import Query

_CAP_IN_SQLITE = 5000
_DASHBOARD_AGE = "7d"


class Forecast(Struct, rename="camel"):
    agent_id: str
    store_path: str
    mode: str
    rules_of: str  # the Node release whose rules were applied
    before_count: int
    after_count: int
    removed_keys: list[str]
    archived_keys: list[str]
    dry_run: bool = True
    can_be_undone: bool = False


class _Delivery(Struct):
    kind: str = ""


class _Activity(Struct, rename="camel"):
    last_interaction_at: float = 0
    last_activity_at: float = 0
    session_started_at: float = 0
    delivery: _Delivery | None = None


_ACTIVITY = msgspec.json.Decoder(_Activity)


def forecast(config: Config, location: Location, options: Options, warn: opening.Warn) -> Forecast:
    """Like a dry run of our own, it shows what a run with `enforce` would do."""
    retention, now = config.settings.session.maintenance.retention, options.now
    written = config.data.get("session", {}).get("maintenance", {})
    archives = bool(locate(location).foreign)
    cap = written.get("maxEntries", _CAP_IN_SQLITE if archives else retention.max_entries)
    with opening.for_reading(location, warn) as opened:
        path, rows = opened.store.path, list(opened.store.rows(Query()))
    active = options.active_key and stored_key(
        config.settings, options.active_key, location.agent_id
    )
    places = sum(not (archives and row.flags & flags.ARCHIVED) for row in rows)
    waiting = [row for row in rows if row.key != active and not _is_protected(row, archives)]
    taken: list[Row] = []

    def take(is_due: Callable[[Row], object]) -> None:
        taken.extend(filter(is_due, waiting))
        waiting[:] = [row for row in waiting if not is_due(row)]

    if places > cap:
        take(lambda row: row.flags & flags.PROBE and row.updated_at < now - DAY_MS)
    if archives and (age := written.get("archiveDashboardAfter", _DASHBOARD_AGE)):
        before = now - (parse_duration(age) or now)
        take(lambda row: split(row.key)[1].startswith("dashboard:") and _active_at(row) < before)
    take(lambda row: row.updated_at < now - retention.prune_after_ms)
    waiting.sort(key=_active_at if archives else lambda row: row.updated_at)
    taken += waiting[: max(0, places - len(taken) - cap)]
    removed = [row.key for row in taken if row.flags & flags.SYNTHETIC or not archives]
    archived = [row.key for row in taken if archives and not row.flags & flags.SYNTHETIC]
    mode, release = (
        "enforce" if options.enforce else retention.mode,
        "2026.9.6" if archives else "2026.7.1",
    )
    counts = len(rows), len(rows) - len(removed)
    return Forecast(location.agent_id, path, mode, release, *counts, removed, archived)


def _is_protected(row: Row, archives: bool) -> bool:
    if prune.is_protected(row.flags):
        return True
    if not archives or row.flags & flags.SYNTHETIC:
        return False
    delivery = jsontext.decode_leniently(_ACTIVITY, row.entry).delivery
    return bool(direct_chat(row.key) or (delivery and delivery.kind == "external"))


def _active_at(row: Row) -> float:
    times = jsontext.decode_leniently(_ACTIVITY, row.entry)
    return max(
        row.updated_at, times.last_interaction_at, times.last_activity_at, times.session_started_at
    )
