"""Works out what the search index lacks of a key, by reading only what is new."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from zlib import crc32

from _fastcore.words import words_of
from openclaw.errors import CorruptStoreError
from openclaw.sessions import authorship
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.events import TREE_TYPES, Event, active_path, parse_event
from openclaw.sessions.jsontext import UNREADABLE
from openclaw.sessions.message_text import message_text
from openclaw.sessions.token_usage import spending_of
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.search.copies import KeyCopies, SessionCopy, copies_of
from openclaw.store.search.types import Due, IndexedTranscript, KeyChange, KeyProgress, place_of
from openclaw.store.types import Transcript

_WALK_BYTES_PER_EVENT = 100  # What a look for abandoned branches is taken to cost.


def changes_of(
    store: Store, dues: Sequence[Due], room: int, *, may_exceed: bool
) -> list[KeyChange]:
    """The changes of the first keys, until `room` bytes of events have been read.

    With `may_exceed`, one step that is larger than the room is taken, so that there is progress.
    """
    changes, ids, full_room = [], [each.session for each in dues], room
    with store.snapshot():
        known, found = store.search.progress(ids), copies_of(store, ids)
        for due in dues:
            part, progress = known.get(due.session) or (0, KeyProgress())
            change = KeyChange(due, part, progress)
            # Indexing stops inside a key only if that key alone is larger than the room.
            own_room = full_room if may_exceed else room
            _KeyReader(store, change, own_room, may_exceed=may_exceed).read(found[due.session])
            changes.append(change)
            room -= change.read_bytes
            if room <= 0 or not change.is_complete:
                break
    return changes


class _KeyReader:
    def __init__(self, store: Store, change: KeyChange, room: int, *, may_exceed: bool) -> None:
        self._store, self._change, self._room, self._may_exceed = store, change, room, may_exceed

    def read(self, found: KeyCopies) -> None:
        change, progress = self._change, self._change.progress
        transcripts = [(copy, t) for copy in found.copies for t in copy.session.transcripts]
        matched, left = self._match([transcript for _, transcript in transcripts])
        if not change.is_complete:
            return
        # A pack that cannot be read now may still have a transcript that no other copy has.
        ids = {transcript.session_id for _, transcript in transcripts}
        kept = [] if found.is_whole else [each for each in left if each.session_id not in ids]
        change.dropped = [each.slot for each in left if each not in kept]
        progress.transcripts = kept
        for (copy, transcript), indexed in zip(transcripts, matched, strict=True):
            if not (state := indexed) and transcript.events.count():
                state = IndexedTranscript(progress.next_slot, transcript.session_id)
                progress.next_slot += 1
            if state:
                state.ref = transcript.ref or 0
                progress.transcripts.append(state)
                self._continue(copy, transcript, state)
        if found.copies:
            change.parent = min(found.copies[0].session.entry.parents(), default=None)

    def _match(
        self, transcripts: Sequence[Transcript]
    ) -> tuple[list[IndexedTranscript | None], list[IndexedTranscript]]:
        """What is indexed of each transcript, and what is indexed of none of them."""
        known = self._change.progress.transcripts
        by_ref = {each.ref: each for each in known if each.ref}
        matched = [by_ref.get(each.ref or 0) for each in transcripts]
        taken = {each.slot for each in matched if each}
        left: dict[str, list[IndexedTranscript]] = {}
        for each in sorted(known, key=lambda each: -each.events):
            if each.slot not in taken:
                left.setdefault(each.session_id, []).append(each)
        for index, transcript in enumerate(transcripts) if left else ():
            for each in () if matched[index] else left.get(transcript.session_id, ()):
                if self._begins_with(transcript.events, each):
                    matched[index] = each
                    left[each.session_id].remove(each)
                    break
        return matched, [each for same in left.values() for each in same]

    def _begins_with(self, events: Stream, indexed: IndexedTranscript) -> bool:
        if events.count() < indexed.events:
            return False
        checksum = 0
        for position, line in _readable_lines(self._store, events, 0):
            if position >= indexed.events:
                break
            checksum = crc32(line, checksum)
            # This is far cheaper than indexing, and cannot be done in parts.
            if not (self._may_exceed or self._fits(len(line) >> 3)):
                return False
        return checksum == indexed.checksum

    def _continue(
        self, copy: SessionCopy, transcript: Transcript, state: IndexedTranscript
    ) -> None:
        events, first_place = transcript.events, place_of(state.slot, 0)
        if state.events < events.count():
            add_event, fits = self._add_event, self._fits
            for position, line in _readable_lines(self._store, events, state.events):
                if not fits(len(line)):
                    return
                state.events, state.checksum = position + 1, crc32(line, state.checksum)
                try:
                    add_event(copy, state, first_place + position, line)
                except UNREADABLE:
                    continue
            state.events = events.count()  # Or a transcript that lacks events would stay due.
        if state.is_branched and self._fits(_WALK_BYTES_PER_EVENT * state.events):
            state.is_branched = False
            with suppress(CorruptStoreError, *UNREADABLE), self._store.snapshot():
                state.abandoned = _abandoned(events)

    def _fits(self, size: int) -> bool:
        change = self._change
        if change.read_bytes + (0 if self._may_exceed else size) >= self._room:
            change.is_complete = False
        else:
            change.read_bytes += size
        return change.is_complete

    def _add_event(
        self, copy: SessionCopy, state: IndexedTranscript, place: int, line: bytes
    ) -> None:
        event = parse_event(line)
        if event.type == "session":
            state.copied_before = _fork_time(copy, event, line)
        elif event.type in TREE_TYPES or event.type == "leaf" or event.is_message:
            state.is_branched = state.is_branched or _branches(event, state.leaf)
            state.leaf = event.id
            if message := message_text(event):
                if words := words_of(message.text):
                    self._change.messages.append((place, message.at, words))
                if message.role == "user":
                    state.author = event.sender or _old_author(copy, event, line)
            if not (message and message.role == "user") and b'"usage"' in line:
                spent = spending_of(line, event, state.session_id, place, state.author)
                if spent and not 0 < spent.at < state.copied_before:
                    self._change.spending.append(spent)


def _old_author(copy: SessionCopy, event: Event, line: bytes) -> str:
    if b'"senderId"' not in line:
        return ""
    author = authorship.author_of(event, authorship.channel_of(copy.session.key))
    return author if author and author != authorship.UNKNOWN else ""


def _fork_time(copy: SessionCopy, header: Event, line: bytes) -> int:
    narrow = copy.session.entry.narrow
    is_fork = b'"forkedFromParent"' in narrow and parse_entry(narrow).forked_from_parent
    return authorship.time_of(header) if is_fork or b'"parentSession"' in line else 0


def _readable_lines(store: Store, events: Stream, position: int) -> Iterator[tuple[int, bytes]]:
    """The lines from a position on, with their positions. Damaged chunks are left to `doctor`."""
    while position < events.count():
        try:
            with store.snapshot():
                for line in events.lines_from(position):
                    yield position, line
                    position += 1
            return
        except CorruptStoreError:
            position = _end_of_chunk(store, events, position)


def _end_of_chunk(store: Store, events: Stream, position: int) -> int:
    end = 0
    with suppress(CorruptStoreError), store.snapshot():
        for chunk in events.chunks():
            end += chunk.events
            if end > position:
                return end
    return events.count()


def _branches(event: Event, leaf: str | None) -> bool:
    return event.type == "leaf" or event.append_mode == "side" or event.parent_id not in ("", leaf)


def _abandoned(events: Stream) -> list[int]:
    """The positions of the events that are not on the active path.

    Events before the path's root are history, unless a `leaf` with a null target discarded them.
    """
    last = events.count() - 1
    abandoned: list[int] = []
    newer = -1
    for distance, _ in active_path(events.lines_backwards):
        abandoned += range(last - newer - 1, last - distance, -1)
        newer = distance
    root = last - newer
    if root and parse_event(events.line(root - 1)).target_id is None:
        abandoned += range(root)
    return abandoned
