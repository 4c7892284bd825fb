"""Reads a provider's answer as it arrives."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from openclaw import limits
from openclaw.agent.model.errors import ModelError, error_in_stream
from openclaw.sessions import jsontext
from openclaw.sessions.token_usage import Tokens


class _Function(Struct):
    name: str | None = None
    arguments: str | None = None


class _Call(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # A server that does not stream sends this instead.
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None

    def tokens(self) -> Tokens:
        """The API counts cached tokens within the prompt, and a transcript counts them apart."""
        prompt, details = self.prompt_tokens or 0, self.prompt_tokens_details
        cached = min(prompt, (details and details.cached_tokens) or 0)
        return prompt - cached, self.completion_tokens or 0, cached, 0


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class Completion(Struct):
    text: str
    calls: list[dict[str, Any]]
    tokens: Tokens
    stop_reason: str
    reasoning: str


_CHUNK = msgspec.json.Decoder(_Chunk)


class StreamReader:
    """Server-sent events are split here, since aiohttp refuses a line over 512 KiB."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._pending = bytearray()
        self._texts: list[str] = []
        self._calls: list[dict[str, Any]] = []
        self._by_index: dict[int | None, dict[str, Any]] = {}
        self._reasoning: list[str] = []
        self._tokens: Tokens = (0, 0, 0, 0)
        self._reason: str | None = None
        self._is_stream: bool | None = None
        self._size = 0

    @property
    def has_text(self) -> bool:
        return bool(self._texts)

    def feed(self, piece: bytes) -> None:
        self._pending += piece
        if self._is_stream is None and self._pending.strip():
            self._is_stream = not self._pending.lstrip().startswith(b"{")
        if self._is_stream and b"\n" in piece:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self._line(bytes(line))
        if self._size + len(self._pending) > limits.REPLY_BYTES_MAX:
            raise ModelError(f"the model's answer is over {limits.REPLY_BYTES_MAX >> 20} MiB")

    def _line(self, line: bytes) -> None:
        if line.startswith(b"data:") and (data := line[5:].strip()):
            if data == b"[DONE]":
                self._reason = self._reason or "stop"
            else:
                self._chunk(data)

    def _chunk(self, data: bytes) -> None:
        try:
            chunk = jsontext.decode(_CHUNK, data)
        except jsontext.UNREADABLE:
            raise ModelError("the provider sent something that is no chat completion") from None
        if chunk.error:
            raise error_in_stream(chunk.error)
        if chunk.usage:
            self._tokens = chunk.usage.tokens()
        for choice in (chunk.choices or [])[:1]:
            self._reason = choice.finish_reason or self._reason
            if delta := choice.delta or choice.message:
                self._delta(delta)

    def _delta(self, delta: _Delta) -> None:
        if text := delta.content or delta.refusal:
            self._size += len(text)
            self._texts.append(text)
            self._on_text(text)
        if delta.reasoning_content:
            self._size += len(delta.reasoning_content)
            self._reasoning.append(delta.reasoning_content)
        for part in delta.tool_calls or ():
            self._add_to_call(part, part.function or _Function())

    def _add_to_call(self, part: _Call, function: _Function) -> None:
        call = self._by_index.get(part.index)
        # Some servers give every call the same index, or none.
        if call is None or (part.id and call["id"] not in ("", part.id)):
            call = {"type": "toolCall", "id": "", "name": "", "arguments": ""}
            self._by_index[part.index] = call
            self._calls.append(call)
        call["id"] = part.id or call["id"]
        call["name"] += function.name or ""
        call["arguments"] += function.arguments or ""
        if part.extra_content:
            call["extraContent"] = part.extra_content
        self._size += 16 + len(function.arguments or "") + len(function.name or "")

    def finish(self) -> Completion:
        (self._chunk if self._is_stream is False else self._line)(bytes(self._pending))
        if self._reason is None:
            raise ModelError("the provider's answer broke off")
        if self._reason == "content_filter" and not self._texts:
            raise ModelError("the provider's content filter withheld the answer")
        for number, call in enumerate(self._calls):
            call |= {"id": call["id"] or f"call{number}", **_arguments(call["arguments"])}
        reason = "toolUse" if self._calls else "length" if self._reason == "length" else "stop"
        text, reasoning = "".join(self._texts), "".join(self._reasoning)
        return Completion(text, self._calls, self._tokens, reason, reasoning)


def _arguments(text: str) -> dict[str, Any]:
    try:
        return {"arguments": msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])}
    except jsontext.UNREADABLE:
        return {"arguments": {}, "partialArgs": text}
