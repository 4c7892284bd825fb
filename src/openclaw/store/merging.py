"""Joins a session from elsewhere with what a store has: nothing is lost and nothing repeats."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from _fastcore import jsonl
from openclaw import limits
from openclaw.store.chunks import Generated, Stream
from openclaw.store.contract import Store
from openclaw.store.types import Session, Transcript


class Arrival(Struct, gc=False):
    session: Session
    supersedes: bool = False  # it takes its key even from a newer session

    def takes_over(self, stored: Session) -> bool:
        return self.supersedes or self.session.updated_at > stored.updated_at


def _unseen(stream: Stream, known: Sequence[Stream]) -> Stream:
    seen = jsonl.Seen()
    for block in chain.from_iterable(each.blocks() for each in known):
        seen.add_lines(block)

    def blocks() -> Iterator[bytes]:
        for block in stream.blocks():
            yield b"".join([line + b"\n" for line in jsonl.split(block) if line not in seen])

    return Generated(blocks, sum(block.count(b"\n") for block in blocks()))


def _concatenated(first: Stream, second: Stream) -> Stream:
    return Generated(lambda: chain(first.blocks(), second.blocks()), first.count() + second.count())


def _news(transcript: Transcript, known: Sequence[Transcript]) -> Transcript | None:
    """What a transcript has that the known ones lack."""
    events = _unseen(transcript.events, [each.events for each in known])
    trajectory = _unseen(transcript.trajectory, [each.trajectory for each in known])
    if events.count() or trajectory.count():
        return Transcript(transcript.session_id, events, trajectory)
    return None


def covers(holder: Session, session: Session) -> bool:
    """Whether a session has every event of another."""
    for transcript in session.transcripts:
        same = [each for each in holder.transcripts if each.session_id == transcript.session_id]
        if not same or _news(transcript, same):
            return False
    return True


def _merge(stored: Session, arrival: Arrival, *, restoring: bool) -> tuple[Session, int] | None:
    """The session that a key should hold, and how many events are new; None if none changes."""
    own, incoming = stored.transcripts, arrival.session
    kept, added, place = list(own), 0, 0
    for transcript in incoming.transcripts:
        same = [index for index, each in enumerate(own) if each.session_id == transcript.session_id]
        news = _news(transcript, [own[index] for index in same]) if same else transcript
        if same and not news:
            place = same[-1]
        elif same and news and not restoring:
            place = same[-1]
            events = _concatenated(kept[place].events, news.events)
            trajectory = _concatenated(kept[place].trajectory, news.trajectory)
            kept[place] = replace(kept[place], events=events, trajectory=trajectory, ref=None)
            added += news.events.count()
        else:
            place = len(kept)
            kept.append(replace(transcript, ended_at=transcript.ended_at or incoming.updated_at))
            added += transcript.events.count()
    takes_over = not restoring and arrival.takes_over(stored)
    if not takes_over and kept == own:
        return None
    kept[len(own) - 1] = replace(kept[len(own) - 1], ended_at=stored.updated_at)
    current = kept.pop(place if takes_over else len(own) - 1)
    earlier = sorted(kept, key=lambda each: each.ended_at)
    return replace(incoming if takes_over else stored, current=current, earlier=earlier), added


class Intake:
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
        self._waiting: list[Arrival] = []
        self._waiting_bytes = 0
        self.entries = self.events = 0  # newly stored

    def add(self, arrival: Arrival) -> None:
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
            new, met = [], []
            for arrival, key, session_ids in zip(arrivals, keys, ids, strict=True):
                if key in known or not known.isdisjoint(session_ids):
                    met.append(arrival)
                else:
                    new.append(arrival.session)
                known.update((key,), session_ids)
            self._adopt(new)
            for session in new:
                self.events += sum([each.events.count() for each in session.transcripts])
            for arrival in met:
                self._reconcile(arrival)

    def _reconcile(self, arrival: Arrival) -> None:
        session = arrival.session
        if stored := self._store.session(session.key):
            merged = _merge(stored, arrival, restoring=self._restoring)
        elif self._is_packed and self._is_packed(session):
            merged = None
        else:
            merged = session, sum(each.events.count() for each in session.transcripts)
        if merged:
            session, added = merged
            *earlier, current = map(self._shared, session.transcripts)
            self._adopt([replace(session, current=current, earlier=earlier)])
            self.events += added

    def _shared(self, transcript: Transcript) -> Transcript:
        """The stored transcript that another key has for this one, if there is one."""
        if transcript.ref is None:
            count = transcript.events.count()
            for twin in self._store.transcripts(transcript.session_id):
                # While one key was in a pack, the other may have gone on.
                grown = self._restoring and twin.events.count() > count
                if (grown or twin.events.count() == count) and not _news(transcript, [twin]):
                    return replace(
                        twin, ended_at=transcript.ended_at, is_archive=transcript.is_archive
                    )
        return transcript

    def _adopt(self, sessions: list[Session]) -> None:
        ids = self._store.adopt(sessions)
        self.entries += len(sessions)
        if self._on_stored:
            for row_id, session in zip(ids, sessions, strict=True):
                self._on_stored(row_id, session)
