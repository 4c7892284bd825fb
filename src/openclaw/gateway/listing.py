"""`sessions.list`: pinned rows first, then the newest, over several stores."""

from array import array
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from functools import partial
from heapq import nsmallest
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from _fastcore import flags
from openclaw import clock, limits
from openclaw.client.protocol import Params
from openclaw.engine.rules import Rules
from openclaw.errors import InvalidInputError
from openclaw.gateway.titles import THREAD, TextFilter, stored_title
from openclaw.sessions.entry import Row, parse_entry
from openclaw.sessions.keys import main_key
from openclaw.store.contract import Store
from openclaw.store.matching import KeyPattern
from openclaw.store.types import Query

Text = Annotated[str, Meta(max_length=limits.KEY_CHARS_MAX)]
SortKey = tuple[bool, int, str]  # whether a row is unpinned, its negated time, and its key
_CURSOR = msgspec.json.Decoder(tuple[bool, Annotated[int, Meta(gt=-(2**63), le=2**62)], str])


class ListParams(Params):
    limit: Annotated[int, Meta(ge=1)] = 100
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0
    cursor: str | None = None
    agent_id: str | None = None
    match: Text = ""
    keys: Annotated[list[Text], Meta(max_length=100)] | None = None
    search: Text = ""
    label: Text | None = None
    active_minutes: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    archived: bool | Literal["all"] = False
    include_global: bool = False
    include_unknown: bool = False
    configured_agents_only: bool = False
    include_last_message: bool = False
    include_derived_titles: bool = False
    spawned_by: Text | None = None
    pinned: bool | None = None
    active_only: bool = False
    exclude_subagents: bool = False
    exclude_cron: bool = False
    exclude_system: bool = False


def query_of(params: ListParams, now: int) -> Query:
    without = flags.HIDDEN | flags.CRON_RUN
    without |= 0 if params.include_global else flags.GLOBAL
    without |= 0 if params.include_unknown else flags.UNKNOWN
    without |= flags.SUBAGENT * params.exclude_subagents | flags.CRON * params.exclude_cron
    without |= flags.SYNTHETIC * params.exclude_system | flags.PINNED * (params.pinned is False)
    needed = flags.PINNED * bool(params.pinned) | flags.RUNNING * params.active_only
    return Query(
        parent=params.spawned_by,
        since=now - params.active_minutes * clock.MINUTE_MS if params.active_minutes else 0,
        without_flags=without if params.archived else without | flags.ARCHIVED,
        with_flags=needed | flags.ARCHIVED * (params.archived is True),
        label=params.label,
    )


def narrowed(store: Store, query: Query, params: ListParams) -> Query:
    """Restrict the query by `keys` and `match`. A glob scans all keys that have its prefix."""
    if params.keys is None and not params.match:
        return query
    pattern = KeyPattern(params.match or "*")
    if params.keys is not None:
        rows = filter(None, map(store.get, filter(pattern.matches, set(params.keys))))
        return replace(query, ids=array("q", [row.id for row in rows]))
    return replace(query, ids=pattern.live_ids(store))


def sort_key(row: Row) -> SortKey:
    return not row.flags & flags.PINNED, -row.updated_at, row.key


def cursor_after(row: Row) -> str:
    return urlsafe_b64encode(msgspec.json.encode(sort_key(row))).decode()


def decode_cursor(params: ListParams) -> SortKey | None:
    if params.cursor is None:
        return None
    if params.offset:
        raise InvalidInputError("cursor and offset cannot be used together")
    try:
        return _CURSOR.decode(urlsafe_b64decode(params.cursor))
    except ValueError:
        raise InvalidInputError("cursor must be the nextCursor of an earlier list") from None


def first_rows(
    store: Store, query: Query, count: int, after: SortKey | None = None
) -> tuple[int, list[Row]]:
    """Return the total number of rows, and the first `count` rows that sort after `after`."""
    pinned = replace(query, with_flags=query.with_flags | flags.PINNED)
    others = replace(query, without_flags=query.without_flags | flags.PINNED)
    total = 0
    rows: list[Row] = []
    with store.snapshot():
        for is_unpinned, part in enumerate((pinned, others)):
            found = store.count(part)
            total += found
            if after and after[0] > is_unpinned:
                continue
            start = (-after[1], after[2]) if after and after[0] == is_unpinned else None
            # With the exact count, the scan stops at the last row instead of looking for more.
            if wanted := min(found, count - len(rows)):
                rows += store.rows(replace(part, after=start) if start else part, wanted)
    return total, rows


def first_matches(
    store: Store, query: Query, count: int, after: SortKey | None, search: str, rules: Rules
) -> tuple[int, list[Row]]:
    """Like `first_rows`, for the rows that contain `search`. This scans the whole store."""
    wanted, total = TextFilter(search), 0
    settings, models, agent_id = rules.settings, rules.models, store.location.agent_id

    def matches(row: Row) -> bool:
        nonlocal total
        entry = parse_entry(row.entry)
        is_match = wanted.is_in("/".join(models.resolve(agent_id, entry))) or wanted.fits(
            row.key, entry, partial(stored_title, settings, store, row)
        )
        total += is_match
        return is_match and (after is None or sort_key(row) > after)

    with store.snapshot():
        if wanted.is_in("/".join(models.default(agent_id))):  # Rows do not store that name.
            candidates = store.rows(query)
        else:
            candidates = _with_text_or_title(
                store, query, wanted.plain, main_key(settings, agent_id)
            )
        rows = nsmallest(count, filter(matches, candidates), key=sort_key)
    return total, rows


def _with_text_or_title(store: Store, query: Query, text: str, main: str) -> Iterator[Row]:
    titled = set(KeyPattern(f"agent:{store.location.agent_id}{THREAD}*").live_ids(store))
    titled.update(row.id for row in filter(None, [store.get(main)]))
    titled.intersection_update(titled if query.ids is None else query.ids)
    yield from (row for row in store.rows(replace(query, text=text)) if row.id not in titled)
    if titled:
        yield from store.rows(replace(query, ids=array("q", titled)))
