"""What a person types into a search, and the part of a message that shows why it was found."""

import re
from bisect import bisect_left
from itertools import islice

from msgspec import Struct

from _fastcore.words import words_and_bounds, words_of
from openclaw import limits
from openclaw.errors import InvalidInputError

_PIECE = re.compile(r'["“„]([^"“”]*)["”“]|\S+')
_SNIPPET_WORDS_MAX = 48
_LEAD_CHARS, _LEAD_WORDS = 60, 12
# The margin fits the longest phrase, and keeps a secret whole so that redaction can find it.
_PART_CHARS, _MARGIN_CHARS = 16_384, limits.QUERY_CHARS_MAX
_OCCURRENCES_MAX = 32  # of one phrase

Span = tuple[int, int]


class SearchTerms(Struct, frozen=True):
    phrases: tuple[bytes, ...]  # each as `words_of` gives it
    since: int = 0
    until: int = limits.TIME_MS_MAX
    is_any_enough: bool = False
    quoted: frozenset[bytes] = frozenset()  # These must be there exactly, and not in another form.


def terms_of(
    query: str, since: int = 0, until: int = limits.TIME_MS_MAX, *, is_any_enough: bool = False
) -> SearchTerms:
    """Split a query at spaces, keeping quoted text together. There is no other syntax."""
    if not query.strip() or len(query) > limits.QUERY_CHARS_MAX:
        raise InvalidInputError(f"a query has 1 to {limits.QUERY_CHARS_MAX} characters, not blank")
    pieces = [(words_of(piece[0]), piece[1] is not None) for piece in _PIECE.finditer(query)]
    phrases = tuple(dict.fromkeys(phrase for phrase, _ in pieces if phrase))
    quoted = frozenset(phrase for phrase, is_quoted in pieces if is_quoted)
    return SearchTerms(phrases, since, until, is_any_enough, quoted)


def relevant_part(text: str, phrases: tuple[bytes, ...]) -> str:
    """Cut a huge message down to the first part that has one of the phrases."""
    if len(text) <= 2 * _PART_CHARS:
        return text

    def has_phrase(start: int) -> bool:
        words = words_of(text[start : start + _PART_CHARS + _MARGIN_CHARS])
        return any(phrase in words for phrase in phrases)

    start = next(filter(has_phrase, range(0, len(text), _PART_CHARS)), 0)
    return text[max(0, start - _MARGIN_CHARS) : start + _PART_CHARS + 2 * _MARGIN_CHARS]


def snippet(
    text: str, phrases: tuple[bytes, ...], chars_max: int, words_max: int = _SNIPPET_WORDS_MAX
) -> tuple[str, list[Span]]:
    """The part of the text with the most of the phrases, and their spans in that part."""
    text = " ".join(text.split())
    found = _occurrences(text, phrases)
    start, stop = 0, len(text)
    if stop > chars_max or text.count(" ") >= words_max:
        anchor = _best_anchor(found, chars_max // 2)
        start = _lead_start(text, anchor)
        stop = _stop(text, start, anchor, chars_max - 2, words_max)
    head, tail = "…" if start > 0 else "", "…" if stop < len(text) else ""
    shift = len(head) - start
    spans: list[Span] = []
    for first, last, _ in found:
        if start <= first < stop:
            joined = spans.pop() if spans and first + shift <= spans[-1][1] else (first + shift, 0)
            spans.append((joined[0], max(joined[1], min(last, stop) + shift)))
    return f"{head}{text[start:stop]}{tail}", spans


def _occurrences(text: str, phrases: tuple[bytes, ...]) -> list[tuple[int, int, bytes]]:
    words, bounds = words_and_bounds(text)
    found = []
    for phrase in phrases:
        at, number, length = 0, 0, phrase.count(b" ") - 1
        hit = words.find(phrase)
        for _ in range(_OCCURRENCES_MAX):
            if hit < 0:
                break
            number, at = number + words.count(b" ", at, hit), hit
            found.append((bounds[2 * number], bounds[2 * (number + length) - 1], phrase))
            hit = words.find(phrase, hit + 1)
    return sorted(found)


def _best_anchor(found: list[tuple[int, int, bytes]], reach: int) -> int:
    if len(found) < 2:
        return found[0][0] if found else 0

    def distinct(index: int) -> int:
        stop = bisect_left(found, (found[index][0] + reach,))
        return len({each[2] for each in islice(found, index, stop)})

    return found[max(range(min(len(found), 2 * _OCCURRENCES_MAX)), key=distinct)][0]


def _lead_start(text: str, anchor: int) -> int:
    """Start a little before the anchor, at the start of a word if the script has spaces."""
    lead = text[max(0, anchor - _LEAD_CHARS) : anchor].split(" ")
    whole = lead[1:] if anchor > _LEAD_CHARS and len(lead) > 1 else lead
    return anchor - len(" ".join(whole[-_LEAD_WORDS:]))


def _stop(text: str, start: int, anchor: int, chars_max: int, words_max: int) -> int:
    stop = start + len(" ".join(text[start : start + chars_max].split(" ")[:words_max]))
    if stop == len(text) or text[stop] == " ":
        return stop
    space = text.rfind(" ", max(anchor + 1, stop - _LEAD_CHARS), stop)
    return stop if space < 0 else space
