"""`sessions.list`: pinned rows first, then the newest, over several stores."""

import re
from array import array
from base64 import urlsafe_b64decode, urlsafe_b64encode
from heapq import nsmallest
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import fold
from openclaw import clock, limits
from openclaw.client.protocol import Params
from openclaw.errors import InvalidInputError
from openclaw.sessions.entry import Row, parse_entry
from openclaw.sessions.models import Models
from openclaw.store.contract import Store
from openclaw.store.matching import KeyPattern
from openclaw.store.types import Query

Text = Annotated[str, Meta(max_length=limits.KEY_CHARS_MAX)]
Place = tuple[bool, int, str]  # of a row in the list: not pinned, minus its time, and its key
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


def query_of(params: ListParams, now: int) -> Query:
    without = flags.HIDDEN | flags.CRON_RUN
    without |= flags.GLOBAL * (not params.include_global)
    without |= flags.UNKNOWN * (not params.include_unknown)
    return Query(
        since=now - params.active_minutes * clock.MINUTE_MS if params.active_minutes else 0,
        without_flags=without | flags.ARCHIVED * (params.archived is False),
        with_flags=flags.ARCHIVED * (params.archived is True),
        label=params.label,
    )


def narrowed(store: Store, query: Query, params: ListParams) -> Query:
    """By `keys` and `match`. A glob takes a pass over the keys that start as it does."""
    if params.keys is None and not params.match:
        return query
    pattern = KeyPattern(params.match or "*")
    if params.keys is not None:
        rows = filter(None, map(store.get, filter(pattern.matches, set(params.keys))))
        return replace(query, ids=array("q", [row.id for row in rows]))
    return replace(query, ids=pattern.live_ids(store))


def order(row: Row) -> Place:
    return not row.flags & flags.PINNED, -row.updated_at, row.key


def cursor_after(row: Row) -> str:
    return urlsafe_b64encode(msgspec.json.encode(order(row))).decode()


def place_of(params: ListParams) -> Place | None:
    if params.cursor is None:
        return None
    if params.offset:
        raise InvalidInputError("cursor and offset cannot be used together")
    try:
        return _CURSOR.decode(urlsafe_b64decode(params.cursor))
    except ValueError:
        raise InvalidInputError("cursor must be the nextCursor of an earlier list") from None


def first_rows(
    store: Store, query: Query, count: int, after: Place | None = None
) -> tuple[int, list[Row]]:
    """How many rows there are, and the first of them that follow a place."""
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
            # With the exact number, the scan stops at the last one instead of looking for more.
            if wanted := min(found, count - len(rows)):
                rows += store.rows(replace(part, after=start) if start else part, wanted)
    return total, rows


def first_found(
    store: Store,
    query: Query,
    count: int,
    after: Place | None,
    search: str,
    agent_id: str,
    models: Models,
) -> tuple[int, list[Row]]:
    """The same for a text, which takes a pass over the whole store."""
    needle, total = fold(search), 0
    # SQL picks out candidates by the longest part that no case rule or JSON escape can change.
    plain = max(re.findall(r"[a-z0-9 :_.@-]+", needle), key=len, default="")
    if needle in "/".join(models.default(agent_id)).lower():
        plain = ""  # a row that names no model has this one

    def matches(row: Row) -> bool:
        nonlocal total
        entry = parse_entry(row.entry)
        model = "/".join(models.resolve(agent_id, entry))
        texts = (row.key, entry.label, entry.display_name, entry.session_id, model)
        is_match = any(text and needle in text.lower() for text in texts)
        total += is_match
        return is_match and (after is None or order(row) > after)

    with store.snapshot():
        rows = nsmallest(count, filter(matches, store.rows(replace(query, text=plain))), key=order)
    return total, rows
