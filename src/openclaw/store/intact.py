"""What is left of a session that is read from a damaged file."""

from contextlib import suppress

from msgspec.structs import replace

from openclaw.errors import StoreError
from openclaw.store.chunks import Sealed, Stream, decompress
from openclaw.store.types import Session


def intact_part(
    session: Session, damage: tuple[type[Exception], ...] = (StoreError,)
) -> tuple[Session, bool]:
    """Return the session with only its intact chunks, and whether no event was lost.

    This raises if the entry is damaged.
    """

    def intact(stream: Stream) -> Stream:
        chunks = []
        with suppress(*damage):
            for chunk in stream.chunks():
                with suppress(*damage):
                    decompress(chunk.frame)
                    chunks.append(chunk)
        return Sealed(chunks)

    session.entry.whole()
    *earlier, current = (
        replace(each, events=intact(each.events), trajectory=intact(each.trajectory), ref=None)
        for each in session.transcripts
    )
    part = replace(session, current=current, earlier=earlier)
    return part, part.count_events() == session.count_events()
