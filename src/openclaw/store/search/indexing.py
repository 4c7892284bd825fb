"""Brings the search index up to date with the transcripts, in steps of bounded size."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec import Struct

from _fastcore.words import words_of
from openclaw import limits
from openclaw.errors import CorruptStoreError
from openclaw.sessions.events import TREE_TYPES, Event, active_path, parse_event
from openclaw.sessions.jsontext import UNREADABLE
from openclaw.sessions.message_text import message_text
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.types import Indexed, Unindexed


class StepLimits(Struct, frozen=True):
    """The most work that one transaction does."""

    bytes: int  # bytes of events read
    messages: int  # stale messages removed
    pages: int  # index pages merged
    is_bounded: bool = False  # If true, the step skips work that cannot be split into small parts.


_OFFLINE = StepLimits(16 * limits.MIB, 50_000, 4096)
_BESIDE_A_GATEWAY = StepLimits(192 * limits.KIB, 512, 32)
_ON_THE_LOOP = StepLimits(64 * limits.KIB, 128, 8, is_bounded=True)
_WALKED_EVENTS_MAX = 500  # A bounded step looks for abandoned branches only up to this length.


def catch_up(store: Store, advance: Callable[[int], None] = lambda _: None) -> None:
    """Index all that is due. After each step, `advance` gets the number of finished transcripts."""
    step = _BESIDE_A_GATEWAY if store.pace else _OFFLINE
    if not store.pace:  # A gateway folds its journal itself.
        store.journal.fold_all()
    with store.search.lock():
        # A busy gateway never stops adding work, so index only as much as is due at the start.
        left = store.search.count_due()
        while left > 0 and store.search.has_due():
            done = _step(store, step)
            left -= done
            advance(done)
            _merge(store, step)


def small_step(store: Store) -> None:
    """Index as much as an event loop can spare the time for."""
    with store.search.try_lock() as is_ours:
        if is_ours:
            _step(store, _ON_THE_LOOP)
            store.search.merge(_ON_THE_LOOP.pages)


def forget_removed(store: Store) -> None:
    step = _BESIDE_A_GATEWAY if store.pace else _OFFLINE
    with store.search.lock():
        while store.search.drop_stale(step.messages):
            pass
        _merge(store, step)


def _merge(store: Store, step: StepLimits) -> None:
    while store.search.merge(step.pages):
        pass


def _step(store: Store, step: StepLimits) -> int:
    """Index one batch, and return the number of transcripts that it finished."""
    batch, room = [], step.bytes
    with store.snapshot():
        for due in store.search.due():
            indexed, room = _read(store, due, room, step)
            batch.append(indexed)
            if room <= 0:
                break
    store.search.add(batch)
    return sum(each.is_complete for each in batch)


def _read(store: Store, due: Unindexed, room: int, step: StepLimits) -> tuple[Indexed, int]:
    position, leaf, is_branched = due.done, due.leaf, due.is_branched
    count = due.events.count()
    messages: list[tuple[int, int, bytes]] = []
    for position, line in _readable_lines(store, due.events, due.done):
        if room <= 0 or (step.is_bounded and len(line) > step.bytes):
            break
        room -= len(line)
        try:
            event = parse_event(line)
        except UNREADABLE:
            continue
        if event.type in TREE_TYPES or event.type == "leaf" or event.is_message:
            is_branched = is_branched or _branches(event, leaf)
            leaf = event.id
            if (message := message_text(event)) and (words := words_of(message.text)):
                messages.append((position, message.at, words))
    else:
        position = count  # Otherwise a transcript that lacks events would stay due for ever.
    indexed = Indexed(due.ref, due.done, position, leaf, is_branched, messages)
    may_walk = not step.is_bounded or count <= _WALKED_EVENTS_MAX
    if position == count and is_branched and may_walk:
        indexed.is_branched = False
        with suppress(CorruptStoreError, *UNREADABLE), store.snapshot():
            indexed.abandoned = _abandoned(due.events)
    indexed.is_complete = position == count and not indexed.is_branched
    return indexed, room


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
