"""Finds where the transcripts that a search has matched are now, and who may see them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from _fastcore import flags
from openclaw.sessions.entry import Row
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.search.copies import KeyCopies, SessionCopy, copies_of
from openclaw.store.search.corpus import Corpus
from openclaw.store.search.types import IndexedTranscript, Match
from openclaw.store.types import Session, Transcript

_LOOKED_UP_MAX = 256
_LOW = 0xFFFFFFFF


class FoundTranscript(Struct, gc=False):
    row: Row
    session_id: str
    generation: int  # 0 for the session's current transcript, 1 for the one before
    is_packed: bool
    events: Stream
    abandoned: frozenset[int]


class Places:
    def __init__(self, store: Store, corpus: Corpus, admits: Callable[[Row], bool]) -> None:
        self._store, self._corpus, self._admits = store, corpus, admits
        self._slots: dict[int, dict[int, IndexedTranscript]] = {}
        self._live: dict[int, Session] = {}
        self._copies: dict[int, KeyCopies] = {}
        self._found: dict[tuple[int, int], FoundTranscript | None] = {}

    def of(
        self, matches: Iterable[Match], expected: int
    ) -> Iterator[tuple[Match, FoundTranscript, int]]:
        """The matches that may be shown, each with its transcript and its position there."""
        source = iter(matches)
        while batch := list(islice(source, min(expected, _LOOKED_UP_MAX))):
            self._look_up(list({match[2] for match in batch}.difference(self._slots)))
            for match in batch:
                where, position = (match[2], match[3] >> 32), match[3] & _LOW
                if where not in self._found:
                    self._found[where] = self._find(*where)
                if (found := self._found[where]) and position not in found.abandoned:
                    yield match, found, position
            expected *= 2

    def _look_up(self, sessions: Sequence[int]) -> None:
        if sessions:
            known = self._corpus.progress(sessions)
            for session in sessions:
                transcripts = known[session].transcripts if session in known else ()
                self._slots[session] = {each.slot: each for each in transcripts}
            self._live |= {each.id: each for each in self._store.sessions(sessions)}

    def _find(self, session: int, slot: int) -> FoundTranscript | None:
        if (indexed := self._slots[session].get(slot)) is None:
            return None
        live = self._live.get(session)
        if live and live.current.ref == indexed.ref:
            copy, generation, transcript = SessionCopy(live, False, True), 0, live.current
        elif moved := self._wherever(session, indexed):
            copy, generation, transcript = moved
        else:
            return None
        row = copy.row()
        if not copy.is_searched or row.flags & flags.HIDDEN or not self._admits(row):
            return None
        where = row, transcript.session_id, generation, copy.is_packed
        return FoundTranscript(*where, transcript.events, frozenset(indexed.abandoned))

    def _wherever(
        self, session: int, indexed: IndexedTranscript
    ) -> tuple[SessionCopy, int, Transcript] | None:
        """Look among all generations and packs of the key."""
        if session not in self._copies:
            self._copies |= copies_of(self._store, [session])
        same = [
            (copy, generation, each)
            for copy in self._copies[session].copies
            for generation, each in enumerate(reversed(copy.session.transcripts))
            if each.session_id == indexed.session_id and each.events.count() >= indexed.events
        ]
        # A transcript that was cut has the same id as its whole.
        return min(same, key=lambda e: (e[2].ref != indexed.ref, e[2].events.count()), default=None)
