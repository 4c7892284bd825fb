"""One search of one store, whoever asks for it."""

from collections.abc import Callable, Sequence
from contextlib import closing

from msgspec import Struct

from _fastcore import flags
from openclaw import limits
from openclaw.sessions.entry import Row
from openclaw.sessions.events import parse_event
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
    truncated: bool = False  # there are more
    indexing: bool = False  # some text is not searched yet


class SearchRequest(Struct, frozen=True):
    terms: SearchTerms
    limit: int
    admits: Callable[[Row], bool]  # asked before the limit applies
    keys: Sequence[str] | None = None  # if it is known that no others are admitted
    snippet_chars: int = limits.SNIPPET_CHARS_MAX
    clean: Callable[[str], str] = str  # applied to a message before a snippet is cut from it


def search(store: Store, asked: SearchRequest) -> SearchResults:
    with store.snapshot():
        found = SearchResults([], indexing=store.search.is_behind())
        refs = None if asked.keys is None else store.search.transcripts_of(asked.keys)
        if asked.terms.phrases and refs != []:
            _collect(store, asked, refs, found)
    return found


def _collect(
    store: Store, asked: SearchRequest, refs: list[int] | None, found: SearchResults
) -> None:
    owners: dict[int, TranscriptOwner | None] = {}
    seen = set()
    with closing(store.search.ranked(asked.terms, refs)) as matches:
        for match in matches:
            if match.ref not in owners:
                admitted = (
                    each
                    for each in store.search.owners(match.ref)
                    if not each.row.flags & flags.HIDDEN and asked.admits(each.row)
                )
                owners[match.ref] = next(admitted, None)
            if (owner := owners[match.ref]) is None:
                continue
            if len(found.results) == asked.limit:
                found.truncated = True
                return
            hit = _hit(asked, owner, match)
            # A shortened transcript repeats the end of the generation before it.
            name = hit.session_key, hit.session_id, hit.message_id, hit.timestamp, hit.snippet
            if name not in seen:
                seen.add(name)
                found.results.append(hit)


def _hit(asked: SearchRequest, owner: TranscriptOwner, match: Match) -> Hit:
    event = parse_event(owner.events.line(match.position))
    speech = message_text(event)
    assert speech
    phrases = asked.terms.phrases
    part = asked.clean(relevant_part(speech.text, phrases))
    text, spans = snippet(part, phrases, asked.snippet_chars)
    return Hit(
        owner.row.key,
        owner.session_id,
        event.id,
        speech.role,
        speech.at,
        text,
        match.score,
        spans,
        owner.generation,
        match.position,
    )


def merge_results(parts: Sequence[SearchResults], limit: int) -> SearchResults:
    """Of several stores."""
    hits = sorted(
        (hit for part in parts for hit in part.results), key=lambda h: (-h.score, -h.timestamp)
    )
    truncated = len(hits) > limit or any(part.truncated for part in parts)
    return SearchResults(hits[:limit], truncated, any(part.indexing for part in parts))
