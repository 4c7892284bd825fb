"""OpenAI's Responses API. Nothing is stored there, so reasoning travels encrypted."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from openclaw.agent.model import quirks
from openclaw.agent.model.completion import (
    PromptDetails,
    StreamReader,
    TextSink,
    new_call,
    new_thought,
    tokens_within,
)
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.model.errors import error_in_stream
from openclaw.agent.model.prompt import AssistantMessage, Block, Prompt, UserMessage
from openclaw.engine.run_requests import ModelOptions
from openclaw.sessions import jsontext

_OUTPUT_TOKENS_MIN = 16


def body(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    options = prompt.options
    fields: dict[str, Any] = {"model": endpoint.model_id, "stream": True, "store": False}
    fields |= {name: v for name, v in options.sampling.items() if name in ("temperature", "top_p")}
    if options.max_tokens:
        fields["max_output_tokens"] = max(options.max_tokens, _OUTPUT_TOKENS_MIN)
    if form := options.response_format:
        fields["text"] = {"format": {"type": form["type"], **form.get("json_schema", {})}}
    if prompt.tools:
        # This API takes a tool to be strict unless it is told otherwise.
        plain = {"type": "function", "strict": False}
        fields["tools"] = [plain | msgspec.to_builtins(tool) for tool in prompt.tools]
        if prompt.tool_choice != "auto":
            fields["tool_choice"] = prompt.tool_choice
        if options.parallel_tool_calls is not None:
            fields["parallel_tool_calls"] = options.parallel_tool_calls
    if effort := quirks.effort_for(prompt.thinking, endpoint.quirks):
        fields["reasoning"] = {"effort": effort}
    if endpoint.reasons and quirks.BAD_THOUGHTS not in endpoint.quirks:
        fields["include"] = ["reasoning.encrypted_content"]
    if endpoint.vendor == "openai" and prompt.cache_key:
        fields["prompt_cache_key"] = prompt.cache_key
    items = [item for message in prompt.messages for item in _items(message)]
    if form and form["type"] == "json_object":  # The word must stand in the input itself.
        items.insert(0, {"role": "developer", "content": "Answer in JSON."})
    return fields | {"instructions": prompt.whole_system, "input": items}


def _items(message: UserMessage | AssistantMessage) -> Iterator[Block]:
    if isinstance(message, UserMessage):
        images = (
            {"type": "input_image", "image_url": image.url, "detail": "auto"}
            for image in message.images
        )
        yield {"role": "user", "content": [{"type": "input_text", "text": message.text}, *images]}
        return
    for block in message.thoughts():
        item = _parsed(block.get("thinkingSignature"))
        if item.get("type") == "reasoning" and item.get("encrypted_content") and item.get("id"):
            kept = {name: item[name] for name in ("type", "id", "encrypted_content")}
            yield kept | {"summary": item.get("summary") or []}
    if message.text:
        phases = (_parsed(block.get("textSignature")).get("phase") for block in message.stored)
        phase = next((each for each in phases if each in ("commentary", "final_answer")), None)
        said = {"type": "message", "role": "assistant", "content": message.text}
        yield said | {"phase": phase} if phase else said
    for call in message.calls:
        arguments = msgspec.json.encode(call.arguments).decode()
        yield {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": arguments,
        }
    for call in message.calls:
        yield {"type": "function_call_output", "call_id": call.id, "output": call.result}


def _parsed(signature: Any) -> Block:
    """As in Node, a signature is the JSON of what the API wants back."""
    with suppress(TypeError, *jsontext.UNREADABLE):
        return msgspec.json.decode(signature, type=Block)
    return {}


class _Text(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct, omit_defaults=True):
    type: str
    id: str | None = None
    summary: list[dict[str, Any]] | None = None
    encrypted_content: str | None = None
    content: list[_Text] | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None


class _Tokens(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: PromptDetails | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    status: str | None = None
    output: list[_Item] | None = None
    usage: _Tokens | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _ResponseEvent(_Response):
    """A server that does not stream sends the response itself."""

    type: str = ""
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    code: Any = None
    message: Any = None


_EVENT = msgspec.json.Decoder(_ResponseEvent)
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "")


class ResponseReader(StreamReader):
    def __init__(self, sink: TextSink | None, options: ModelOptions) -> None:
        super().__init__(sink, options)
        self._items_done = 0
        self._has_commentary = False
        self._has_deltas = False  # The text of the current item has come in pieces.

    def read_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            return
        event = self.decode(_EVENT, data)
        if event.type in ("response.output_text.delta", "response.refusal.delta"):
            self._add_piece(str(event.delta or ""))
        elif event.type == "response.output_item.done" and event.item:
            self._read_item(event.item)
        elif event.type == "error":
            raise error_in_stream(event.error or {"code": event.code, "message": event.message})
        elif event.type in _LAST_EVENTS:
            self._read_end(event.response or event, event.type.removeprefix("response."))

    def _add_piece(self, text: str) -> None:
        if self.has_text and not self._has_deltas:
            self.add_text("\n\n")
        self._has_deltas = True
        self.add_text(text)

    def _read_item(self, item: _Item) -> None:
        self._items_done += 1
        if item.type == "message":
            if item.phase == "final_answer" and self._has_commentary:
                self.hide_text()  # What the model has said on its way is not meant for the person.
                self._has_deltas = False
            self._has_commentary = item.phase == "commentary"
            if not self._has_deltas:
                self._add_piece("".join(p.text or p.refusal or "" for p in item.content or ()))
            self._has_deltas = False
            if item.phase:
                signature = msgspec.json.encode({"v": 1, "id": item.id, "phase": item.phase})
                self.count(signature.decode())
                self.text_fields["textSignature"] = signature.decode()
        elif item.type == "function_call":
            self.extend(
                self.add_block(new_call(item.call_id, item.name)), "arguments", item.arguments
            )
        elif item.type == "reasoning":
            texts = [str(each.get("text") or "") for each in item.summary or ()]
            texts += (each.text or "" for each in item.content or ())
            item.content = None
            thought = self.add_block(new_thought(msgspec.json.encode(item).decode()))
            self.extend(thought, "thinking", "\n\n".join(texts))

    def _read_end(self, response: _Response, status: str) -> None:
        status = response.status or status
        if response.error or status in ("failed", "cancelled"):
            raise error_in_stream(response.error or f"the response is {status}")
        for item in (response.output or [])[self._items_done :]:
            self._read_item(item)
        if usage := response.usage:
            details = usage.input_tokens_details
            self.tokens = tokens_within(usage.input_tokens, usage.output_tokens, details)
        if status == "incomplete":
            reason = response.incomplete_details and response.incomplete_details.reason
            self.ending = "filter" if reason == "content_filter" else "length"
        elif status == "completed":
            self.ending = "stop"
