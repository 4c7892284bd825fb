"""Transcript events: what each line is, and which lines make up the conversation."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw, Struct

from _fastcore import jsonl
from openclaw.sessions import jsontext

# The sender of what an operator, a program or another session wrote, and no person in a chat.
LOCAL_SENDER = "local"
INJECTED = "gateway-injected"  # The `model` of an assistant's message that no model wrote.
# The types of custom events: a turn has no answer, goes on after a restart, or is tried again.
UNANSWERED, RESUMED, RETRIED = "turn-unanswered", "turn-resumed", "turn-retried"
_UNFINISHED = {
    "aborted": "was stopped",
    "error": "has failed",
    "length": "was cut off at the model's length limit",
    "content_filter": "was stopped by the provider's content filter",
}
_ROLES = ("user", "assistant", "tool", "toolResult", "system")
TREE_TYPES = frozenset(
    {
        "message",
        "compaction",
        "reset",
        "model_change",
        "thinking_level_change",
        "custom_message",
        "branch_summary",
        "custom",
        "label",
        "session_info",
    }
)


class _Typed(Struct, gc=False):
    type: Any = None


class Event(Struct, rename="camel"):
    type: str | None = None
    id: str | None = None
    parent_id: str | None = ""  # absent: the event before; null: a new root
    timestamp: str | int | float | None = None
    append_mode: str | None = None
    target_id: str | None = ""
    role: str | None = None
    content: Any = None
    message: Raw = Raw()  # RPC responses include it without parsing it.
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None  # in version 1, which has no ids
    custom_type: str | None = None
    data: Raw = Raw()  # of a custom event
    exclude_from_context: bool | None = None
    summary: str | None = None
    reason: str | None = None
    sender: str | None = None  # See `authorship.py`.

    @property
    def is_message(self) -> bool:
        if self.type is not None:
            return self.type == "message"
        return (self.role or self.parsed_message().get("role")) in _ROLES

    def parsed_message(self) -> dict[str, Any]:
        """The message. An old record has no `message` field, only `role` and `content`."""
        try:
            return _MESSAGE.decode(self.message)
        except jsontext.UNREADABLE:
            return {"role": self.role, "content": self.content}


_TYPED = msgspec.json.Decoder(_Typed)
_MESSAGE = msgspec.json.Decoder(dict[str, Any])
_EVENT = msgspec.json.Decoder(Event)


def parse_event(line: bytes) -> Event:
    return jsontext.decode_leniently(_EVENT, line)


def why_unfinished(message: dict[str, Any]) -> str:
    """What became of a reply that is not whole, or "" for any other message."""
    is_reply = message.get("role") == "assistant"
    return _UNFINISHED.get(str(message.get("stopReason")), "") if is_reply else ""


def turn_data(event: Event) -> dict[str, Any]:
    """The `status` and any `error` of an `UNANSWERED` event."""
    try:
        return _MESSAGE.decode(event.data)
    except jsontext.UNREADABLE:
        return {}


def is_failure(event: Event) -> bool:
    """Whether a turn has ended here without a whole answer."""
    if event.is_message:
        return bool(why_unfinished(event.parsed_message()))
    return event.custom_type == UNANSWERED


def count_events(block: bytes) -> tuple[int, int]:
    """Count the events and the messages in a block of UTF-8 with one JSON object on each line.

    Raises one of `jsontext.UNREADABLE` if it is anything else.
    """
    lines = jsonl.count_tidy(block)
    if lines < 0:
        raise ValueError("a line is not one JSON object")
    if not block.isascii():
        block.decode()
    try:
        events = _TYPED.decode_lines(block)
    except msgspec.DecodeError:
        events = _TYPED.decode_lines(jsontext.mend(block))
    if len(events) != lines:
        raise ValueError("a line holds more than one JSON object")
    types = [event.type for event in events]
    if None in types:
        return lines, sum(parse_event(line).is_message for line in jsonl.split(block))
    return lines, types.count("message")


def active_path(
    newest_first: Callable[[], Iterable[bytes]], leaf: str = ""
) -> Iterator[tuple[int, Event]]:
    """The conversation from its leaf back to its root, reading no further than is asked for.

    Each event comes with its distance from the last line.
    `newest_first` gives the lines in reverse, and is called again if a parent proves to be lost.
    `leaf` is the id of the event to start from, where that is known.
    """
    yielded = 0
    try:
        for step in _walk(newest_first(), None, leaf):
            yielded += 1
            yield step
    except _LostParentError:
        known = jsonl.Seen()
        for line in newest_first():
            known.add(parse_event(line).id or "")
        yield from islice(_walk(newest_first(), known, leaf), yielded, None)


class _LostParentError(Exception):
    pass


def _walk(
    lines: Iterable[bytes], known: jsonl.Seen | None, leaf: str
) -> Iterator[tuple[int, Event]]:
    wanted = leaf  # If it is empty, the next event that is not on a side branch is wanted.
    for distance, line in enumerate(lines):
        event = parse_event(line)
        if event.type not in TREE_TYPES and event.type != "leaf" and not event.is_message:
            continue
        # A reset is always on the path: no later event can have a parent before the reset.
        is_next = event.id == wanted if wanted else event.append_mode != "side"
        if not is_next and event.type != "reset":
            continue
        if event.type != "leaf":
            yield distance, event
        parent = event.target_id if event.type == "leaf" else event.parent_id
        if parent is None:
            return
        wanted = parent if known is None or parent in known else ""
    if wanted and known is None:
        raise _LostParentError
