"""What the model sees of a transcript: the last summary, and all that it does not cover."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from openclaw.agent.model.inline_tags import without_reasoning
from openclaw.agent.model.prompt import Block
from openclaw.sessions.attachments import Attachment, attachments_of, media_of
from openclaw.sessions.events import RETRIED, UNANSWERED, Event, active_path, is_failure
from openclaw.sessions.models import estimate_tokens
from openclaw.sessions.openai_format import from_openai
from openclaw.sessions.passages import texts_of
from openclaw.store.chunks import Stream

NO_ANSWER = "[No answer was given.]"

_IMAGE_TOKENS = 1200
_MESSAGE_TOKENS = 4
_NAME_CHARS_MAX = 80
_CALL_TYPES = ("toolCall", "toolUse", "tool_use", "functionCall")
_LOOKS_LIKE_NOTICE = re.compile(r"(?m)^(System):")
_MIRROR = "delivery-mirror"  # the `model` of Node's copy of a reply that it has delivered


class ContextItem(Struct, gc=False):
    id: str | None
    role: str  # user, assistant or toolResult
    text: str
    tokens: int
    calls: list[Block] = []
    call_id: str = ""
    tool: str = ""
    at: int = 0
    origin: tuple[Any, Any, Any] = ("", "", "")  # the provider, model and API that wrote it
    blocks: list[Block] = []
    images: list[Attachment] = []
    is_failed: bool = False  # It is a tool's error, or a reply that did not reach its end.
    reported_tokens: int = 0  # The provider's count, up to and including this message.

    @property
    def is_mirror(self) -> bool:
        return bool(self.origin[1] == _MIRROR)


class ModelContext(Struct):
    summary: str = ""
    items: list[ContextItem] = []  # oldest first

    def tokens(self, fixed: int) -> int:
        """The provider's latest count, plus an estimate for the items that came after it.

        `fixed` is an estimate for the system prompt and the tools.
        """
        since = 0
        for item in reversed(self.items):
            if item.reported_tokens:
                return item.reported_tokens + since
            since += item.tokens
        return fixed + estimate_tokens(self.summary) + since

    def turn_start(self) -> int:
        """The index of the user's last message."""
        users = (n for n in reversed(range(len(self.items))) if self.items[n].role == "user")
        return next(users, 0)


def item_of(message: dict[str, Any], event_id: str | None = None) -> ContextItem:
    message = from_openai(message)
    role, content = message.get("role"), message.get("content")
    blocks: list[Block] = []
    calls: list[Block] = []
    if isinstance(content, str):
        text = content
    else:
        parts = content if isinstance(content, list) else [content]
        blocks = [part for part in parts if isinstance(part, dict)]
        calls = [block for block in blocks if block.get("type") in _CALL_TYPES]
        text = "\n".join(texts_of([part for part in parts if part not in calls]))
    item = ContextItem(event_id, "user", text, _MESSAGE_TOKENS)
    if role == "assistant":
        _read_answer(item, message, blocks, calls)
    elif role == "toolResult":
        call_id = message.get("toolCallId") or message.get("toolUseId")
        item.role, item.call_id, item.tool = (
            role,
            str(call_id),
            str(message.get("toolName") or "tool"),
        )
        item.is_failed = message.get("isError") is True
    elif role == "user":
        named = (each.described() for each in media_of(message))
        item.text = _as_said("\n".join(filter(None, [_quotation(message), text, *named])), message)
        item.images = [each for each in attachments_of(message) if each.is_image]
        item.tokens += _IMAGE_TOKENS * len(item.images)
    elif text.strip():
        item.text = f"System: {text}"
    item.tokens += estimate_tokens(item.text)
    return item


def _read_answer(
    item: ContextItem, message: dict[str, Any], blocks: list[Block], calls: list[Block]
) -> None:
    usage, at = message.get("usage"), message.get("timestamp")
    total = usage.get("totalTokens") if isinstance(usage, dict) else 0
    item.text = without_reasoning(item.text)  # Node has stored inline reasoning as text.
    item.role, item.calls, item.at = "assistant", calls, at if isinstance(at, int) else 0
    item.reported_tokens = total if isinstance(total, int) else 0
    item.origin = message.get("provider"), message.get("model"), message.get("api")
    item.blocks, item.is_failed = blocks, message.get("stopReason") in ("error", "aborted")
    if calls:
        item.tokens += len(msgspec.json.encode(calls)) // 4


def _as_said(text: str, message: dict[str, Any]) -> str:
    """A person's text, under their name. No line of it can pass for a notice or another's."""
    if ":" in text:
        text = _LOOKS_LIKE_NOTICE.sub(r"\1 (quoted):", text)
    if speaker := _speaker(message):
        return f"[{speaker}] " + "\n  ".join(text.splitlines())
    provenance = message.get("provenance")
    if isinstance(provenance, dict) and provenance.get("kind") == "inter_session":
        return f"[From the session {provenance.get('sourceSessionKey')}, not from a person]\n{text}"
    return text


def _quotation(message: dict[str, Any]) -> str:
    extra = message.get("__openclaw")
    quoted = extra.get("replyToPreview") if isinstance(extra, dict) else None
    if not (isinstance(quoted, dict) and quoted.get("text")):
        return ""
    said = " ".join(f"{quoted.get('senderLabel') or 'a message'}: {quoted['text']}".split())
    return f"> In reply to {said}"


def _speaker(message: dict[str, Any]) -> str:
    extra = message.get("__openclaw")
    fields = extra | message if isinstance(extra, dict) else message
    sender, name = fields.get("senderId"), fields.get("senderName") or fields.get("senderLabel")
    if not (sender or name):
        return ""
    name = " ".join(re.sub(r"[][()]", " ", str(name or "")).split())[:_NAME_CHARS_MAX]
    return f"{name} ({sender})" if name and sender else name or str(sender or "")


def read_context(events: Stream, tokens_max: int) -> ModelContext:
    """Reads back no further than the last compaction kept, nor past `tokens_max`."""
    context, tokens, is_retried = ModelContext(), 0, False
    for event, is_before_summary in _live_events(events, context):
        if event.custom_type == RETRIED or (is_retried and is_failure(event)):
            is_retried = True  # The model gets only the latest attempt at an answer.
        elif item := _item(event):
            is_retried = False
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
    if event.exclude_from_context:
        return None
    if event.type == "message" or event.is_message:
        message = event.parsed_message()
        return None if message.get("excludeFromContext") else item_of(message, event.id)
    if event.type in ("custom_message", "branch_summary"):
        return item_of({"role": "system", "content": event.summary or event.content}, event.id)
    if event.custom_type == UNANSWERED:
        return item_of({"role": "assistant", "content": NO_ANSWER, "stopReason": "error"}, event.id)
    return None
