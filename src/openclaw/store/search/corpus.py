"""Ranks all that a search covers: the index, and the backlog that the index does not have yet."""

import heapq
from collections.abc import Generator, Iterable, Sequence
from functools import cached_property

from openclaw import limits
from openclaw.sessions import stemming
from openclaw.sessions.queries import SearchTerms
from openclaw.store.contract import Store
from openclaw.store.search.scoring import rarity, saturation
from openclaw.store.search.types import Due, KeyChange, KeyProgress, Match, Ranking, Term

_OTHER_FORM_WEIGHT = 0.7
_CANDIDATE_FORMS_MAX = 2000
_LANGUAGE_SHARE_MIN = 0.005  # of all messages
# The languages of each store, and how many messages it had when they were found.
_languages: dict[str, tuple[int, list[str]]] = {}
_FEW_MESSAGES = 1000

Forms = list[list[bytes]]  # for each phrase of a query, that phrase and then its other forms


class Backlog:
    """What indexing would add, if there is little. Make it in the snapshot that it is used in."""

    def __init__(self, store: Store, sessions: Sequence[int] | None = None) -> None:
        self.changes: dict[int, KeyChange] = {}
        unindexed = store.search.unindexed(limits.BACKLOG_KEYS_MAX + 1, sessions)
        self.is_complete = store.search.is_sound() and len(unindexed) <= limits.BACKLOG_KEYS_MAX
        if unindexed and self.is_complete:
            from openclaw.store.search.changes import changes_of

            dues = [Due(session, ()) for session in sorted(unindexed)]
            changes = changes_of(store, dues, limits.BACKLOG_BYTES_MAX, may_exceed=False)
            self.changes = {each.due.session: each for each in changes}
            self.is_complete = len(changes) == len(dues) and changes[-1].is_complete


class Corpus:
    def __init__(self, store: Store, sessions: Sequence[int] | None) -> None:
        self._store, self._sessions = store, sessions
        self.backlog = Backlog(store, sessions)
        changes = self.backlog.changes.items()
        self._recent = [
            (at, key, place, words) for key, c in changes for place, at, words in c.messages
        ]
        indexed = store.search.statistics()
        self._messages = indexed.messages + len(self._recent)
        words = indexed.words + sum([each[3].count(b" ") - 1 for each in self._recent])
        self.average_words = words / self._messages if self._messages else 1.0

    def progress(self, sessions: Sequence[int]) -> dict[int, KeyProgress]:
        found = {key: each[1] for key, each in self._store.search.progress(sessions).items()}
        changes = self.backlog.changes
        return found | {key: changes[key].progress for key in sessions if key in changes}

    def _frequencies(self, words: Sequence[bytes], enough: int | None = None) -> dict[bytes, int]:
        counts = dict(zip(words, self._store.search.frequencies(words, enough), strict=True))
        for each in self._recent:
            for word in counts.keys() & each[3].split():
                counts[word] += 1
        return counts

    # The other forms of words

    def forms(self, terms: SearchTerms) -> Forms:
        forms = [[phrase] for phrase in terms.phrases]
        for own in forms:
            word = own[0][1:-1]
            if own[0] not in terms.quoted and b" " not in word and stemming.script_of(word):
                others = stemming.other_forms(word, self._languages, self._starting_with)
                own.extend(b" %b " % each for each in others)
        return forms

    @cached_property
    def _languages(self) -> list[str]:
        size, found = _languages.get(self._store.path, (0, []))
        if size < _FEW_MESSAGES or not size <= self._messages < 1.1 * size:
            enough = 1 + int(_LANGUAGE_SHARE_MIN * self._messages)
            counts = self._frequencies(stemming.MARKERS, enough)
            found = stemming.languages_of(
                lambda words: sum(map(counts.__getitem__, words)) >= enough
            )
            _languages[self._store.path] = self._messages, found
        return found

    @cached_property
    def _recent_words(self) -> set[str]:
        return set(b"".join([each[3] for each in self._recent]).decode().split(" "))

    def _starting_with(self, prefix: str) -> Iterable[str]:
        recent = sorted(word for word in self._recent_words if word.startswith(prefix))
        return self._store.search.words_starting_with(prefix, _CANDIDATE_FORMS_MAX) + recent

    # Ranking

    def ranking(self, terms: SearchTerms, forms: Forms) -> Ranking:
        counts = self._frequencies(list({w: 0 for own in forms for f in own for w in f.split()}))
        groups = []
        for exact, *others in forms:
            weight = sum([rarity(counts[word], self._messages) for word in exact.split()])
            if others:
                # The forms count as one word, or a rare form would outweigh the usual one.
                having = min(self._messages, sum(counts[each[1:-1]] for each in (exact, *others)))
                weight = rarity(having, self._messages)
            lesser = (Term(each, _OTHER_FORM_WEIGHT * weight) for each in others)
            groups.append([Term(exact, weight), *lesser])
        is_plain = not self._recent and all(len(own) == 1 for own in forms)
        period = terms.since, terms.until
        return Ranking(
            groups, terms.is_any_enough, *period, self._sessions, self.average_words, is_plain
        )

    def ranked(self, ranking: Ranking) -> Generator[Match]:
        indexed = self._store.search.ranked(ranking)
        if not self._recent:
            return indexed
        scored = (
            (score, at, key, place)
            for at, key, place, words in self._recent
            if ranking.since <= at <= ranking.until and (score := score_of(ranking, words))
        )
        return _merged(indexed, sorted(scored, reverse=True))


def _merged(indexed: Generator[Match], recent: list[Match]) -> Generator[Match]:
    try:
        yield from heapq.merge(indexed, recent, reverse=True)
    finally:
        indexed.close()


def score_of(ranking: Ranking, words: bytes) -> float:
    """The score of a message with these words, which is 0 if it does not match."""
    score, length = 0.0, (words.count(b" ") - 1) / ranking.average_words
    for group in ranking.groups:
        found = [term for term in group if term.phrase in words]
        if not (found or ranking.is_any_enough):
            return 0
        for term in found:
            score += term.weight * saturation(times_in(words, term.phrase), length)
    return score


def times_in(words: bytes, phrase: bytes) -> int:
    """Spaces are doubled, so that adjacent occurrences do not share one."""
    return words.replace(b" ", b"  ").count(phrase.replace(b" ", b"  ")[1:-1])
