"""Searches one store, for the CLI, the gateway and the library alike."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain

from msgspec import Struct

from _fastcore.words import words_of
from openclaw import limits
from openclaw.errors import BrokenIndexError, CorruptStoreError
from openclaw.sessions.entry import Row
from openclaw.sessions.events import Event, parse_event
from openclaw.sessions.jsontext import UNREADABLE
from openclaw.sessions.message_text import MessageText, message_text
from openclaw.sessions.queries import SearchTerms, Span, relevant_part, snippet
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.search.corpus import Corpus, Forms
from openclaw.store.search.places import FoundTranscript, Places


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
    packed: bool  # Age or the cap has moved the session into a pack.
    stemmed: bool  # It has a word only in another form, and ranks after the hits that do not.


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


def search(store: Store, request: SearchRequest) -> SearchResults:
    with store.snapshot(), store.packs:
        sessions = None if request.keys is None else store.search.key_ids(request.keys)
        if sessions == [] or not request.terms.phrases:
            return SearchResults([])
        corpus = Corpus(store, sessions)
        found = SearchResults([], indexing=not corpus.backlog.is_complete)
        try:
            with closing(_Search(store, corpus, request)) as running:
                found.results, found.truncated = running.best_hits()
        except BrokenIndexError:
            found.indexing = True
    return found


class _Search:
    def __init__(self, store: Store, corpus: Corpus, request: SearchRequest) -> None:
        self._store, self._corpus, self._request = store, corpus, request
        self._places = Places(store, corpus, request.admits)
        self._candidates = self._all_candidates()

    def close(self) -> None:
        self._candidates.close()

    def best_hits(self) -> tuple[list[Hit], bool]:
        """The best hits, and whether there are more."""
        hits: dict[tuple[object, ...], Hit] = {}
        for score, found, position, forms, is_stemmed in self._candidates:
            if not (read := read_message(self._store, found.events, position)):
                continue
            event, message = read
            if not self._matches(message, forms):
                continue  # The index had an older text, or only the start of a long phrase.
            # Several keys may share a transcript, and a cut one repeats the end of its whole.
            identity = found.session_id, event.id or position, message.at, message.text
            if twin := hits.get(identity):
                if (twin.generation, len(twin.session_key)) <= (
                    found.generation,
                    len(found.row.key),
                ):
                    continue
            elif len(hits) == self._request.limit:
                return list(hits.values()), True
            text, spans = self._snippet(message, forms)
            names = found.row.key, found.session_id, event.id, message.role
            place = found.generation, position, found.is_packed, is_stemmed
            hits[identity] = Hit(
                *names, message.at, text, twin.score if twin else score, spans, *place
            )
        return list(hits.values()), False

    def _all_candidates(self) -> Generator[tuple[float, FoundTranscript, int, Forms, bool]]:
        """First the messages with the words as they were typed, then those with other forms."""
        corpus, terms = self._corpus, self._request.terms
        exact = [[phrase] for phrase in terms.phrases]
        seen: set[tuple[int, int]] = set()
        if terms.is_any_enough:
            forms = corpus.forms(terms)
            yield from ((*each, forms, False) for each in self._new(forms, seen))
            return
        least = 0.0
        for least, found, position in self._new(exact, seen):
            yield least, found, position, exact, False
        if (forms := corpus.forms(terms)) != exact:
            scale = None
            for score, found, position in self._new(forms, seen):
                scale = scale or (min(1, least / score) if least else 1)
                yield scale * score, found, position, forms, True

    def _new(
        self, forms: Forms, seen: set[tuple[int, int]]
    ) -> Iterator[tuple[float, FoundTranscript, int]]:
        corpus, request = self._corpus, self._request
        with closing(corpus.ranked(corpus.ranking(request.terms, forms))) as matches:
            for match, found, position in self._places.of(matches, request.limit + 1):
                if match[2:] not in seen:
                    seen.add(match[2:])
                    yield match[0], found, position

    def _matches(self, message: MessageText, forms: Forms) -> bool:
        words = words_of(message.text)
        found = [any(map(words.__contains__, own)) for own in forms]
        return any(found) if self._request.terms.is_any_enough else all(found)

    def _snippet(self, message: MessageText, forms: Forms) -> tuple[str, list[Span]]:
        phrases, request = tuple(chain(*forms)), self._request
        part = request.clean(relevant_part(message.text, phrases))
        return snippet(part, phrases, request.snippet_chars)


def read_message(store: Store, events: Stream, position: int) -> tuple[Event, MessageText] | None:
    """None if the message was damaged after it was indexed."""
    try:
        with store.snapshot():
            event = parse_event(events.line(position))
    except (CorruptStoreError, *UNREADABLE):
        return None
    message = message_text(event)
    return (event, message) if message else None


def merge_results(parts: Sequence[SearchResults], limit: int) -> SearchResults:
    """Merge the results of several stores."""
    hits = [hit for part in parts for hit in part.results]
    hits.sort(key=lambda hit: (hit.stemmed, -hit.score, -hit.timestamp))
    truncated = len(hits) > limit or any(part.truncated for part in parts)
    return SearchResults(hits[:limit], truncated, any(part.indexing for part in parts))
