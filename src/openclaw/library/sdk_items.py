"""The OpenAI Agents SDK's items as transcript messages, and back.

A message holds its item's content in the form that search, `sessions show` and a gateway's turn
read. If that form loses anything, the message also carries the item itself.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from openclaw.errors import InvalidInputError
from openclaw.library.checking import encode_messages, is_plain
from openclaw.library.types import Message
from openclaw.sessions import jsontext
from openclaw.sessions.passages import texts_of

Item = dict[str, Any]

# This field holds the item, its JSON text, or true if only the type of its one part was renamed.
_ITEM = "agentsItem"
_ROLES = ("user", "assistant", "system", "developer")
_TEXT_TYPE_OF = dict.fromkeys(_ROLES, "input_text") | {"assistant": "output_text"}
_TEXT_TYPES = ("input_text", "output_text", "summary_text", "text", "refusal")


def encode_items(items: Sequence[Any]) -> list[Raw]:
    try:
        return encode_messages([_message_of(item) for item in items])
    except InvalidInputError:
        return [_encode_leniently(item) for item in items]


def _message_of(item: Any) -> Message:
    if not isinstance(item, dict):
        raise InvalidInputError(f"an item is a dict, not a {type(item).__name__}")
    role, content = item.get("role"), item.get("content")
    if role in _ROLES and type(content) is str and len(item) == 2:
        return item
    if role in _ROLES and type(content) is list and len(content) == 1 and _ITEM not in item:
        part = content[0]
        if type(part) is dict and part.get("type") == _TEXT_TYPE_OF[role]:
            return {**item, "content": [{**part, "type": "text"}], _ITEM: True}
    return _readable(item) | {_ITEM: item}


def _encode_leniently(item: Any) -> Raw:
    """Only Python's JSON can write NaN or a lone surrogate, so such an item is stored as text."""
    message = _message_of(item)
    with suppress(InvalidInputError):
        return encode_messages([message])[0]
    try:
        text = json.dumps(item)
        mended = json.loads(jsontext.mend(text.encode()))
    except (TypeError, *jsontext.UNREADABLE) as error:
        raise InvalidInputError(f"an item must be JSON data: {error}") from None
    return encode_messages([_readable(mended) | {_ITEM: text}])[0]


def item_of(message: Message) -> Item | None:
    """This may modify `message`. A message that the SDK did not write gives only role and text."""
    item = message.pop(_ITEM, None)
    if item is True:
        message["content"][0]["type"] = _TEXT_TYPE_OF[message["role"]]
        return message
    if item is not None:
        return item if type(item) is dict else dict(json.loads(item))
    role, content = message.get("role"), message.get("content")
    if role not in _ROLES:
        return None
    if type(content) is str:
        return message if len(message) == 2 else {"role": role, "content": content}
    blocks = content if isinstance(content, list) else []
    text = "\n".join(texts_of([each for each in blocks if _kind(each) == "text"]))
    return {"role": role, "content": text} if text else None


def _readable(item: Item) -> Message:
    kind, role = item.get("type"), item.get("role")
    if role in _ROLES:
        return {"role": role, "content": _content(item.get("content"))}
    if kind == "function_call_output":
        call_id, output = str(item.get("call_id")), _content(item.get("output"))
        return {"role": "toolResult", "toolCallId": call_id, "content": output}
    block: dict[str, Any] = {"type": str(kind)}
    if kind == "reasoning":
        block = {"type": "thinking", "thinking": "\n".join(texts_of(_content(item.get("summary"))))}
    elif kind == "function_call":
        names = {"id": str(item.get("call_id")), "name": str(item.get("name"))}
        block = {"type": "toolCall", **names, "arguments": _arguments(item.get("arguments"))}
    return {"role": "assistant", "content": [block]}


def _content(parts: Any) -> list[dict[str, str]]:
    if isinstance(parts, str):
        return [{"type": "text", "text": parts}]
    return [_block(part) for part in parts] if isinstance(parts, (list, tuple)) else []


def _block(part: Any) -> dict[str, str]:
    kind = _kind(part)
    if kind in _TEXT_TYPES:
        return {"type": "text", "text": str(part.get("text") or part.get("refusal") or "")}
    return {"type": str(kind)}


def _kind(part: Any) -> Any:
    return part.get("type") if isinstance(part, dict) else None


def _arguments(text: Any) -> Any:
    """Parse a call's arguments, or keep them as text, since a model may write invalid JSON."""
    try:
        arguments = msgspec.json.decode(text)
    except (TypeError, *jsontext.UNREADABLE):
        return str(text)
    return arguments if is_plain(arguments) else text
