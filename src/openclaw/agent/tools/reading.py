"""`sessions_history`, `sessions_search` and `session_status`."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from _fastcore.keys import fold
from _fastcore.words import words_of
from openclaw import clock, limits
from openclaw.agent.search import start_search
from openclaw.agent.tools.context import Arguments, Result, ToolContext, tool
from openclaw.agent.tools.excerpts import Excerpts, redact
from openclaw.agent.tools.listing import candidates
from openclaw.engine import commands
from openclaw.engine.draft import SessionDraft
from openclaw.engine.inbound import reports
from openclaw.engine.writer import StoreWriter, result_of
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.sessions.entry import Row
from openclaw.sessions.events import Event, active_path
from openclaw.sessions.queries import SearchTerms, terms_of
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.search.searching import Hit, SearchRequest, SearchResults, merge_results
from openclaw.store.types import Head, Query

SessionKey = Annotated[str, Meta(description="A key, a session id, main or current")]
_SNIPPET_CHARS_MAX, _HITS_BYTES_MAX = 300, 32 * limits.KIB
_NAMED_KEYS_MAX = 1000


class HistoryArguments(Arguments):
    """Read a session's newest messages, or those around one that sessions_search has found."""

    session_key: SessionKey
    limit: Annotated[int, Meta(ge=1)] = 200
    offset: Annotated[int, Meta(ge=0, le=2**31, description="Counted from the newest")] = 0
    message_id: str = ""
    session_id: Annotated[str, Meta(description="That of the hit")] = ""
    include_tools: bool = False


@tool
async def sessions_history(context: ToolContext, args: HistoryArguments) -> Result:
    target, limit = (
        await context.target(args.session_key),
        min(args.limit, limits.HISTORY_MESSAGES_MAX),
    )

    def read(store: Store) -> Result:
        excerpts = Excerpts(with_tools=args.include_tools)
        with store.snapshot(), store.packs:
            session = store.find(target.key)
            named = session.transcripts if session else []
            named = [each for each in named if args.session_id in ("", each.session_id)]
            if not named:
                raise NotFoundError("the session has no transcript with this sessionId")
            events = _messages(named[-1].events, past_resets=bool(args.message_id))
            if args.message_id:
                events = _around(events, args.message_id, limit // 2)
            newest = list(islice(excerpts.of(events), args.offset, args.offset + limit + 1))
            total = named[-1].events.messages()
        kept = context.fitting(newest[:limit])
        has_more, dropped = len(newest) > len(kept), min(len(newest), limit) - len(kept)
        return {
            "sessionKey": target.key,
            "messages": kept[::-1],
            "truncated": bool(dropped) or excerpts.has_cut,
            "droppedMessages": bool(dropped),
            "contentTruncated": excerpts.has_cut,
            "contentRedacted": excerpts.has_redacted,
            "bytes": len(msgspec.json.encode(kept)),
            "hasMore": has_more,
            "totalMessages": total,
            **({"nextOffset": args.offset + len(kept)} if has_more else {}),
        }

    return await target.writer.read_in_thread(read)


def _messages(events: Stream, *, past_resets: bool) -> Iterator[Event]:
    for _, event in active_path(events.lines_backwards):
        if event.type == "reset" and not past_resets:
            return
        if event.is_message:
            yield event


def _around(newest_first: Iterator[Event], message_id: str, later: int) -> Iterator[Event]:
    seen: deque[Event] = deque(maxlen=later + 1)
    for event in newest_first:
        seen.append(event)
        if event.id == message_id:
            return chain(seen, newest_first)
    raise NotFoundError("no such message is in this transcript: give the hit's sessionId too")


class SearchArguments(Arguments):
    """Find past messages by their words, in the sessions that this one may see."""

    query: str
    session_key: SessionKey = ""
    limit: Annotated[int, Meta(ge=1)] = 10


@tool
async def sessions_search(context: ToolContext, args: SearchArguments) -> Result:
    terms = terms_of(args.query)
    is_question = partial(_is_the_question, context)
    searched = await _search(context, args, terms)
    if is_fallback := len(terms.phrases) > 1 and all(map(is_question, searched.results)):
        searched = await _search(context, args, replace(terms, is_any_enough=True))
        searched.results = list(filterfalse(is_question, searched.results))
    found = msgspec.to_builtins(searched)
    if is_fallback and searched.results:
        found["note"] = "No message has all the words. These have some of them."
    for hit in found["results"]:
        del hit["highlights"], hit["generation"], hit["position"], hit["stemmed"]
        if not hit["packed"]:
            del hit["packed"]
    kept = context.fitting(found["results"], _HITS_BYTES_MAX)
    return {**found, "results": kept, **({"truncated": True} if kept != found["results"] else {})}


async def _search(context: ToolContext, args: SearchArguments, terms: SearchTerms) -> SearchResults:
    limit = min(args.limit, limits.HITS_MAX)
    only = await context.target(args.session_key) if args.session_key else None

    def admits(writer: StoreWriter, row: Row) -> bool:
        return context.sees(row, writer) and (only is None or row.key == only.key)

    parts = []
    for writer in [only.writer] if only else context.writers():
        listed = partial(_keys_if_few, context, writer)
        keys = [only.key] if only else await result_of(writer.read(listed))
        if keys != []:
            is_shown = partial(admits, writer)
            search = SearchRequest(terms, limit, is_shown, keys, _SNIPPET_CHARS_MAX, redact)
            parts.append(await result_of(start_search(writer, search)))
    return merge_results(parts, limit)


def _is_the_question(context: ToolContext, hit: Hit) -> bool:
    """A model takes its search words from the message that it answers, so that always matches."""
    run = context.run
    is_here = (hit.session_key, hit.generation, hit.role) == (run.key, 0, "user")
    return is_here and words_of(hit.snippet) in words_of(run.request.text)


def _keys_if_few(context: ToolContext, writer: StoreWriter, store: Store) -> list[str] | None:
    """The keys that the caller may see, or None if they are too many or cannot be listed."""
    viewer = context.viewer
    is_own = writer is context.host.writer(viewer.agent_id)
    is_wide = viewer.reach in ("agent", "all") or (viewer.reads_groups and viewer.reach != "self")
    with store.snapshot():
        if is_wide and (is_own or viewer.other_agents) and store.pack_index.packs():
            return None
        rows = chain.from_iterable(candidates(context, writer, store, Query()))
        keys = [row.key for row in islice(rows, _NAMED_KEYS_MAX + 1)]
        keys += store.search.children(viewer.key)  # Those that have finished may be in a pack.
    return keys if len(keys) <= _NAMED_KEYS_MAX else None


class StatusArguments(Arguments):
    """Show the time, and a session's model, tokens and queue; or change its model."""

    session_key: SessionKey = ""
    model: Annotated[str, Meta(description="provider/model, or default")] = ""


@tool
async def session_status(context: ToolContext, args: StatusArguments) -> Result:
    is_own = fold(args.session_key) in ("", "current", context.run.key)
    viewer = context.write_viewer if args.model else None
    target = context.own if is_own else await context.target(args.session_key, viewer)
    if args.model:
        model = context.rules.models.find(args.model)
        if model is None and fold(args.model) != "default":
            raise InvalidInputError("no such model is configured")
        await target.writer.write(partial(commands.set_model, key=target.key, model=model))

    def read(head: Head | None) -> str:
        if head is None or (store := target.writer.reader()) is None:
            raise NotFoundError("there is no such session")
        draft, waiting = SessionDraft.of(head, clock.now_ms()), len(store.queues.inbox(target.key))
        return reports.status(context.rules, draft, target.agent_id, waiting)

    text = await result_of(target.writer.with_head(target.key, read))
    is_changed = bool(args.model)
    return {"ok": True, "sessionKey": target.key, "changedModel": is_changed, "statusText": text}
