"""Erases single messages from a transcript, and keeps its other events linked."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from openclaw.sessions import jsontext
from openclaw.sessions.authorship import IsWanted, with_replies
from openclaw.sessions.events import Event
from openclaw.store.chunks import EMPTY, Sealed, reblock, seal
from openclaw.store.types import Transcript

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
    transport = _extra(event).get("transport")
    network_id = transport.get("messageId") if isinstance(transport, dict) else None
    return map(str, filter(None, (event.id, network_id)))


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


def without_author(
    key: str, transcript: Transcript, is_wanted: IsWanted, erased_ids: set[str]
) -> Transcript:
    """The transcript itself if no message in it is wanted, else a redacted copy."""
    if not any(wanted for _, _, wanted in with_replies(key, transcript.events.lines(), is_wanted)):
        return transcript
    return redacted(transcript, with_replies(key, transcript.events.lines(), is_wanted), erased_ids)
