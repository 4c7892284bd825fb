"""The methods that read sessions."""

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import Annotated, Any

from msgspec import Meta, Raw

from _fastcore import flags
from openclaw import clock, limits
from openclaw.client.protocol import READ, Params
from openclaw.config import ids
from openclaw.engine.writer import StoreWriter, read_each, reading_from, result_of
from openclaw.errors import InvalidInputError, NotFoundError, StoreError
from openclaw.gateway import listing
from openclaw.gateway.listing import ListParams
from openclaw.gateway.methods.call import Call, Key, KeyParams, LenientParams, Name, method
from openclaw.gateway.state import Gateway
from openclaw.gateway.titles import stored_title
from openclaw.sessions.entry import Row, parse_entry
from openclaw.sessions.passages import Passage, passage_of
from openclaw.store import history
from openclaw.store.contract import Store
from openclaw.store.types import Head, Query

_PREVIEW_CHARS = 240

_StoreRows = tuple[StoreWriter, int, list[Row]]  # The int is the store's total of matching rows.


def stores_of(
    call: Call, agent_id: str | None, *, configured_only: bool = False
) -> list[StoreWriter]:
    """Leave out an unreadable store, unless it is the only one. `status` reports its error."""
    gateway = call.gateway
    writers = gateway.configured if configured_only else gateway.stores
    writers = [gateway.writer(agent_id)] if agent_id else writers
    if gateway.incognito:
        wanted = agent_id and ids.agent_id(agent_id)
        writers = writers + [
            writer
            for name, writer in gateway.incognito.items()
            if wanted in (None, "", name) and writer.is_visible_to(call.viewer)
        ]
    found = []
    for writer in writers:
        try:
            if writer.has_store():
                found.append(writer)
        except StoreError:
            if len(writers) == 1:
                raise
    return found


@method("sessions.list", READ)
def list_sessions(call: Call, params: ListParams) -> Any:
    gateway, query = call.gateway, listing.query_of(params, clock.now_ms())
    stores = stores_of(call, params.agent_id, configured_only=params.configured_agents_only)
    after = listing.decode_cursor(params)
    # After a cursor the total says nothing, so one extra row shows whether the list goes on.
    count = params.offset + min(params.limit, limits.LIST_ROWS_MAX) + (1 if after else 0)

    def find(writer: StoreWriter, store: Store) -> _StoreRows:
        with store.snapshot():
            own = listing.narrowed(store, query, params)
            if params.search.strip():
                matches = listing.first_matches(
                    store, own, count, after, params.search, gateway.rules
                )
                return writer, *matches
            return writer, *listing.first_rows(store, own, count, after)

    found = read_each(stores, find)
    has_text = params.include_last_message or params.include_derived_titles
    if isinstance(found, list) and not has_text:
        return _page(gateway, params, found)[0]

    async def later() -> dict[str, Any]:
        page, rows = _page(gateway, params, await result_of(found))
        for writer in {writer for _, writer in rows} if has_text else ():
            own = {number: row for number, (row, each) in enumerate(rows) if each is writer}
            read = reading_from([writer], partial(_rows_with_text, gateway, params, writer, own))
            for number, encoded in (await result_of(read)).items():
                page["sessions"][number] = encoded
        return page

    return asyncio.ensure_future(later())


def _rows_with_text(
    gateway: Gateway, params: ListParams, writer: StoreWriter, rows: dict[int, Row]
) -> dict[int, Raw]:
    return {number: _row_with_text(gateway, params, row, writer) for number, row in rows.items()}


def _page(
    gateway: Gateway, params: ListParams, found: Sequence[_StoreRows]
) -> tuple[dict[str, Any], list[tuple[Row, StoreWriter]]]:
    """The answer without any text from transcripts, and its rows."""
    limit, total = min(params.limit, limits.LIST_ROWS_MAX), sum(each[1] for each in found)
    rows = [(row, writer) for writer, _, own in found for row in own]
    if len(found) > 1:
        rows.sort(key=lambda each: listing.sort_key(each[0]))
    has_more = len(rows) > limit if params.cursor else params.offset + limit < total
    rows = rows[params.offset : params.offset + limit]
    encoded = gateway.rows.encoded
    page = {
        "ts": clock.now_ms(),
        "count": len(rows),
        "totalCount": total,
        "limitApplied": limit,
        "hasMore": has_more,
        "nextOffset": params.offset + len(rows) if has_more and not params.cursor else None,
        "nextCursor": listing.cursor_after(rows[-1][0]) if has_more else None,
        "defaults": gateway.rows.defaults(),
        "sessions": [encoded(row, writer.agent_id) for row, writer in rows],
    }
    return page, rows


def _row_with_text(gateway: Gateway, params: ListParams, row: Row, writer: StoreWriter) -> Raw:
    def read_extra() -> dict[str, Any]:
        fields: dict[str, Any] = {}
        with writer.reading(row.key) as head:
            store = writer.reader() if params.include_derived_titles else None
            if title := store and stored_title(gateway.rules.settings, store, row):
                fields["derivedTitle"] = title
            for last in _last_passages(head, 1) if head and params.include_last_message else ():
                fields["lastMessagePreview"] = _shortened(last.text, _PREVIEW_CHARS)
                fields["lastMessageAt"] = clock.from_iso(last.at)
        return fields

    variant = params.include_derived_titles, params.include_last_message
    return gateway.rows.encoded_with(row, writer.agent_id, variant, read_extra)


def _last_passages(head: Head, limit: int) -> list[Passage]:
    passages = filter(None, map(passage_of, history.conversation(head.events)))
    return list(islice((each for each in passages if each.text.strip()), limit))[::-1]


def _shortened(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: chars - 1] + "…"


def _preview_items(head: Head, limit: int, chars: int) -> list[dict[str, str]]:
    passages = _last_passages(head, limit)
    return [
        {"role": each.speaker.split()[0], "text": _shortened(each.text, chars)} for each in passages
    ]


class PreviewParams(Params):
    keys: Annotated[list[Key], Meta(min_length=1, max_length=64)]
    limit: Annotated[int, Meta(ge=1, le=limits.HISTORY_MESSAGES_MAX)] = 12
    max_chars: Annotated[int, Meta(ge=1, le=100_000)] = _PREVIEW_CHARS
    agent_id: Name | None = None


@method("sessions.preview", READ)
async def preview(call: Call, params: PreviewParams) -> dict[str, Any]:
    previews, limit, chars = [], min(params.limit, 50), min(params.max_chars, 2000)
    for typed in params.keys:
        await asyncio.sleep(0)  # Yield between sessions, as a message may be large.
        items = None
        try:
            writer, key, _ = call.locate(typed, params.agent_id)
            items = await result_of(
                writer.with_head(key, lambda h: h and _preview_items(h, limit, chars))
            )
            status = "missing" if items is None else "ok" if items else "empty"
        except (InvalidInputError, StoreError) as error:
            status = "error" if isinstance(error, StoreError) else "missing"
        previews.append({"key": typed, "status": status, "items": items or []})
    return {"ts": clock.now_ms(), "previews": previews}


class HistoryParams(Params):
    session_key: Key
    agent_id: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=limits.HISTORY_MESSAGES_MAX)] = 200
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0


@method("chat.history", READ)
def chat_history(call: Call, params: HistoryParams) -> Any:
    writer, key, agent = call.locate(params.session_key, params.agent_id)

    def read(head: Head | None) -> dict[str, Any]:
        if head is None:
            info = {"key": key, "hasActiveRun": False}
            empty = {"messages": [], "totalMessages": 0, "hasMore": False}
            return {"sessionKey": key, **empty, "sessionInfo": info}
        page = history.page(head.events, params.limit, params.offset)
        reached = params.offset + len(page.messages)
        return {
            "sessionKey": key,
            "sessionId": parse_entry(head.entry).session_id,
            "messages": page.messages,
            # The stored count includes abandoned branches, so only the last page has the exact one.
            "totalMessages": head.messages if page.has_more or not page.messages else reached,
            "hasMore": page.has_more,
            **({"nextOffset": reached} if page.has_more else {}),
            "sessionInfo": call.gateway.rows.encoded(head, agent),
        }

    return writer.with_head(key, read)


@method("sessions.describe", READ)
def describe(call: Call, params: KeyParams) -> Any:
    writer, key, agent = call.locate(params.key, params.agent_id)
    return writer.with_head(key, lambda h: {"session": h and call.gateway.rows.encoded(h, agent)})


class ResolveParams(Params):
    key: Key | None = None
    session_id: Name | None = None
    label: Name | None = None
    agent_id: Name | None = None
    allow_missing: bool = False
    include_global: bool = False
    include_unknown: bool = False


@method("sessions.resolve", READ)
async def resolve(call: Call, params: ResolveParams) -> dict[str, Any]:
    if [params.key, params.session_id, params.label].count(None) != 2:
        raise InvalidInputError("give exactly one of key, sessionId and label")
    keys = await _candidates(call, params)
    if len(keys) > 1 and params.label:
        raise InvalidInputError("several sessions have this label: add agentId, or give a key")
    if keys:
        return {"ok": True, "key": min(keys, key=len)}
    if params.allow_missing:
        return {"ok": False}
    raise NotFoundError("no session fits")


async def _candidates(call: Call, params: ResolveParams) -> list[str]:
    if params.key:
        writer, key, _ = call.locate(params.key, params.agent_id)
        return [key] if await result_of(writer.with_head(key, bool)) else []

    def find(_: StoreWriter, store: Store) -> list[str]:
        with store.snapshot():
            if params.session_id:
                return list(store.keys_using(params.session_id))
            return [
                row.key for row in store.rows(Query(label=params.label, without_flags=flags.HIDDEN))
            ]

    return list(chain(*await result_of(read_each(stores_of(call, params.agent_id), find))))


@method("sessions.subscribe", READ)
def subscribe(call: Call, params: LenientParams) -> dict[str, bool]:
    assert call.client
    call.gateway.hub.subscribers.add(call.client)
    return {"subscribed": True}


@method("sessions.unsubscribe", READ)
def unsubscribe(call: Call, params: LenientParams) -> dict[str, bool]:
    assert call.client
    call.gateway.hub.subscribers.discard(call.client)
    return {"subscribed": False}
