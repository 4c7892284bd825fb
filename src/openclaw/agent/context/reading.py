"""What the model sees of a transcript: the last summary, and all that it does not cover."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from openclaw.sessions.events import Event, active_path
from openclaw.sessions.models import estimate_tokens
from openclaw.sessions.passages import texts_of
from openclaw.store.chunks import Stream

UNANSWERED = "turn-unanswered"  # The type of the custom event for a turn without an answer.
REASONING = "reasoning_content"  # Marks thinking that must go back with its tool calls.

_IMAGE_TOKENS = 1200
_MESSAGE_TOKENS = 4


class ContextItem(Struct, gc=False):
    id: str | None
    role: str  # user, assistant or toolResult
    text: str
    tokens: int
    calls: list[dict[str, Any]] = []
    call_id: str = ""
    tool: str = ""
    at: int = 0
    model: tuple[Any, Any] = ("", "")
    reasoning: str = ""
    reported_tokens: int = 0  # The provider's count, up to and including this message.


class ModelContext(Struct):
    summary: str = ""
    items: list[ContextItem] = []  # oldest first

    def tokens(self, system: str) -> int:
        """The provider's latest count, plus an estimate for the items that came after it."""
        since = 0
        for item in reversed(self.items):
            if item.reported_tokens:
                return item.reported_tokens + since
            since += item.tokens
        return estimate_tokens(system) + estimate_tokens(self.summary) + since


def item_of(message: dict[str, Any], event_id: str | None = None) -> ContextItem:
    role, content = message.get("role"), message.get("content")
    calls: list[dict[str, Any]] = []
    blocks: list[dict[str, Any]] = []
    if isinstance(content, str):
        text, tokens = content, _MESSAGE_TOKENS
    else:
        parts = content if isinstance(content, list) else []
        blocks = [part for part in parts if isinstance(part, dict)]
        calls = [block for block in blocks if block.get("type") == "toolCall"]
        text = "\n".join(texts_of([block for block in blocks if block.get("type") != "toolCall"]))
        images = sum(block.get("type") == "image" for block in blocks)
        tokens = _MESSAGE_TOKENS + _IMAGE_TOKENS * images + len(msgspec.json.encode(calls)) // 4
    if role == "user" and (sender := message.get("senderId")):
        text = f"[{sender}] {text}"
    elif role == "user" and (source := _source_session(message.get("provenance"))):
        text = f"[From the session {source}, not from a person]\n{text}"
    item = ContextItem(event_id, "user", text, tokens + estimate_tokens(text))
    if role == "assistant":
        usage, at = message.get("usage"), message.get("timestamp")
        total = usage.get("totalTokens") if isinstance(usage, dict) else 0
        item.role, item.calls, item.at = role, calls, at if isinstance(at, int) else 0
        item.reported_tokens = total if isinstance(total, int) else 0
        if calls:
            thoughts = (each for each in blocks if each.get("thinkingSignature") == REASONING)
            item.reasoning = "".join(str(each.get("thinking")) for each in thoughts)
            item.model = message.get("provider"), message.get("model")
    elif role in ("toolResult", "tool"):
        item.role, item.call_id = "toolResult", str(message.get("toolCallId"))
        item.tool = str(message.get("toolName") or "tool")
    return item


def _source_session(provenance: Any) -> Any:
    is_passed_on = isinstance(provenance, dict) and provenance.get("kind") == "inter_session"
    return is_passed_on and provenance.get("sourceSessionKey")


def read_context(events: Stream, tokens_max: int) -> ModelContext:
    """Reads back no further than the last compaction kept, nor past `tokens_max`."""
    context, tokens = ModelContext(), 0
    for event, is_before_summary in _live_events(events, context):
        if item := _item(event):
            if is_before_summary:
                item.reported_tokens = 0  # That count includes messages that the summary replaces.
            context.items.append(item)
            tokens += item.tokens
            if tokens > tokens_max:
                break
    context.items.reverse()
    return context


def _live_events(events: Stream, context: ModelContext) -> Iterator[tuple[Event, bool]]:
    compaction: Event | None = None
    for distance, event in active_path(events.lines_backwards):
        if event.type == "reset":
            return
        if event.type == "compaction" and compaction is None:
            compaction, context.summary = event, event.summary or ""
            has_first_id = event.first_kept_entry_id not in (None, event.id)
            if not has_first_id and event.first_kept_entry_index is None:
                return
            continue
        yield event, compaction is not None
        if compaction is None:
            continue
        if compaction.first_kept_entry_id:
            if event.id == compaction.first_kept_entry_id:
                return
        elif events.count() - 1 - distance <= (compaction.first_kept_entry_index or 0):
            return


def _item(event: Event) -> ContextItem | None:
    if event.type == "message" or event.is_message:
        return item_of(event.parsed_message(), event.id)
    if event.type in ("custom_message", "branch_summary"):
        return item_of({"role": "user", "content": event.summary or event.content}, event.id)
    if event.custom_type == UNANSWERED:
        # Many chat templates refuse two user messages in a row.
        return item_of({"role": "assistant", "content": "[No answer was given.]"}, event.id)
    return None
