"""`sessions_list`."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import fold, split
from openclaw import clock
from openclaw.agent.tools.context import Arguments, Result, ToolContext, tool
from openclaw.agent.tools.excerpts import Excerpts, clean
from openclaw.config import ids
from openclaw.engine.writer import StoreWriter, result_of
from openclaw.sessions.entry import Row, parse_entry
from openclaw.sessions.events import Event, parse_event
from openclaw.sessions.keys import is_main
from openclaw.sessions.message_text import message_text
from openclaw.store import history
from openclaw.store.contract import Store
from openclaw.store.types import Query

Kind = Literal["main", "group", "cron", "hook", "node", "other"]
_ROWS_MAX, _MESSAGES_MAX, _CHILDREN_MAX = 200, 20, 20
_PREVIEW_CHARS, _TITLE_CHARS, _EVENTS_READ_MAX = 240, 60, 20


class ListArguments(Arguments):
    """List the sessions that this one may see, newest first."""

    kinds: tuple[Kind, ...] = ()
    limit: Annotated[int, Meta(ge=1)] = 50
    active_minutes: Annotated[int, Meta(ge=0)] = 0
    label: str = ""
    agent_id: str = ""
    search: Annotated[str, Meta(description="Part of a key, label or name")] = ""
    archived: bool = False
    include_derived_titles: bool = False
    include_last_message: bool = False
    message_limit: Annotated[int, Meta(ge=0)] = 0


def candidates(
    context: ToolContext, writer: StoreWriter, store: Store, base: Query
) -> Iterator[Iterator[Row]]:
    """Yield sequences of rows, each newest first, that together hold all the caller may see."""
    viewer, is_own = context.viewer, writer is context.host.writer(context.viewer.agent_id)
    is_partner = any(writer is context.host.writer(agent) for agent in viewer.other_agents)
    if is_partner or (is_own and viewer.reach in ("agent", "all")):
        yield store.rows(base)
        return
    if is_own:
        yield filter(None, [store.get(viewer.key)])
    if viewer.reach != "self":
        yield store.rows(replace(base, parent=viewer.key))
    if is_own and viewer.reads_groups and viewer.reach != "self":
        groups = replace(base, with_flags=base.with_flags | flags.GROUP_KIND)
        yield store.rows(groups) if store.count(groups) else iter(())


@tool
async def sessions_list(context: ToolContext, args: ListArguments) -> Result:
    limit = min(args.limit, _ROWS_MAX)
    since = args.active_minutes and max(0, clock.now_ms() - args.active_minutes * clock.MINUTE_MS)

    def read(writer: StoreWriter, store: Store) -> list[Row]:
        base = Query(since=since, label=args.label or None)
        with store.snapshot():
            found = {
                row.key: row
                for rows in candidates(context, writer, store, base)
                for row in islice(filter(partial(fits, writer), rows), limit)
            }
        return list(found.values())

    def fits(writer: StoreWriter, row: Row) -> bool:
        is_candidate = row.updated_at >= since and context.sees(row, writer)
        return is_candidate and _matches(context, args, row)

    rows = [
        (writer, row)
        for writer in context.writers()
        for row in await result_of(writer.read(partial(read, writer)))
    ]
    rows.sort(key=lambda each: -each[1].updated_at)
    described = await context.read(
        lambda: [_describe(context, args, *each) for each in rows[:limit]]
    )
    sessions = context.fitting(described)
    result: Result = {"count": len(sessions), "sessions": sessions}
    if (reach := context.viewer.reach) != "all":
        warning = "Sessions beyond this reach are left out."
        result["visibility"] = {"mode": reach, "restricted": True, "warning": warning}
    return result


def _matches(context: ToolContext, args: ListArguments, row: Row) -> bool:
    entry, agent = parse_entry(row.entry), split(row.key)[0] or context.viewer.agent_id
    names = f"{row.key}\n{entry.label or ''}\n{entry.display_name or ''}"
    return (
        bool(row.flags & flags.ARCHIVED) == args.archived
        and not row.flags & flags.CRON_RUN
        and (not args.kinds or _kind(context, row) in args.kinds)
        and args.label in ("", entry.label)
        and (not args.agent_id or ids.agent_id(args.agent_id) == agent)
        and fold(args.search) in names.lower()
    )


def _kind(context: ToolContext, row: Row) -> str:
    if is_main(context.rules.settings, row.key):
        return "main"
    first = split(row.key)[1].partition(":")[0]
    if row.flags & flags.SYNTHETIC and first in ("cron", "hook", "node"):
        return first
    return "group" if row.flags & flags.GROUP_KIND else "other"


def _describe(
    context: ToolContext, args: ListArguments, writer: StoreWriter, row: Row
) -> dict[str, Any]:
    entry, agent = parse_entry(row.entry), split(row.key)[0] or writer.agent_id
    store = writer.reader()
    assert store
    parent = entry.spawned_by or entry.parent_session_key
    with store.snapshot():
        children = store.rows(Query(parent=row.key), _CHILDREN_MAX)
        child_keys = [child.key for child in children if context.sees(child, writer)]
        # A key can name a person, so the parent's key is shown only if the parent is visible.
        parent_row = store.get(parent) if parent else None
        is_child = parent == context.run.key
        is_parent_seen = is_child or (parent_row and context.sees(parent_row, writer))
    known = {
        "label": entry.label,
        "displayName": entry.display_name,
        "parentSessionKey": parent if is_parent_seen else None,
        "childSessions": child_keys or None,
        "model": context.rules.models.resolve(agent, entry)[1],
        "contextTokens": entry.context_tokens,
        "totalTokens": entry.total_tokens,
        "status": entry.status,
        "abortedLastRun": entry.aborted_last_run,
        **_from_transcript(args, writer, row.key),
    }
    return {
        "key": row.key,
        "agentId": agent,
        "kind": _kind(context, row),
        "channel": entry.channel or "unknown",
        "archived": bool(row.flags & flags.ARCHIVED),
        "pinned": bool(row.flags & flags.PINNED),
        "updatedAt": row.updated_at,
        **{name: value for name, value in known.items() if value is not None},
    }


def _from_transcript(args: ListArguments, writer: StoreWriter, key: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if not (args.include_derived_titles or args.include_last_message or args.message_limit):
        return found
    with writer.reading(key) as head:
        if head and args.include_derived_titles:
            found["derivedTitle"] = _first_text(map(parse_event, head.events.lines()), _TITLE_CHARS)
        if head and args.include_last_message:
            newest = history.conversation(head.events)
            found["lastMessagePreview"] = _first_text(newest, _PREVIEW_CHARS)
        if head and args.message_limit:
            messages = Excerpts(with_tools=False).of(history.conversation(head.events))
            count = min(args.message_limit, _MESSAGES_MAX)
            found["messages"] = list(islice(messages, count))[::-1]
    return found


def _first_text(events: Iterator[Event], chars: int) -> str | None:
    texts = filter(None, map(message_text, islice(events, _EVENTS_READ_MAX)))
    return next((clean(each.text, chars) for each in texts if each.text.strip()), None)
