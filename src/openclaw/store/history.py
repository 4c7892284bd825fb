"""The newest messages of a session."""

from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import Raw, Struct

from openclaw import limits
from openclaw.sessions.events import Event, active_path
from openclaw.store.chunks import Stream

_TOO_LARGE = [{"type": "text", "text": "[This message is too large to send: export the session.]"}]


class HistoryPage(Struct):
    messages: list[Raw]  # oldest first
    senders: list[str]  # the stored sender of each message, or ""
    has_more: bool
    has_placeholder: bool  # A message was too large to send, and a placeholder replaces it.


def conversation(events: Stream) -> Iterator[Event]:
    """The messages, newest first, back to the last reset that Node wrote into the transcript."""
    for _, event in active_path(events.lines_backwards):
        if event.type == "reset":
            return
        if event.type == "message" or event.is_message:
            yield event


def page(events: Stream, limit: int, offset: int = 0) -> HistoryPage:
    messages: list[Raw] = []
    senders: list[str] = []
    room, has_placeholder = limits.HISTORY_BYTES_MAX, False
    for event in islice(conversation(events), offset, None):
        message = event.message or Raw(msgspec.json.encode(event.parsed_message()))
        if len(message) > limits.FRAME_BYTES_MAX - limits.MIB:
            placeholder = {"role": event.parsed_message().get("role"), "content": _TOO_LARGE}
            message, has_placeholder = Raw(msgspec.json.encode(placeholder)), True
        room -= len(message)
        if len(messages) == limit or (room < 0 and messages):
            return HistoryPage(messages[::-1], senders[::-1], True, has_placeholder)
        messages.append(message)
        senders.append(event.sender or "")
    return HistoryPage(messages[::-1], senders[::-1], False, has_placeholder)
