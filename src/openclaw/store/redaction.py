"""Erases single messages from a transcript, and keeps its other events linked."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from openclaw.sessions import jsontext
from openclaw.sessions.authorship import IsWanted, with_replies
from openclaw.sessions.events import Event
from openclaw.store.chunks import EMPTY, Sealed, reblock, seal
from openclaw.store.types import Session, Transcript

_SUMMARIES = ("compaction", "branch_summary")
_QUOTATIONS = ("replyToPreview", "replyTo")

# Each line with its event, and whether to erase it.
Marked = Iterable[tuple[bytes, Event, bool]]


def redacted_lines(marked: Marked, erased_ids: set[str]) -> Iterator[bytes]:
    """Replace each marked event by an empty one, and drop the quotations of it.

    `erased_ids` gains the ids that the erased events have here and on their chat networks.
    """
    for line, event, is_erased in marked:
        if is_erased:
            erased_ids.update(_ids(event))
            yield _placeholder(event)
        elif b'"replyTo' in line and str(_extra(event).get("replyToId")) in erased_ids:
            yield without_quotation(line, event)
        else:
            yield line


def _extra(event: Event) -> dict[str, Any]:
    """The fields that Node adds to a message."""
    extra = event.parsed_message().get("__openclaw")
    return extra if isinstance(extra, dict) else {}


def _ids(event: Event) -> Iterator[str]:
    transport, message = _extra(event).get("transport"), event.parsed_message()
    network_id = transport.get("messageId") if isinstance(transport, dict) else None
    return map(str, filter(None, (event.id, network_id or message.get("idempotencyKey"))))


def _placeholder(event: Event) -> bytes:
    fields: dict[str, Any] = {"type": "custom", "customType": "erased"}
    fields |= {"id": event.id} if event.id else {}
    fields |= {"parentId": event.parent_id} if event.parent_id != "" else {}
    fields |= {"appendMode": event.append_mode} if event.append_mode else {}
    return msgspec.json.encode(fields | {"timestamp": event.timestamp})


def without_quotation(line: bytes, event: Event) -> bytes:
    """A reply's line without its copy of the message that it answers."""
    extra = _extra(event)
    kept = {name: value for name, value in extra.items() if name not in _QUOTATIONS}
    if len(kept) == len(extra):
        return line
    return jsontext.patch(line, {"message": event.parsed_message() | {"__openclaw": kept}})


def redacted(transcript: Transcript, marked: Marked, erased_ids: set[str]) -> Transcript:
    """A copy without the marked events, and without its trajectory, which repeats them."""
    blocks = reblock(line + b"\n" for line in redacted_lines(marked, erased_ids))
    return replace(transcript, events=Sealed(list(map(seal, blocks))), trajectory=EMPTY, ref=None)


def without_author(session: Session, is_wanted: IsWanted) -> Session:
    """The session itself if no message in it is wanted, else a copy without those messages.

    The summaries that follow them go too. The transcript still has all else that they stood for.
    """
    erased_ids: set[str] = set()
    affected: set[str] = set()  # A transcript that was cut has the same id as its whole.

    def marked(transcript: Transcript) -> Iterator[tuple[bytes, Event, bool]]:
        for line, event, wanted in with_replies(session.key, transcript.events.lines(), is_wanted):
            if wanted:
                affected.add(transcript.session_id)
            is_derived = event.type in _SUMMARIES and transcript.session_id in affected
            yield line, event, wanted or is_derived

    def rest(transcript: Transcript) -> Transcript:
        copy = redacted(transcript, marked(transcript), erased_ids)
        is_affected = transcript.session_id in affected
        return copy if is_affected else replace(copy, trajectory=transcript.trajectory)

    events = (with_replies(session.key, t.events.lines(), is_wanted) for t in session.transcripts)
    if not any(wanted for _, _, wanted in chain.from_iterable(events)):
        return session
    *earlier, current = map(rest, session.transcripts)
    return replace(session, current=current, earlier=earlier)
