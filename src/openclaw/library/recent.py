"""The newest messages of a transcript, as dicts."""

from itertools import islice
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from _fastcore import jsonl
from openclaw.library.types import Message
from openclaw.sessions import jsontext
from openclaw.store.chunks import Stream
from openclaw.store.history import conversation


class _LinearEvent(Struct, rename="camel", gc=False):
    """An event of a type that cannot branch or reset a conversation."""

    type: Literal["session", "message", "custom", "compaction"]
    id: Annotated[str, Meta(min_length=1)]
    parent_id: str | None = ""
    message: Message | None = None
    append_mode: None = None


_LINE_BYTES_GUESS = 256
_LINEAR_EVENTS = msgspec.json.Decoder(_LinearEvent)


def newest_messages(events: Stream, limit: int | None) -> list[Message]:
    """Return the messages oldest first."""
    found = _from_linear_tail(events, limit)
    if found is None:
        found = [event.parsed_message() for event in islice(conversation(events), limit)]
    found.reverse()
    return found


def _from_linear_tail(events: Stream, limit: int | None) -> list[Message] | None:
    """A fast path for `conversation` that decodes many lines in one call.

    Return None unless each event that it reads is the child of the event on the line before.
    """
    found: list[Message] = []
    parent_id, line_bytes = None, _LINE_BYTES_GUESS
    for block in events.blocks_backwards():
        stop = len(block)
        while stop:
            size = stop if limit is None else min(stop, (limit - len(found)) * line_bytes)
            start = jsonl.block_start(block, stop, size)
            try:
                run = _LINEAR_EVENTS.decode_lines(memoryview(block)[start:stop])
            except jsontext.UNREADABLE:
                return None
            for event in reversed(run):
                if event.id != parent_id and parent_id is not None:
                    return None
                if event.type == "message" and event.message is not None:
                    found.append(event.message)
                elif event.type in ("message", "session"):
                    return None
                if (parent_id := event.parent_id) is None:
                    return found[:limit]
            if limit is not None and len(found) >= limit:
                return found[:limit]
            line_bytes, stop = (stop - start) // max(1, len(run)), start
    return found if parent_id is None else None
