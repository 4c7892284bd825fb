"""Aligns two versions of one transcript, and merges them."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice
from typing import Any

import msgspec

from openclaw.sessions import jsontext
from openclaw.sessions.events import Event, parse_event
from openclaw.store.chunks import Generated, Stream, reblock
from openclaw.store.history import conversation
from openclaw.store.types import Session, Transcript

_FIELDS = msgspec.json.Decoder(dict[str, Any])
_NEW = -1


def _hashes(line: bytes) -> tuple[int | None, int | None, int | None]:
    """Hash the whole event and, if it has an id, also its content alone and its identity alone."""
    try:
        fields = jsontext.decode(_FIELDS, line)
        # Node adds these fields when it upgrades a file, so they must not affect the match.
        fields.pop("parentId", None)
        if fields.get("type") == "session":
            fields.pop("version", None)
        event_id = fields.pop("id", None)
        content = msgspec.json.encode(fields, order="sorted")
    except jsontext.UNREADABLE:
        return hash(line), None, None
    if event_id is None:
        return hash(content), None, None
    identity = ascii((event_id, fields.get("type"), fields.get("timestamp")))
    return hash((identity, content)), hash(content), hash(identity)


def _identities(events: Iterable[Event]) -> set[int]:
    return {hash((each.id, bytes(each.message), repr(each.content))) for each in events}


class TranscriptMerge:
    """Pairs each incoming event with at most one known event, so a true repeat is kept.

    If the incoming version `leads`, its form of an event replaces the known one of the same id.
    """

    def __init__(self, incoming: Stream, known: Sequence[Stream], *, leads: bool = False) -> None:
        self._incoming, self._known, self._leads = incoming, known, leads
        self._common = 0  # equal leading lines: usually all of them, and only counted
        self._places = array("q")  # for each later incoming line, its known position or _NEW
        self._paired: set[int] = set()
        self.added = self.replaced = 0
        lines = incoming.lines()
        others = chain.from_iterable(each.lines() for each in known)
        for line in lines:
            other = next(others, None)
            if line != other:
                self._pair(chain([line], lines), chain([other] if other else [], others))
                break
            self._common += 1

    def _pair(self, lines: Iterator[bytes], others: Iterator[bytes]) -> None:
        unpaired: dict[int | None, list[int]] = {}
        for place, other in enumerate(others, self._common):
            whole, _, identity = _hashes(other)
            for digest in filter(None, (whole, identity)):
                unpaired.setdefault(digest, []).append(place)
        for places in unpaired.values():
            places.reverse()

        def take(digest: int | None) -> int:
            while places := unpaired.get(digest):
                if (place := places.pop()) not in self._paired:
                    self._paired.add(place)
                    return place
            return _NEW

        for line in lines:
            whole, without_id, identity = _hashes(line) if unpaired else (None, None, None)
            if (place := take(whole)) == _NEW:
                place = take(without_id)
            if place == _NEW and self._leads and (place := take(identity)) != _NEW:
                self.replaced += 1
            if place == _NEW:
                self.added += 1
            self._places.append(place)

    @property
    def adds_events(self) -> bool:
        return bool(self.added or self.replaced)

    def continued(self) -> int:
        """The index of the known stream that has the incoming version's latest known event."""
        place = next((each for each in reversed(self._places) if each != _NEW), self._common - 1)
        ends = accumulate(each.count() for each in self._known[:-1])
        return sum(end <= place for end in ends)

    def hides_messages(self) -> bool:
        """Whether joining would drop from the conversation a message that only one side has."""
        first = self._known[0]
        count = first.count()
        if not self.added or self._common + sum(each < count for each in self._paired) >= count:
            return False
        later = enumerate(first.lines_from(self._common), self._common)
        own = (line for place, line in later if place not in self._paired)
        placed = zip(self._incoming.lines_from(self._common), self._places, strict=True)
        new = (line for line, place in placed if place == _NEW)
        one_sided = _identities(map(parse_event, chain(own, new)))
        before = _identities(chain(conversation(first), conversation(self._incoming)))
        return not (one_sided & before) <= _identities(conversation(self.joined()))

    def joined(self) -> Stream:
        """The first known stream with the new events merged in, in the incoming order."""
        first = self._known[0]
        if not self.adds_events:
            return first
        count = first.count()
        total = count + self.added
        return Generated(lambda: reblock(line + b"\n" for line in self._lines(count)), total)

    def _lines(self, count: int) -> Iterator[bytes]:
        own = self._known[0].lines()
        yield from islice(own, self._common)
        position = min(self._common, count)
        later = islice(self._incoming.lines(), self._common, None)
        for line, place in zip(later, self._places, strict=True):
            if place >= count:
                continue  # Another generation has this event.
            # Where both versions continue from one event, the leading version comes last.
            while position < count and (
                position < place or (self._leads and position not in self._paired)
            ):
                passed = next(own)
                if position not in self._paired:
                    yield passed
                position += 1
            if position == place:
                known, position = next(own), position + 1
                yield line if self._leads else known
            else:
                yield line
        yield from (line for at, line in enumerate(own, position) if at not in self._paired)


def merges_of(
    transcript: Transcript, known: Sequence[Transcript], *, leads: bool = False
) -> tuple[TranscriptMerge, TranscriptMerge]:
    return (
        TranscriptMerge(transcript.events, [each.events for each in known], leads=leads),
        TranscriptMerge(transcript.trajectory, [each.trajectory for each in known], leads=leads),
    )


def adds_events(transcript: Transcript, known: Sequence[Transcript]) -> bool:
    return any(merge.adds_events for merge in merges_of(transcript, known))


def covers(holder: Session, session: Session) -> bool:
    """Whether `holder` has every event of `session`."""
    for transcript in session.transcripts:
        same = [each for each in holder.transcripts if each.session_id == transcript.session_id]
        if not same or adds_events(transcript, same):
            return False
    return True
