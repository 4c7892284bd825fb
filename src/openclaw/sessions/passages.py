"""Events as a person reads them."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from openclaw.clock import read_time, to_iso
from openclaw.sessions.attachments import media_of
from openclaw.sessions.events import UNANSWERED, Event, turn_data, why_unfinished
from openclaw.sessions.openai_format import from_openai

TEXT_TYPES = ("text", "input_text", "output_text")
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")


class Passage(Struct):
    speaker: str
    text: str
    at: str  # ISO, in UTC; empty if unknown


def passage_or_failure(event: Event) -> Passage | None:
    """This is for operators only, since the reason may quote a provider."""
    if event.custom_type != UNANSWERED:
        return passage_of(event)
    reason = turn_data(event).get("error") or "it was stopped"
    return Passage("notice", f"[This turn has no answer: {reason}]", _time_of(event))


def _time_of(event: Event) -> str:
    time = read_time(event.timestamp)
    return "" if time is None else to_iso(time)


def passage_of(event: Event) -> Passage | None:
    """None for bookkeeping, such as a change of model."""
    at = _time_of(event)
    if event.is_message:
        message = from_openai(event.parsed_message())
        role = str(message.get("role") or "message")
        if role == "toolResult":
            role = f"tool {message.get('toolName') or ''}".strip()
        text = text_with_media(message)
        if reason := why_unfinished(message):
            text = f"{text}\n[This reply {reason}.]".lstrip("\n")
        return Passage(role, text, at)
    if event.type in ("compaction", "branch_summary"):
        return Passage("summary", event.summary or "", at)
    if event.type == "custom_message":
        return Passage("notice", "\n".join(texts_of(event.content)), at)
    if event.type == "reset":
        return Passage("reset", event.reason or "", at)
    return None


def text_with_media(message: dict[str, Any]) -> str:
    texts = [*texts_of(message.get("content")), *(each.described() for each in media_of(message))]
    return "\n".join(filter(None, texts))


def texts_of(content: Any) -> Iterator[str]:
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, str):
            yield block
        elif not isinstance(block, dict) or block.get("type") in _REASONING_TYPES:
            continue
        elif block.get("type") in TEXT_TYPES:
            yield str(block.get("text") or "")
        elif block.get("type") == "toolCall":
            arguments = msgspec.json.encode(block.get("arguments", {})).decode()
            yield f"[calls {block.get('name')} {arguments}]"
        else:
            yield f"[{block.get('type')} {block.get('mimeType', '')}".rstrip() + "]"
