"""The text of a user's or the assistant's message. A search covers nothing else."""

from typing import Any

import msgspec
from msgspec import Struct

from openclaw.clock import read_time
from openclaw.sessions import jsontext
from openclaw.sessions.events import Event
from openclaw.sessions.passages import TEXT_TYPES


class MessageText(Struct, gc=False):
    role: str
    text: str
    at: int  # 0 if unknown


class _StoredMessage(Struct, gc=False):
    role: Any = None
    content: Any = None
    timestamp: Any = None


_MESSAGE = msgspec.json.Decoder(_StoredMessage)


def message_text(event: Event) -> MessageText | None:
    """The text without tool calls, tool results, reasoning and images."""
    if event.type != "message" and not event.is_message:
        return None
    try:
        message = _MESSAGE.decode(event.message)
    except jsontext.UNREADABLE:
        message = _StoredMessage(event.role, event.content)
    if message.role not in ("user", "assistant"):
        return None
    text = message.content
    if type(text) is not str:
        text = "\n".join(map(_text_of, text if type(text) is list else [text]))
    at = (message.timestamp and read_time(message.timestamp)) or read_time(event.timestamp)
    return MessageText(message.role, text, at or 0)


def _text_of(block: Any) -> str:
    if type(block) is dict and block.get("type") in TEXT_TYPES:
        block = block.get("text")
    return block if type(block) is str else ""
