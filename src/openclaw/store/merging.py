"""Joins a session from elsewhere with what a store has: nothing is lost and nothing repeats."""

from collections.abc import Callable, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from openclaw import limits
from openclaw.store.contract import Store
from openclaw.store.transcript_merge import adds_events, merges_of
from openclaw.store.types import Session, Transcript


class IncomingSession(Struct, gc=False):
    session: Session
    supersedes: Callable[[Session], bool] | None = None  # which newer sessions give way to it

    def takes_over(self, stored: Session) -> bool:
        is_newer = self.session.updated_at > stored.updated_at
        return is_newer or bool(self.supersedes and self.supersedes(stored))


class _KeyMerge:
    """What one key should hold. An arrival costs its own size, however much the key has."""

    def __init__(self, session: Session, *, restoring: bool) -> None:
        self._session, self._restoring = session, restoring
        self._kept = session.transcripts
        self._current = len(self._kept) - 1
        self._places: dict[str, list[int]] = {}  # by session id, the latest first
        self._index(0)
        self.is_changed = False
        self.added = 0  # events

    def _index(self, start: int) -> None:
        for place in range(start, len(self._kept)):
            self._places.setdefault(self._kept[place].session_id, []).insert(0, place)

    def add(self, arrival: IncomingSession) -> None:
        kept, incoming, before = self._kept, arrival.session, len(self._kept)
        *_, place = [self._take(each, incoming.updated_at) for each in incoming.transcripts]
        self._index(before)
        if not self._restoring and arrival.takes_over(self._session):
            kept[self._current] = replace(kept[self._current], ended_at=self._session.updated_at)
            self._session, self._current, self.is_changed = incoming, place, True

    def _take(self, transcript: Transcript, updated_at: int) -> int:
        """Gives the place of the generation that has its events now."""
        kept = self._kept
        if same := self._places.get(transcript.session_id):
            leads = not self._restoring and updated_at >= self._session.updated_at
            events, trajectory = merges_of(transcript, [kept[each] for each in same], leads=leads)
            place = same[0]
            if not (events.adds_events or trajectory.adds_events):
                return place
            if not self._restoring:
                kept[place] = replace(
                    kept[place], events=events.joined(), trajectory=trajectory.joined(), ref=None
                )
                self.added += events.added
                self.is_changed = True
                return place
        kept.append(replace(transcript, ended_at=transcript.ended_at or updated_at))
        self.added += transcript.events.count()
        self.is_changed = True
        return len(kept) - 1

    def result(self) -> Session:
        earlier = list(self._kept)
        current = earlier.pop(self._current)
        earlier.sort(key=lambda each: each.ended_at)
        return replace(self._session, current=current, earlier=earlier)


class SessionMerger:
    """Takes sessions into a store, in batches.

    An import lets the newer entry win and adds new events to a transcript of the same id.
    A restore never changes a live session: what comes back becomes an earlier generation.
    """

    def __init__(
        self,
        store: Store,
        *,
        restoring: bool = False,
        is_packed: Callable[[Session], bool] | None = None,
        on_stored: Callable[[int, Session], None] | None = None,
    ) -> None:
        self._store = store
        self._restoring = restoring
        self._is_packed = is_packed
        self._on_stored = on_stored
        self._waiting: list[IncomingSession] = []
        self._waiting_bytes = 0
        self.entries = self.events = 0  # newly stored

    def add(self, arrival: IncomingSession) -> None:
        session = arrival.session
        self._waiting.append(arrival)
        self._waiting_bytes += len(session.entry.narrow) + session.current.events.held_bytes()
        for field in session.entry.bulky:
            self._waiting_bytes += len(field.frame)
        if (
            len(self._waiting) >= limits.BATCH_ROWS_MAX
            or self._waiting_bytes >= limits.BATCH_BYTES_MAX
        ):
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        arrivals, self._waiting, self._waiting_bytes = self._waiting, [], 0
        keys = [arrival.session.key for arrival in arrivals]
        ids = [[each.session_id for each in arrival.session.transcripts] for arrival in arrivals]
        with self._store.transaction():
            known = self._store.known(keys, list(chain(*ids)), packed=self._is_packed is not None)
            new = []
            met: dict[str, list[IncomingSession]] = {}
            for arrival, key, session_ids in zip(arrivals, keys, ids, strict=True):
                if key in known or not known.isdisjoint(session_ids):
                    met.setdefault(key, []).append(arrival)
                else:
                    new.append(arrival.session)
                known.update((key,), session_ids)
            self._put(new)
            for session in new:
                self.events += sum([each.events.count() for each in session.transcripts])
            for key, of_key in met.items():
                self._reconcile(key, of_key)

    def _reconcile(self, key: str, arrivals: Sequence[IncomingSession]) -> None:
        stored = self._store.session(key)
        merger = _KeyMerge(stored, restoring=self._restoring) if stored else None
        for arrival in arrivals:
            session = arrival.session
            if merger:
                merger.add(arrival)
            elif not (self._is_packed and self._is_packed(session)):
                merger = _KeyMerge(session, restoring=self._restoring)
                self.events += sum(each.events.count() for each in session.transcripts)
        if merger and (merger.is_changed or not stored):
            session = merger.result()
            *earlier, current = (
                shared_transcript(self._store, each, restoring=self._restoring)
                for each in session.transcripts
            )
            self._put([replace(session, current=current, earlier=earlier)])
            self.events += merger.added

    def _put(self, sessions: list[Session]) -> None:
        ids = self._store.put_sessions(sessions)
        self.entries += len(sessions)
        if self._on_stored:
            for row_id, session in zip(ids, sessions, strict=True):
                self._on_stored(row_id, session)


def shared_transcript(store: Store, transcript: Transcript, *, restoring: bool) -> Transcript:
    """The stored transcript that another key has for this one, if there is one."""
    if transcript.ref is None:
        count = transcript.events.count()
        for twin in store.transcripts(transcript.session_id):
            # While one key was in a pack, the other may have gone on.
            grown = restoring and twin.events.count() > count
            if (grown or twin.events.count() == count) and not adds_events(transcript, [twin]):
                return replace(twin, ended_at=transcript.ended_at, is_archive=transcript.is_archive)
    return transcript
