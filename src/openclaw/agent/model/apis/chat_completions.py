"""OpenAI's Chat Completions API, with what the servers that copy it do differently."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from openclaw.agent.model import quirks
from openclaw.agent.model.completion import (
    Finish,
    PromptDetails,
    StreamReader,
    TextSink,
    new_call,
    new_thought,
    tokens_within,
)
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.model.errors import error_in_stream
from openclaw.agent.model.prompt import AssistantMessage, Block, Prompt, ToolCall, UserMessage
from openclaw.engine.run_requests import ModelOptions

# As in Node, the signature of a thought names the field in which it came, and goes back.
_CONTENT, _DETAILS = "reasoning_content", "reasoning_details"
# Gemini refuses a call of this turn that has no signature, except with this one in its place.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "overflow",
    "model_context_window_exceeded": "overflow",
    **dict.fromkeys(("content_filter", "sensitive", "safety", "recitation"), "filter"),
}
_FAILURES = ("error", "network_error", "insufficient_system_resource", "malformed_function_call")


def body(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    options, known = prompt.options, endpoint.quirks
    fields: dict[str, Any] = {"model": endpoint.model_id, "stream": True, **options.sampling}
    if quirks.NO_STREAM_OPTIONS not in known:
        fields["stream_options"] = {"include_usage": True}
    if options.max_tokens:
        is_new = quirks.MAX_COMPLETION_TOKENS in known
        fields["max_completion_tokens" if is_new else "max_tokens"] = options.max_tokens
    if options.stop and "stop" not in known:
        fields["stop"] = options.stop
    if options.response_format:
        fields["response_format"] = options.response_format
    if prompt.tools:
        fields["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        if prompt.tool_choice != "auto":
            fields["tool_choice"] = prompt.tool_choice
        if options.parallel_tool_calls is not None:
            fields["parallel_tool_calls"] = options.parallel_tool_calls
    if endpoint.vendor == "openrouter" and endpoint.model_id.startswith("anthropic/"):
        fields["cache_control"] = {"type": "ephemeral"}
    return fields | _reasoning(endpoint, prompt) | {"messages": list(_messages(endpoint, prompt))}


def _reasoning(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    if prompt.tools and quirks.NO_REASONING_BESIDE_TOOLS in endpoint.quirks:
        return {"reasoning_effort": "none"}
    if not (effort := quirks.effort_for(prompt.thinking, endpoint.quirks)):
        return {}
    form, is_on = endpoint.compat.thinking_format or endpoint.vendor, effort != "none"
    if form == "openrouter":
        return {"reasoning": {"effort": effort}}
    if form in ("deepseek", "zai", "moonshot"):
        level = {"reasoning_effort": effort} if is_on and form == "deepseek" else {}
        return {"thinking": {"type": "enabled" if is_on else "disabled"}, **level}
    if form == "qwen":
        return {"enable_thinking": is_on}
    if form == "qwen-chat-template":
        return {"chat_template_kwargs": {"enable_thinking": is_on}}
    return {"reasoning_effort": effort}


def _messages(endpoint: Endpoint, prompt: Prompt) -> Iterator[dict[str, Any]]:
    yield {"role": "system", "content": prompt.whole_system}
    for message in prompt.messages:
        if isinstance(message, UserMessage):
            yield {"role": "user", "content": _user_content(message)}
            continue
        written: dict[str, Any] = {"role": "assistant", "content": message.text or None}
        if message.calls:
            written["tool_calls"] = [_call(endpoint, call) for call in message.calls]
        needs_thoughts = quirks.NEEDS_THOUGHTS in endpoint.quirks
        if (message.calls or needs_thoughts) and quirks.NO_THOUGHTS not in endpoint.quirks:
            written |= ({_CONTENT: " "} if needs_thoughts else {}) | _thoughts(message)
        yield written
        for call in message.calls:
            yield {"role": "tool", "tool_call_id": call.id, "content": call.result}


def _user_content(message: UserMessage) -> str | list[Block]:
    if not message.images:
        return message.text
    images = [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
    return [{"type": "text", "text": message.text}, *images]


def _call(endpoint: Endpoint, call: ToolCall) -> Block:
    function = {"name": call.name, "arguments": msgspec.json.encode(call.arguments).decode()}
    extra = call.stored.get("extraContent") or (endpoint.vendor == "google" and _UNSIGNED)
    written = {"id": call.id, "type": "function", "function": function}
    return written | {"extra_content": extra} if extra else written


def _thoughts(message: AssistantMessage) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for block in message.thoughts():
        if block.get("thinkingSignature") == _CONTENT and block.get("thinking"):
            fields[_CONTENT] = fields.get(_CONTENT, "") + str(block["thinking"])
        elif block.get("thinkingSignature") == _DETAILS and isinstance(block.get("details"), list):
            fields[_DETAILS] = block["details"]
    return fields


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Call(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Part(Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Delta(Struct):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # A server that does not stream sends this instead.
    finish_reason: str | None = None
    error: Any = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: PromptDetails | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


_CHUNK = msgspec.json.Decoder(_Chunk)


class ChunkReader(StreamReader):
    def __init__(self, sink: TextSink | None, options: ModelOptions) -> None:
        super().__init__(sink, options)
        self._calls: dict[int | None, Block] = {}
        self._thoughts: dict[str, Block] = {}

    def read_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            self.ending = self.ending or "stop"
            return
        chunk = self.decode(_CHUNK, data)
        if chunk.error:
            raise error_in_stream(chunk.error)
        if usage := chunk.usage:
            details = usage.prompt_tokens_details
            self.tokens = tokens_within(usage.prompt_tokens, usage.completion_tokens, details)
        for choice in (chunk.choices or [])[:1]:
            if delta := choice.delta or choice.message:
                self._read_delta(delta)
            reason = (choice.finish_reason or "").lower()
            if choice.error or reason in _FAILURES:
                raise error_in_stream(choice.error or f"it finished with {reason}")
            if reason and self.ending in (None, "stop"):
                self.ending = _FINISHES.get(reason.partition(":")[0], "stop")

    def _read_delta(self, delta: _Delta) -> None:
        if delta.reasoning_content:
            self._think(_CONTENT, delta.reasoning_content)
        elif delta.reasoning and isinstance(delta.reasoning, str):
            self._think("reasoning", delta.reasoning)
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        if isinstance(delta.content, list):
            for part in delta.content:
                self._read_part(part if isinstance(part, _Part) else _Part(text=part))
        else:
            self.add_text(delta.content or delta.refusal)
        for piece in delta.tool_calls or ():
            self._add_to_call(piece, piece.function or _Function())

    def _read_part(self, part: _Part) -> None:
        if part.type not in ("thinking", "reasoning"):
            self.add_text(part.text or part.refusal)
        elif isinstance(part.thinking, list):
            self._think("reasoning", "".join(each.text or "" for each in part.thinking))
        else:
            self._think("reasoning", part.thinking or part.text)

    def _thought(self, field: str) -> Block:
        if field not in self._thoughts:
            self._thoughts[field] = self.add_block(new_thought(field))
        return self._thoughts[field]

    def _think(self, field: str, text: str | None) -> None:
        self.extend(self._thought(field), "thinking", text)

    def _add_detail(self, detail: Block) -> None:
        """OpenRouter streams a detail in pieces, and wants it back whole."""
        details = self._thought(_DETAILS).setdefault("details", [])
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            str(detail.get("type"))
        )
        last = details[-1] if details else {}
        is_same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        text = detail.pop(field, None) if field else None
        if not (field and is_same):
            details.append(last := {field: ""} if field else {})
        if added := {name: value for name, value in detail.items() if last.get(name) in (None, "")}:
            self.count(added)
            last.update(added)
        if field and isinstance(text, str):
            self.extend(last, field, text)
        self.count(" ")  # Without this, a stream of empty details would have no limit.

    def _add_to_call(self, piece: _Call, function: _Function) -> None:
        call = self._calls.get(piece.index)
        # Some servers give every call the same index, or none.
        if call is None or (piece.id and call["id"] not in ("", piece.id)):
            call = self._calls[piece.index] = self.add_block(new_call(piece.id, ""))
        elif piece.id and not call["id"]:
            self.count(piece.id)
            call["id"] = piece.id
        if function.name and function.name != call["name"]:  # Some repeat it in every piece.
            self.count(function.name)
            call["name"] += function.name
        arguments = function.arguments
        is_parsed = isinstance(arguments, dict)
        text = msgspec.json.encode(arguments).decode() if is_parsed else str(arguments or "")
        self.extend(call, "arguments", text)
        if piece.extra_content:
            self.count(piece.extra_content)
            call["extraContent"] = piece.extra_content
