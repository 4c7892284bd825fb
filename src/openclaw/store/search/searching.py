"""Searches one store, for the CLI, the gateway and the library alike."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from msgspec import Struct

from _fastcore import flags
from openclaw import limits
from openclaw.errors import CorruptStoreError
from openclaw.sessions.entry import Row
from openclaw.sessions.events import parse_event
from openclaw.sessions.jsontext import UNREADABLE
from openclaw.sessions.message_text import message_text
from openclaw.sessions.queries import Span, relevant_part, snippet
from openclaw.store.contract import Store
from openclaw.store.types import Match, SearchTerms, TranscriptOwner


class Hit(Struct, rename="camel"):
    session_key: str
    session_id: str
    message_id: str | None
    role: str
    timestamp: int
    snippet: str
    score: float
    highlights: list[Span]  # in the snippet, counted in code points
    generation: int  # 0 is the current transcript, 1 the one before
    position: int  # of the event in that transcript


class SearchResults(Struct, omit_defaults=True):
    results: list[Hit]
    truncated: bool = False  # There are more hits than the limit.
    indexing: bool = False  # Some text is not indexed yet, and so was not searched.


class SearchRequest(Struct, frozen=True):
    terms: SearchTerms
    limit: int
    admits: Callable[[Row], bool]  # a filter on sessions, applied before the limit
    keys: Sequence[str] | None = None  # the only keys that `admits` can accept, if known
    snippet_chars: int = limits.SNIPPET_CHARS_MAX
    clean: Callable[[str], str] = str  # applied to a message before a snippet is cut from it
    skips: Callable[[Store, str], bool] = lambda _store, _session_id: False  # whole transcripts


def search(store: Store, request: SearchRequest) -> SearchResults:
    with store.snapshot():
        found = SearchResults([], indexing=store.search.is_behind())
        refs = None if request.keys is None else store.search.transcripts_of(request.keys)
        if request.terms.phrases and refs != []:
            with closing(store.search.ranked(request.terms, refs)) as matches:
                found.results, found.truncated = _hits(store, request, matches)
    return found


def _hits(store: Store, request: SearchRequest, matches: Iterable[Match]) -> tuple[list[Hit], bool]:
    """The best hits, and whether there are more."""
    owners: dict[int, TranscriptOwner | None] = {}
    hits: dict[tuple[object, ...], Hit] = {}
    for match in matches:
        if match.ref not in owners:
            visible = (o for o in store.search.owners(match.ref) if not o.row.flags & flags.HIDDEN)
            owners[match.ref] = next((each for each in visible if request.admits(each.row)), None)
        if (owner := owners[match.ref]) is None or request.skips(store, owner.session_id):
            continue
        if len(hits) == request.limit:
            return list(hits.values()), True
        if (hit := _hit(store, request, owner, match)) is None:
            continue
        # A shortened transcript repeats the end of the generation before it, so drop duplicates.
        identity = hit.session_key, hit.session_id, hit.message_id, hit.timestamp, hit.snippet
        hits.setdefault(identity, hit)
    return list(hits.values()), False


def _hit(store: Store, request: SearchRequest, owner: TranscriptOwner, match: Match) -> Hit | None:
    """Return None if the message was damaged after it was indexed."""
    try:
        with store.snapshot():
            event = parse_event(owner.events.line(match.position))
    except (CorruptStoreError, *UNREADABLE):
        return None
    if not (message := message_text(event)):
        return None
    phrases = request.terms.phrases
    part = request.clean(relevant_part(message.text, phrases))
    text, spans = snippet(part, phrases, request.snippet_chars)
    return Hit(
        owner.row.key,
        owner.session_id,
        event.id,
        message.role,
        message.at,
        text,
        match.score,
        spans,
        owner.generation,
        match.position,
    )


def merge_results(parts: Sequence[SearchResults], limit: int) -> SearchResults:
    """Merge the results of several stores."""
    hits = [hit for part in parts for hit in part.results]
    hits.sort(key=lambda hit: (-hit.score, -hit.timestamp))
    truncated = len(hits) > limit or any(part.truncated for part in parts)
    return SearchResults(hits[:limit], truncated, any(part.indexing for part in parts))
