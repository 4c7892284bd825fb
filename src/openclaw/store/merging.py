"""Merges imported or restored sessions into a store, without losing or repeating events."""

from collections.abc import Callable, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from _fastcore import flags
from openclaw import limits
from openclaw.sessions import jsontext, lifecycle
from openclaw.sessions.entry import parse_entry
from openclaw.store.contract import Store
from openclaw.store.transcript_merge import adds_events, merges_of
from openclaw.store.types import Session, Transcript


class IncomingSession(Struct, gc=False):
    session: Session
    supersedes: Callable[[Session], bool] | None = None  # true for a newer session that it replaces

    def replaces(self, stored: Session) -> bool:
        is_newer = self.session.updated_at > stored.updated_at
        return is_newer or bool(self.supersedes and self.supersedes(stored))


class _KeyMerge:
    """Merges sessions of one key. Adding one costs only its own size, however much the key has."""

    def __init__(self, session: Session, *, restoring: bool) -> None:
        self._session, self._restoring = session, restoring
        self._kept = session.transcripts
        self._current = len(self._kept) - 1
        self._indexes: dict[str, list[int]] = {}  # into `_kept`, by session id, latest first
        self._register(0)
        self.is_changed = False
        self.added = 0  # the number of new events
        self._aside: list[int] = []  # into `_kept`: the side that is not the conversation

    def _register(self, start: int) -> None:
        for index in range(start, len(self._kept)):
            self._indexes.setdefault(self._kept[index].session_id, []).insert(0, index)

    def add(self, arrival: IncomingSession) -> None:
        kept, incoming, before = self._kept, arrival.session, len(self._kept)
        indexes = [self._merge(each, incoming.updated_at) for each in incoming.earlier]
        added = self.added
        index = self._merge(incoming.current, incoming.updated_at)
        self._register(before)
        if not self._restoring and arrival.replaces(self._session):
            if self._current not in (*indexes, index):
                self._aside.append(self._current)
            kept[self._current] = replace(kept[self._current], ended_at=self._session.updated_at)
            self._session, self._current, self.is_changed = incoming, index, True
        elif self.added > added and index != self._current:
            self._aside.append(index)

    def _merge(self, transcript: Transcript, updated_at: int) -> int:
        """Merge one transcript, and return the index of the generation that has its events."""
        kept = self._kept
        if same := self._indexes.get(transcript.session_id):
            leads = not self._restoring and updated_at >= self._session.updated_at
            events, trajectory = merges_of(transcript, [kept[each] for each in same], leads=leads)
            if not (events.adds_events or trajectory.adds_events):
                return same[0]
            index = same[events.continued() if events.added else 0]
            if index != same[0]:
                known = [kept[index], *(kept[each] for each in same if each != index)]
                events, trajectory = merges_of(transcript, known, leads=leads)
            # Two continuations of one conversation stay apart, as two generations.
            if not (self._restoring or events.hides_messages()):
                kept[index] = replace(
                    kept[index], events=events.joined(), trajectory=trajectory.joined(), ref=None
                )
                self.added += events.added
                self.is_changed = True
                return index
        kept.append(replace(transcript, ended_at=transcript.ended_at or updated_at))
        self.added += transcript.events.count()
        self.is_changed = True
        return len(kept) - 1

    def _earlier(self) -> list[int]:
        others = (index for index in range(len(self._kept)) if index != self._current)
        return sorted(others, key=lambda index: self._kept[index].ended_at)

    def result(self) -> Session:
        earlier = [self._kept[index] for index in self._earlier()]
        return replace(self._session, current=self._kept[self._current], earlier=earlier)

    def generations_set_aside(self) -> list[int]:
        """The generations, 1 being the latest, with messages that the other side has displaced."""
        numbered = enumerate(reversed(self._earlier()), 1)
        return [n for n, at in numbered if at in self._aside and self._kept[at].events.messages()]


class SessionMerger:
    """Merges sessions into a store, in batches.

    An import lets the newer entry win and adds new events to a transcript of the same id.
    If both sides have continued a transcript, the older side becomes an earlier generation.
    A restore never changes a live session: the restored one becomes an earlier generation.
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
        self.set_aside: list[tuple[str, int]] = []  # the key and generation of each older side
        self.beside_packed: list[str] = []  # keys made live that may have a record in a pack too

    def add(self, arrival: IncomingSession) -> None:
        session = arrival.session
        self._waiting.append(arrival)
        self._waiting_bytes += len(session.entry.narrow) + session.current.events.held_bytes()
        for field in session.entry.bulky:
            self._waiting_bytes += len(field.frame)
        has_enough_rows = len(self._waiting) >= limits.BATCH_ROWS_MAX
        if has_enough_rows or self._waiting_bytes >= limits.BATCH_BYTES_MAX:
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
            colliding: dict[str, list[IncomingSession]] = {}
            for arrival, key, session_ids in zip(arrivals, keys, ids, strict=True):
                if key in known or not known.isdisjoint(session_ids):
                    colliding.setdefault(key, []).append(arrival)
                else:
                    new.append(arrival.session)
                known.update((key,), session_ids)
            self._put(new)
            self.events += sum(map(Session.count_events, new))
            for key, of_key in colliding.items():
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
                if self._is_packed:
                    self.beside_packed.append(key)
                self.events += session.count_events()
        if merger and (merger.is_changed or not stored):
            session = merger.result()
            *earlier, current = (
                shared_transcript(self._store, each, restoring=self._restoring)
                for each in session.transcripts
            )
            if stored and not self._restoring:
                self.set_aside += ((key, each) for each in merger.generations_set_aside())
            self._put([replace(session, current=current, earlier=earlier)])
            self.events += merger.added

    def _put(self, sessions: list[Session]) -> None:
        ids = self._store.put_sessions(sessions)
        self.entries += len(sessions)
        if self._on_stored:
            for row_id, session in zip(ids, sessions, strict=True):
                self._on_stored(row_id, session)


def shared_transcript(store: Store, transcript: Transcript, *, restoring: bool) -> Transcript:
    """Return an equal transcript that another key has stored, or else `transcript` itself."""
    if transcript.ref is None:
        count = transcript.events.count()
        for twin in store.transcripts(transcript.session_id):
            # While one key was in a pack, the other may have appended to the transcript.
            grown = restoring and twin.events.count() > count
            if (grown or twin.events.count() == count) and not adds_events(transcript, [twin]):
                return replace(twin, ended_at=transcript.ended_at, is_archive=transcript.is_archive)
    return transcript


def relabelled(session: Session, is_taken: Callable[[str], bool]) -> Session:
    """The session, with a variant of its label if another session has taken that."""
    if not session.flags & flags.LABELLED:
        return session
    label = parse_entry(session.entry.narrow).label or ""
    free = lifecycle.unused_label(label, session.current.session_id, is_taken)
    if free == label:
        return session
    narrow = jsontext.patch(session.entry.narrow, {"label": free})
    return replace(session, entry=replace(session.entry, narrow=narrow))
