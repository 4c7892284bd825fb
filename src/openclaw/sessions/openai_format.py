"""Reads a message in the form of OpenAI's chat API as one in the form that transcripts have."""

import re
from typing import Any

import msgspec

from openclaw.sessions import jsontext

Message = dict[str, Any]
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?(?:;[^;,]*)*?;base64,", re.IGNORECASE)


def from_openai(message: Message) -> Message:
    """A message that has nothing of that form is returned as it is."""
    role, content = message.get("role"), message.get("content")
    if role in ("tool", "function"):
        call_id = message.get("tool_call_id") or message.get("toolCallId") or message.get("name")
        about = {"toolCallId": call_id, "toolName": message.get("name") or message.get("toolName")}
        return {"role": "toolResult", **about, "content": _blocks(content)}
    calls = message.get("tool_calls")
    if legacy := message.get("function_call"):
        calls = [{"function": legacy}]
    if isinstance(calls, list) and calls:
        blocks = _blocks(content) + [_call(each) for each in calls if isinstance(each, dict)]
    elif isinstance(content, list) and any(_is_foreign(part) for part in content):
        blocks = _blocks(content)
    elif content is None and role == "assistant":
        blocks = _blocks(message.get("refusal"))
    else:
        return message
    rest = {name: value for name, value in message.items() if name not in _READ}
    return rest | {"content": blocks}


_READ = ("tool_calls", "function_call", "refusal")


def _is_foreign(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("image_url", "refusal", "file")


def _blocks(content: Any) -> list[Any]:
    if isinstance(content, list):
        return [_block(part) if _is_foreign(part) else part for part in content]
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else []


def _block(part: Message) -> Message:
    kind = part["type"]
    inner = part.get(kind)
    fields = inner if isinstance(inner, dict) else {"url": inner}
    source = str(fields.get("url") or fields.get("file_data") or fields.get("file_id") or "")
    if kind == "refusal":
        return {"type": "text", "text": source}
    if not (found := _DATA_URL.match(source)):
        return {"type": "text", "text": f"[A file that is not included: {source[:200]}]"}
    name = {"fileName": str(fields["filename"])} if fields.get("filename") else {}
    block = {"type": "image" if kind == "image_url" else "file", "mimeType": found[1] or ""}
    return block | name | {"data": source[found.end() :]}


def is_inline(part: Message) -> bool:
    """Whether an image or file part holds its data, and does not just point to it."""
    return "data" in _block(part)


def _call(call: Message) -> Message:
    function = call["function"] if isinstance(call.get("function"), dict) else {}
    name = function.get("name")
    block = {"type": "toolCall", "id": call.get("id") or name, "name": name}
    return block | parsed_arguments(function.get("arguments"))


def parsed_arguments(written: Any) -> Message:
    """The `arguments` of a tool call, and as `partialArgs` whatever is no JSON object."""
    if isinstance(written, dict):
        return {"arguments": written}
    try:
        text = str(written or "").strip() or "{}"
        jsontext.refuse_if_deep(text.encode())
        return {"arguments": msgspec.json.decode(text, type=dict[str, Any] | None) or {}}
    except jsontext.UNREADABLE:
        return {"arguments": {}, "partialArgs": written}
