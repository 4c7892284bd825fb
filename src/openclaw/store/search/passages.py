"""Chooses the past messages that bear on a question, with the messages around them.

An answer often lacks the question's words, which stand in the message before it. So a message is
scored by its own words, by those of its neighbours, by its whole conversation, and by its date.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice

from msgspec import Struct

from _fastcore.words import words_of
from openclaw.errors import BrokenIndexError, CorruptStoreError
from openclaw.sessions.authorship import author_of, channel_of
from openclaw.sessions.entry import Row
from openclaw.sessions.events import parse_event
from openclaw.sessions.jsontext import UNREADABLE
from openclaw.sessions.message_text import MessageText, message_text
from openclaw.sessions.queries import SearchTerms, relevant_part
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.search.corpus import Corpus, Forms, times_in
from openclaw.store.search.places import FoundTranscript, Places
from openclaw.store.search.scoring import rarity, saturation

_MATCHES_MAX = 100
_NEIGHBOURS = 2  # on each side
_EVENTS_AROUND = 8  # Tool calls and their results may lie between two messages.
_EVENTS_IN_A_STEP = 64
_OWN, _AROUND, _CONVERSATION, _DATE = 1, 3, 2, 3  # the weights of the four scores
_MONTHS = b" january february march april may june july august september october november december "


class PastMessage(Struct, gc=False):
    conversation: int  # the same number for the messages of one transcript
    position: int
    role: str
    text: str
    at: int
    score: float = 0


class PastMessages(Struct):
    best_first: list[PastMessage] = []
    phrases: tuple[bytes, ...] = ()  # the question's, in all their forms
    indexing: bool = False


class Question(Struct, frozen=True):
    terms: SearchTerms
    sessions: Sequence[int]
    admits: Callable[[Row], bool]
    skips: Callable[[str], bool]  # by session id
    is_stranger: Callable[[str], bool]  # by author; their messages and the answers are left out


class _Counted(Struct, gc=False):
    message: PastMessage
    words: int
    times: list[int]  # for each phrase of the question


def related_messages(store: Store, question: Question) -> PastMessages:
    """Call it in a snapshot, with the packs open."""
    corpus = Corpus(store, question.sessions)
    found = PastMessages(indexing=not corpus.backlog.is_complete)
    with suppress(BrokenIndexError):
        forms = corpus.forms(question.terms)
        ranking = corpus.ranking(question.terms, forms)
        found.phrases = tuple(phrase for own in forms for phrase in own)
        matched: dict[int, tuple[FoundTranscript, set[int]]] = {}
        with closing(corpus.ranked(ranking)) as matches:
            places = Places(store, corpus, question.admits).of(matches, _MATCHES_MAX)
            allowed = (each for each in places if not question.skips(each[1].session_id))
            for _, transcript, position in islice(allowed, _MATCHES_MAX):
                matched.setdefault(id(transcript), (transcript, set()))[1].add(position)
        runs = [
            [_counted(number, *each, forms, found.phrases) for each in run]
            for number, (transcript, positions) in enumerate(matched.values())
            for run in _runs_around(store, transcript, positions, question.is_stranger)
        ]
        weights = [group[0].weight for group in ranking.groups]
        found.best_first = _ranked(runs, weights, corpus.average_words, question.terms)
    return found


def _runs_around(
    store: Store,
    transcript: FoundTranscript,
    positions: set[int],
    is_stranger: Callable[[str], bool],
) -> list[list[tuple[int, MessageText]]]:
    """Runs of adjacent messages, which have each matched message and its neighbours."""
    spans: list[list[int]] = []
    for position in sorted(positions):
        if spans and position - _EVENTS_AROUND <= spans[-1][1]:
            spans[-1][1] = position + _EVENTS_AROUND + 1
        else:
            spans.append([max(0, position - _EVENTS_AROUND), position + _EVENTS_AROUND + 1])
    return [_own_messages(store, transcript, range(*s), positions, is_stranger) for s in spans]


def _own_messages(
    store: Store,
    transcript: FoundTranscript,
    span: range,
    matched: set[int],
    is_stranger: Callable[[str], bool],
) -> list[tuple[int, MessageText]]:
    """The messages that a stranger neither wrote nor got as an answer."""
    found: list[tuple[int, MessageText, bool | None]] = []
    is_own = None if span.start else True  # Who asked is unknown until the first user's message.
    events, channel, is_first_own = transcript.events, channel_of(transcript.row.key), False
    with suppress(CorruptStoreError, *UNREADABLE), store.snapshot():
        for position, line in zip(span, events.lines_from(span.start), strict=False):
            if message := message_text(event := parse_event(line)):
                if message.role == "user":
                    is_own = not is_stranger(author_of(event, channel) or "")
                if message.text.strip() and position not in transcript.abandoned:
                    found.append((position, message, is_own))
        if any(own is None and position in matched for position, _, own in found):
            is_first_own = not is_stranger(_last_author(events, span.start, channel))
    return [each[:2] for each in found if (is_first_own if each[2] is None else each[2])]


def _last_author(events: Stream, before: int, channel: str) -> str:
    for stop in range(before, 0, -_EVENTS_IN_A_STEP):
        start = max(0, stop - _EVENTS_IN_A_STEP)
        for line in reversed(list(islice(events.lines_from(start), stop - start))):
            if (message := message_text(event := parse_event(line))) and message.role == "user":
                return author_of(event, channel) or ""
    return ""


def _counted(
    conversation: int, position: int, said: MessageText, forms: Forms, phrases: tuple[bytes, ...]
) -> _Counted:
    text = relevant_part(said.text, phrases)
    words = words_of(text)
    times = [sum([times_in(words, each) for each in own if each in words]) for own in forms]
    message = PastMessage(conversation, position, said.role, text, said.at)
    return _Counted(message, words.count(b" ") - 1, times)


def _ranked(
    runs: list[list[_Counted]], weights: list[float], average_words: float, terms: SearchTerms
) -> list[PastMessage]:
    def score(group: Sequence[_Counted], usual_words: float) -> float:
        length = sum([each.words for each in group]) / usual_words
        times = map(sum, zip(*[each.times for each in group], strict=True))
        return sum([w * saturation(n, length) for w, n in zip(weights, times, strict=True) if n])

    scored = []
    for run in runs:
        for index, each in enumerate(run):
            near = run[max(0, index - _NEIGHBOURS) : index + _NEIGHBOURS + 1]
            if around := score(near, (2 * _NEIGHBOURS + 1) * average_words):
                scored.append((each.message, score([each], average_words), around))
    if not scored:
        return []
    conversations = _conversation_scores(runs)
    best_own, best_around = max(each[1] for each in scored), max(each[2] for each in scored)
    best_conversation = max(conversations.values())
    for message, own, around in scored:
        message.score = (
            _OWN * own / best_own
            + _AROUND * around / best_around
            + _CONVERSATION * conversations[message.conversation] / best_conversation
            + _DATE * _share_of_date_named(message.at, terms)
        )
    return sorted((each[0] for each in scored), key=lambda each: (-each.score, -each.at))


def _conversation_scores(runs: list[list[_Counted]]) -> dict[int, float]:
    """BM25 over conversations, in which a word that they all have counts for little."""
    times: dict[int, Counter[int]] = defaultdict(Counter)
    for run in runs:
        for each in run:
            times[each.message.conversation].update({n: t for n, t in enumerate(each.times) if t})
    having = Counter(phrase for own in times.values() for phrase in own)
    return {
        number: sum(rarity(having[each], len(times)) * saturation(n, 1) for each, n in own.items())
        for number, own in times.items()
    }


def _share_of_date_named(at: int, terms: SearchTerms) -> float:
    """A half each for the month, in English, and the year."""
    day = datetime.fromtimestamp(at // 1000, UTC)
    names = b" %b " % _MONTHS.split()[day.month - 1], b" %d " % day.year
    return sum(name in terms.phrases for name in names) / 2 if at else 0
