"""`sessions.list`: pinned rows first, then the newest, over several stores."""

import re
from heapq import nsmallest
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import fold
from openclaw import clock, limits
from openclaw.gateway.protocol import Params
from openclaw.sessions.entry import Row, parse_entry
from openclaw.sessions.models import Models
from openclaw.store.contract import Store
from openclaw.store.types import Query

Text = Annotated[str, Meta(max_length=limits.KEY_CHARS_MAX)]


class ListParams(Params):
    limit: Annotated[int, Meta(ge=1)] = 100
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0
    agent_id: str | None = None
    search: Text = ""
    label: Text | None = None
    active_minutes: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    archived: bool | Literal["all"] = False
    include_global: bool = False
    include_unknown: bool = False
    configured_agents_only: bool = False
    include_last_message: bool = False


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


def order(row: Row) -> tuple[bool, int]:
    return not row.flags & flags.PINNED, -row.updated_at


def first_rows(store: Store, query: Query, count: int) -> tuple[int, list[Row]]:
    """How many rows there are, and the first of them."""
    pinned = replace(query, with_flags=query.with_flags | flags.PINNED)
    others = replace(query, without_flags=query.without_flags | flags.PINNED)
    total = 0
    rows: list[Row] = []
    with store.snapshot():
        for part in (pinned, others):
            found = store.count(part)
            total += found
            # With the exact number, the scan stops at the last one instead of looking for more.
            if wanted := min(found, count - len(rows)):
                rows += store.rows(part, wanted)
    return total, rows


def first_found(
    store: Store, query: Query, count: int, search: str, agent_id: str, models: Models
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
        return is_match

    with store.snapshot():
        rows = nsmallest(count, filter(matches, store.rows(replace(query, text=plain))), key=order)
    return total, rows
