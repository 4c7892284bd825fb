"""Whether a stored session is damaged, and what is left of one that is."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import astuple, replace

from openclaw.batching import batched
from openclaw.errors import CorruptStoreError
from openclaw.sessions.events import count_events
from openclaw.sessions.jsontext import UNREADABLE
from openclaw.store.chunks import Sealed, Stream, decompress
from openclaw.store.contract import Store
from openclaw.store.types import Session


class PartialSession(Session, gc=False):
    """What is left of a damaged session. It must not replace the copy that it was read from."""


def is_whole(session: Session) -> bool:
    """Decompress every frame, which checks its checksum."""
    if not all(_is_sound_field(field.frame) for field in session.entry.bulky):
        return False
    try:
        for each in session.transcripts:
            if sum([block.count(b"\n") for block in each.events.blocks()]) < each.events.count():
                return False
            for _ in each.trajectory.blocks():
                pass
    except CorruptStoreError:
        return False
    return True


def is_sound_frame(frame: bytes) -> bool:
    try:
        decompress(frame)
    except CorruptStoreError:
        return False
    return True


# Most sessions share a few bulky fields.
_is_sound_field = lru_cache(16)(is_sound_frame)


def intact_part(session: Session) -> Session:
    """The session itself if it is whole, or else a `PartialSession` of its sound frames."""
    if is_whole(session):
        return session
    *earlier, current = (
        replace(each, events=_intact(each.events), trajectory=_intact(each.trajectory), ref=None)
        for each in session.transcripts
    )
    fields = [field for field in session.entry.bulky if is_sound_frame(field.frame)]
    entry = replace(session.entry, bulky=fields)
    return PartialSession(*astuple(replace(session, entry=entry, current=current, earlier=earlier)))


def _intact(stream: Stream) -> Stream:
    chunks = []
    with suppress(CorruptStoreError):
        for chunk in stream.chunks():
            if is_sound_frame(chunk.frame):
                chunks.append(chunk)
    return Sealed(chunks)


def is_json(lines: bytes) -> bool:
    """Entries and tails have no checksum, so their syntax is all that can be checked."""
    try:
        count_events(lines if lines.endswith(b"\n") else lines + b"\n")
    except UNREADABLE:
        return False
    return True


def damaged_keys(store: Store) -> Iterator[str]:
    """Read every live session, and yield the keys of those that are damaged."""
    for ids in batched(store.columns().ids):
        with store.snapshot():
            found = [each.key for each in store.sessions(ids) if not _is_sound(each)]
        yield from found


def _is_sound(session: Session) -> bool:
    tails = (next(iter(each.events.blocks_backwards()), b"{}") for each in session.transcripts)
    return is_whole(session) and is_json(session.entry.narrow) and all(map(is_json, tails))
