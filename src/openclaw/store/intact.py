"""What is left of a session that is read from a damaged file."""

from contextlib import suppress

from msgspec.structs import replace

from openclaw.errors import StoreError
from openclaw.store.chunks import Sealed, Stream, decompress
from openclaw.store.types import Session, Transcript


def intact_part(
    session: Session, damage: tuple[type[Exception], ...] = (StoreError,)
) -> tuple[Session, bool]:
    """The session with its intact chunks, and whether those are all. Its entry must be whole."""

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
    return part, _count(part.transcripts) == _count(session.transcripts)


def _count(transcripts: list[Transcript]) -> int:
    return sum(each.events.count() for each in transcripts)
