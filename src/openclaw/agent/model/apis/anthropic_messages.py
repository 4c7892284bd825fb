"""Anthropic's Messages API."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from openclaw.agent.model import quirks
from openclaw.agent.model.completion import Finish, StreamReader, TextSink, new_call, new_thought
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.model.errors import error_in_stream
from openclaw.agent.model.prompt import AssistantMessage, Block, Prompt, UserMessage
from openclaw.engine.run_requests import ModelOptions

# The API has no default for the length of a reply, and servers that copy it allow less.
_CLAUDE_TOKENS, _OTHER_TOKENS = 32_000, 8192
_BUDGET_TOKENS_MIN = 1024
_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 24_576,
    "max": 32_768,
}
_ADAPTIVE_SINCE = (4, 6)
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "refusal": "filter",
    "model_context_window_exceeded": "overflow",
}


def body(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    options, version = prompt.options, _version(endpoint.model_id)
    max_tokens = options.max_tokens or (_CLAUDE_TOKENS if version >= (3, 7) else _OTHER_TOKENS)
    fields: dict[str, Any] = {"model": endpoint.model_id, "stream": True, "max_tokens": max_tokens}
    is_adaptive = version >= _ADAPTIVE_SINCE and quirks.NO_ADAPTIVE_THINKING not in endpoint.quirks
    if prompt.tool_choice != "required":  # A model that thinks cannot be made to call a tool.
        fields |= (_adaptive if is_adaptive else _budgeted)(endpoint, prompt, max_tokens)
    if version <= _ADAPTIVE_SINCE and fields.get("thinking", {}).get("type") in (None, "disabled"):
        # It takes one of the two, and no temperature over 1. Newer models take neither.
        names = [name for name in ("temperature", "top_p") if name in options.sampling]
        fields |= {name: min(options.sampling[name], 1) for name in names[:1]}
    if (stops := [each for each in options.stop if each.strip()]) and "stop" not in endpoint.quirks:
        fields["stop_sequences"] = stops
    if schema := (options.response_format or {}).get("json_schema", {}).get("schema"):
        fields.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    if prompt.tools:
        fields |= _tools(prompt)
    system = [
        {"type": "text", "text": text} for text in (prompt.system, prompt.system_tail) if text
    ]
    messages = list(_messages(prompt))
    if prompt.cache_key and endpoint.params.cache_retention != "none":
        _mark_for_cache(system, messages, is_long=endpoint.params.cache_retention == "long")
    return fields | {"system": system, "messages": messages}


def _version(model_id: str) -> tuple[int, int]:
    found = re.search(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?", model_id)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _adaptive(endpoint: Endpoint, prompt: Prompt, _max_tokens: int) -> dict[str, Any]:
    effort = quirks.effort_for(prompt.thinking, endpoint.quirks | {"minimal"})
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    if not effort:
        return {"thinking": {"type": "adaptive"}} if prompt.thinking == "adaptive" else {}
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}


def _budgeted(endpoint: Endpoint, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
    level = "medium" if prompt.thinking == "adaptive" else prompt.thinking
    effort = "" if level == "off" else quirks.effort_for(level, endpoint.quirks)
    budget = min(_BUDGETS.get(effort, 0), max_tokens - _BUDGET_TOKENS_MIN)
    # With a budget, a turn that has begun must have begun with a signed thought.
    begun = prompt.messages[prompt.turn_start() + 1 :][:1]
    is_signed = all(isinstance(each, AssistantMessage) and _signed(each) for each in begun)
    if budget < _BUDGET_TOKENS_MIN or not is_signed:
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _tools(prompt: Prompt) -> dict[str, Any]:
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        | ({"strict": True} if tool.strict else {})
        for tool in prompt.tools
    ]
    choice: Block = {"type": "any" if prompt.tool_choice == "required" else prompt.tool_choice}
    if prompt.options.parallel_tool_calls is False and prompt.tool_choice != "none":
        choice["disable_parallel_tool_use"] = True
    return {"tools": tools} | ({} if choice == {"type": "auto"} else {"tool_choice": choice})


def _messages(prompt: Prompt) -> Iterator[Block]:
    turn_start = prompt.turn_start()
    for index, message in enumerate(prompt.messages):
        if isinstance(message, UserMessage):
            sources = (
                {"type": "base64", "media_type": image.mime_type, "data": image.data}
                for image in message.images
            )
            images = [{"type": "image", "source": source} for source in sources]
            yield {"role": "user", "content": [*images, {"type": "text", "text": message.text}]}
            continue
        # A signature covers the prompt before it, which is sure to be the same only in this turn.
        content = _signed(message) if index > turn_start else []
        content += [{"type": "text", "text": message.text}] if message.text else []
        content += (
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            for call in message.calls
        )
        yield {"role": "assistant", "content": content}
        results = [
            {
                "type": "tool_result",
                "tool_use_id": c.id,
                "content": c.result,
                "is_error": c.is_error,
            }
            for c in message.calls
        ]
        if results:
            yield {"role": "user", "content": results}


def _signed(message: AssistantMessage) -> list[Block]:
    return [
        {"type": "redacted_thinking", "data": signature}
        if block.get("redacted")
        else {"type": "thinking", "thinking": block.get("thinking") or "", "signature": signature}
        for block in message.thoughts()
        if isinstance(signature := block.get("thinkingSignature"), str) and signature.strip()
    ]


def _mark_for_cache(system: list[Block], messages: list[Block], *, is_long: bool) -> None:
    """The last message may have notices that the next turn lacks, so mark the one before too."""
    mark = {"type": "ephemeral"} | ({"ttl": "1h"} if is_long else {})
    for block in (*system[:1], *(message["content"][-1] for message in messages[-2:])):
        block["cache_control"] = mark


class _ContentBlock(Struct):
    """A block, or a piece of one."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Counts(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _StreamEvent(Struct):
    """A server that does not stream sends the message itself."""

    type: str = ""
    index: int = 0
    message: "_StreamEvent | None" = None
    content: list[_ContentBlock] | None = None
    content_block: _ContentBlock | None = None
    delta: _ContentBlock | None = None
    stop_reason: str | None = None
    usage: _Counts | None = None
    error: Any = None


_EVENT = msgspec.json.Decoder(_StreamEvent)


class MessageReader(StreamReader):
    def __init__(self, sink: TextSink | None, options: ModelOptions) -> None:
        super().__init__(sink, options)
        self._open: dict[int, Block] = {}

    def read_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            return
        event = self.decode(_EVENT, data)
        if event.error:
            raise error_in_stream(event.error)
        message = event.message or event
        if message.usage:  # A later count replaces an earlier one.
            pairs = zip(msgspec.structs.astuple(message.usage), self.tokens, strict=True)
            a, b, c, d = (new or old for new, old in pairs)
            self.tokens = a, b, c, d
        for index, block in enumerate(message.content or ()):
            self._start(index, block)
        if event.content_block:
            self._start(event.index, event.content_block)
        elif event.type == "content_block_delta" and event.delta:
            self._continue(event.index, event.delta)
        if reason := message.stop_reason or (event.delta and event.delta.stop_reason):
            if reason == "schema_enforcement_failed":
                raise error_in_stream({"type": "invalid_request_error", "message": reason})
            self.ending = _FINISHES.get(reason, "stop")

    def _start(self, index: int, block: _ContentBlock) -> None:
        if block.type == "tool_use":
            call = self._open[index] = self.add_block(new_call(block.id, block.name))
            if block.input:
                self.extend(call, "arguments", msgspec.json.encode(block.input).decode())
        elif block.type == "redacted_thinking":
            self.add_block(new_thought(block.data or "") | {"redacted": True})
        elif block.type == "thinking":
            self._open[index] = self.add_block(new_thought())
        self._continue(index, block)

    def _continue(self, index: int, piece: _ContentBlock) -> None:
        self.add_text(piece.text)
        if block := self._open.get(index):
            self.extend(block, "thinking", piece.thinking)
            self.extend(block, "thinkingSignature", piece.signature)
            self.extend(block, "arguments", piece.partial_json)
