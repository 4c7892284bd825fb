"""Reads a provider's answer as it arrives. Each API's module says what its events mean."""

import os
from abc import ABC, abstractmethod
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import Struct

from openclaw import limits
from openclaw.agent.model.errors import ContextOverflowError, ModelError, TransientError
from openclaw.agent.model.inline_tags import InlineTags
from openclaw.agent.model.prompt import Block
from openclaw.engine.run_requests import ModelOptions
from openclaw.sessions import jsontext
from openclaw.sessions.openai_format import parsed_arguments
from openclaw.sessions.token_usage import Tokens

T = TypeVar("T")
Finish = Literal["stop", "length", "filter", "overflow"]
_BLOCK_BYTES = 64  # What a block counts toward the limit even if it is empty.


class TextSink(Protocol):
    """Whoever is shown a reply while it is written."""

    def add_text(self, text: str) -> None: ...
    def retract_text(self) -> bool:
        """Take back the text of this answer, and return False if it is too late for that."""


class Completion(Struct):
    content: list[Block]  # as a transcript has it
    tokens: Tokens
    finish: Finish

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")

    @property
    def calls(self) -> list[Block]:
        return [block for block in self.content if block["type"] == "toolCall"]


class StreamReader(ABC):
    """Server-sent events are split here, since aiohttp refuses a line over 512 KiB."""

    def __init__(self, sink: TextSink | None, options: ModelOptions) -> None:
        self.tokens: Tokens = (0, 0, 0, 0)
        self.ending: Finish | None = None
        self.text_fields: Block = {}  # More fields for the block of text.
        self._sink, self._stops = sink, options.stop
        self._pending = bytearray()
        self._is_stream: bool | None = None
        self._tags = InlineTags(is_json=bool(options.response_format))
        self._blocks: list[Block] = []
        self._parts: dict[tuple[int, str], tuple[Block, list[str]]] = {}
        self._text_at: int | None = None  # where the text stands among the blocks
        self._size = self._shown = self._retractions = 0

    @abstractmethod
    def read_event(self, data: bytes) -> None:
        """Read the data of one event, or the whole body if the server does not stream."""

    @property
    def has_text(self) -> bool:
        return bool(self._tags.visible)

    def decode(self, decoder: msgspec.json.Decoder[T], data: bytes) -> T:
        try:
            jsontext.refuse_if_deep(data)
            return jsontext.decode(decoder, data)
        except jsontext.UNREADABLE:
            raise ModelError("the provider sent something that is no answer of its API") from None

    def count(self, value: Any) -> None:
        """Count something that is kept toward the limit."""
        is_plain = isinstance(value, str) and value.isascii()
        self._size += len(value if is_plain else msgspec.json.encode(value))
        self._check_size(self._size)

    def _check_size(self, size: int) -> None:
        if size > limits.REPLY_BYTES_MAX:
            raise ModelError(f"the model's answer is over {limits.REPLY_BYTES_MAX >> 20} MiB")

    def add_block(self, block: Block) -> Block:
        self._size += _BLOCK_BYTES
        self.count(block)
        self._blocks.append(block)
        return block

    def extend(self, block: Block, field: str, text: str | None) -> None:
        """Append to a field of a block. The pieces are joined at the end."""
        if text:
            self.count(text)
            self._parts.setdefault((id(block), field), (block, []))[1].append(text)

    def add_text(self, text: str | None) -> None:
        if text:
            self.count(text)
            self._text_at = len(self._blocks) if self._text_at is None else self._text_at
            self._tags.feed(text)
            if not self._stops:  # Otherwise the text may yet be cut, so it is shown at the end.
                self._show()

    def hide_text(self) -> None:
        """Count the text so far as reasoning."""
        self._tags.finish(is_whole=False)
        self._tags.hide_all()

    def _show(self) -> None:
        visible, sink = self._tags.visible, self._sink
        if sink and self._retractions != self._tags.retractions:
            self._retractions, self._shown = self._tags.retractions, 0
            sink.retract_text()
        if sink and self._shown < len(visible):
            sink.add_text("".join(visible[self._shown :]))
            self._shown = len(visible)

    def feed(self, piece: bytes) -> None:
        self._pending += piece
        if self._is_stream is None and self._pending.strip():
            self._is_stream = not self._pending.lstrip().startswith(b"{")
        if self._is_stream and b"\n" in piece:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self._read_line(bytes(line))
        # An event may repeat all that came before it, so it has a limit of its own.
        self._check_size(len(self._pending))

    def _read_line(self, line: bytes) -> None:
        if line.startswith(b"data:") and (data := line[5:].strip()):
            self._check_size(len(data))
            self.read_event(data)

    def finish(self) -> Completion:
        (self.read_event if self._is_stream is False else self._read_line)(bytes(self._pending))
        if self.ending is None:
            raise TransientError("the provider's answer broke off")
        self._tags.finish(is_whole=self.ending == "stop")
        self._cut_at_stop()
        self._show()
        completion = Completion(self._content(), self.tokens, self.ending)
        if completion.finish == "overflow":
            if not completion.text:
                raise ContextOverflowError("the conversation leaves the model no room to answer")
            completion.finish = "length"
        return completion

    def _cut_at_stop(self) -> None:
        """Not every API takes stop sequences."""
        text = "".join(self._tags.visible) if self._stops else ""
        if places := [text.index(stop) for stop in self._stops if stop in text]:
            self._tags.visible[:], self.ending = [text[: min(places)]], "stop"

    def _content(self) -> list[Block]:
        for (_, field), (block, parts) in self._parts.items():
            block[field] = (block.get(field) or "") + "".join(parts)
        blocks = self._blocks
        for call in (block for block in blocks if block["type"] == "toolCall"):
            call.update(
                parsed_arguments(call["arguments"]), id=call["id"] or os.urandom(5).hex()[:9]
            )
        if (text := "".join(self._tags.visible)).strip():
            calls = (n for n, block in enumerate(blocks) if block["type"] == "toolCall")
            at = min(self._text_at or 0, next(calls, len(blocks)))
            blocks.insert(at, {"type": "text", "text": text, **self.text_fields})
        if hidden := "".join(self._tags.hidden).strip():
            blocks.insert(0, {"type": "thinking", "thinking": hidden})
        return blocks


def new_call(call_id: str | None, name: str | None) -> Block:
    return {"type": "toolCall", "id": call_id or "", "name": name or "", "arguments": ""}


def new_thought(signature: str = "") -> Block:
    return {"type": "thinking", "thinking": "", "thinkingSignature": signature}


class PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


def tokens_within(prompt: int | None, output: int | None, details: PromptDetails | None) -> Tokens:
    """OpenAI counts cached tokens within the prompt, and a transcript counts them apart."""
    total, details = prompt or 0, details or PromptDetails()
    read = min(total, details.cached_tokens or 0)
    written = min(total - read, details.cache_write_tokens or 0)
    return total - read - written, output or 0, read, written
