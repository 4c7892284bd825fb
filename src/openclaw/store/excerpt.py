"""Pages of a transcript for a reader who scrolls. A page costs the same in any transcript."""

from collections import deque
from collections.abc import Iterator
from itertools import accumulate, islice, takewhile
from typing import Any

import msgspec
from msgspec import Raw, Struct

from openclaw import limits
from openclaw.clock import read_time
from openclaw.errors import InvalidInputError
from openclaw.sessions.attachments import attachments_of, is_inline_image, may_have_attachments
from openclaw.sessions.events import (
    RESUMED,
    RETRIED,
    UNANSWERED,
    Event,
    active_path,
    parse_event,
    turn_data,
)
from openclaw.sessions.passages import passage_of, texts_of
from openclaw.store.chunks import Stream

_ITEM_BYTES_MAX = 128 * limits.KIB
# Only later events show which branch was kept, so a page reads ahead by up to this much.
_LOOKAHEAD_EVENTS, _LOOKAHEAD_BYTES = 2000, limits.MIB
_SHORT_FIELDS = (
    "role",
    "toolCallId",
    "toolName",
    "isError",
    "idempotencyKey",
    "stopReason",
    "errorMessage",
)


class ExcerptItem(Struct, omit_defaults=True):
    position: int
    type: str
    timestamp: int | None = None
    message: Raw | None = None
    text: str | None = None  # the text of an event that is not a message
    sender: str | None = None
    shortened: bool = False
    attachments: list[dict[str, Any]] = []


class Excerpt(Struct):
    items: list[ExcerptItem]  # oldest first
    has_older: bool
    has_newer: bool


def newest(events: Stream, limit: int) -> Excerpt:
    items, has_older = _take(_shown_before(events, events.count()), limit)
    return Excerpt(items[::-1], has_older, False)


def before(events: Stream, position: int, limit: int) -> Excerpt:
    older = (each for each in _shown_up_to(events, position) if each[0] < position)
    items, has_older = _take(older, limit)
    return Excerpt(items[::-1], has_older, True)


def after(events: Stream, position: int, limit: int) -> Excerpt:
    total, start = events.count(), position
    while True:
        stop = _lookahead_end(events, min(total, start + limit + 1))
        newer = takewhile(lambda each: each[0] > position, _shown_before(events, stop))
        nearest = deque(newer, limit + 1)
        if len(nearest) > limit or stop == total:
            items, has_newer = _take(reversed(nearest), limit)
            return Excerpt(items, True, has_newer)
        start = stop


def _lookahead_end(events: Stream, start: int) -> int:
    sizes = accumulate(map(len, islice(events.lines_from(start), _LOOKAHEAD_EVENTS)))
    return start + sum(1 for _ in takewhile(lambda size: size < _LOOKAHEAD_BYTES, sizes))


def around(events: Stream, position: int, limit: int) -> Excerpt:
    older, has_older = _take(_shown_up_to(events, position), limit - limit // 2)
    newer = after(events, position, limit // 2)
    return Excerpt(older[::-1] + newer.items, has_older, newer.has_newer)


def _shown_up_to(events: Stream, position: int) -> Iterator[tuple[int, Event]]:
    if position >= events.count():
        raise InvalidInputError(f"this transcript has no event {position}: read it anew")
    return _shown_before(events, position + 1, parse_event(events.line(position)).id or "")


def _shown_before(events: Stream, stop: int, leaf: str = "") -> Iterator[tuple[int, Event]]:
    """The events that a reader sees before `stop`, newest first, each with its position."""
    for distance, event in active_path(lambda: events.lines_before(stop), leaf):
        if event.is_message or _outcome_of(event) or passage_of(event):
            yield stop - 1 - distance, event


def _take(found: Iterator[tuple[int, Event]], limit: int) -> tuple[list[ExcerptItem], bool]:
    """The first `limit` items, and whether there are more."""
    items = [_item(*each) for each in islice(found, limit)]
    return items, next(found, None) is not None


def _item(position: int, event: Event) -> ExcerptItem:
    item = ExcerptItem(position, event.type or "message", read_time(event.timestamp))
    item.sender = event.sender
    if outcome := _outcome_of(event):
        item.type, item.text = outcome, str(turn_data(event).get("error") or "") or None
    elif not event.is_message:
        passage = passage_of(event)
        assert passage
        item.text = _cut(passage.text)
        item.shortened = item.text != passage.text
    elif 0 < len(event.message) <= _ITEM_BYTES_MAX:
        item.message = event.message
    else:
        item.message, item.shortened = _as_text(event.parsed_message())
    if event.is_message and may_have_attachments(bytes(event.message)):
        item.attachments = [
            {"mimeType": each.mime_type, "fileName": each.file_name or each.name, "size": each.size}
            for each in attachments_of(event.parsed_message())
        ]
    return item


def _outcome_of(event: Event) -> str | None:
    """The item type of an event that says how a turn without a stored answer went."""
    if event.custom_type == UNANSWERED:
        return "stopped" if turn_data(event) == {"status": "aborted"} else "failed"
    return {RESUMED: "resumed", RETRIED: "retried"}.get(event.custom_type or "")


def _as_text(message: dict[str, Any]) -> tuple[Raw, bool]:
    """Reduce a large message (mostly an image or tool output) to text, and say if that was cut."""
    content = message.get("content")
    if isinstance(content, list):  # An item lists its images as attachments.
        content = [each for each in content if not is_inline_image(each)]
    text = "\n".join(texts_of(content))
    kept = {name: message.get(name) for name in _SHORT_FIELDS}
    return Raw(msgspec.json.encode(kept | {"content": _cut(text)})), _cut(text) != text


def _cut(text: str) -> str:
    return text.encode()[:_ITEM_BYTES_MAX].decode(errors="ignore")
