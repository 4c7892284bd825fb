"""`/v1/chat/completions`: runs a turn, and gives its answer whole or as a stream."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from _fastcore.ids import new_id
from openclaw import clock, limits
from openclaw.agent.model import quirks
from openclaw.agent.run import Run
from openclaw.client import protocol
from openclaw.engine.inbound import clients
from openclaw.engine.run_requests import ModelOptions, RunRequest, RunResult
from openclaw.engine.writer import StoreWriter, result_of
from openclaw.errors import ConfigError, InvalidInputError
from openclaw.gateway.methods.call import Call
from openclaw.gateway.transport import bodies
from openclaw.gateway.transport.openai import targets
from openclaw.gateway.transport.openai.request import CompletionRequest, Message
from openclaw.sessions import jsontext
from openclaw.sessions.attachments import attachments_of
from openclaw.sessions.entry import parse_entry

_CUT_REASONS = ("length", "content_filter")


async def complete(call: Call, request: web.BaseRequest) -> web.StreamResponse:
    body = await bodies.read_as(request, CompletionRequest, limits.COMPLETION_BYTES_MAX)
    run = await _begin(call, body, request.headers)
    envelope = {"id": f"chatcmpl-{run.id}", "created": clock.now_ms() // 1000, "model": body.model}
    if body.stream:
        return await _stream(request, run, body, envelope | {"object": "chat.completion.chunk"})
    answer = _Reply(await asyncio.shield(run.ended), run.request)
    if answer.error:
        # A retry would not help: the message is stored, and the provider was already retried.
        return bodies.json_response(answer.error, 502, **{"x-should-retry": "false"})
    message: Message = {"role": "assistant", "content": answer.text}
    if answer.calls:
        message |= {"content": answer.text or None, "tool_calls": answer.calls}
    choice = {"index": 0, "message": message, "finish_reason": answer.finish_reason}
    completion = {"object": "chat.completion", "choices": [choice], "usage": answer.usage}
    return bodies.json_response(envelope | completion)


async def _begin(call: Call, body: CompletionRequest, headers: Mapping[str, str]) -> Run:
    writer, key, agent = targets.locate(call, body.model, body.user, headers)
    if model := headers.get("x-openclaw-model", "").strip():
        call.require_admin()
        call.gateway.rules.models.choose(model, agent)
    earlier, files = body.conversation()
    request = RunRequest(
        run_id=new_id(),
        agent_id=agent,
        text="",
        instructions=body.instructions(),
        model=model,
        thinking=body.reasoning_effort or "",
        options=body.options(),
        is_continuation=earlier[-1]["role"] != "user",
    )
    if not request.is_continuation:
        last = earlier.pop()
        request.text = last["content"]
        request.fields = {name: value for name, value in last.items() if name == "__openclaw"}
    await _refuse_what_the_model_lacks(call, request, writer, key)
    await writer.write(lambda batch: clients.accept_completion(batch, key, request, earlier, files))
    run = call.gateway.runs.get(key, request.run_id)
    assert run
    return run


async def _refuse_what_the_model_lacks(
    call: Call, request: RunRequest, writer: StoreWriter, key: str
) -> None:
    images = sum(each.is_image for each in attachments_of(request.fields))
    has_tools = request.options and request.options.tools
    if images > limits.IMAGES_IN_PROMPT_MAX:
        raise InvalidInputError(f"a message has at most {limits.IMAGES_IN_PROMPT_MAX} images")
    if images or has_tools:
        entry = await result_of(
            writer.with_head(key, lambda h: parse_entry(h.entry if h else b"{}"))
        )
        with suppress(ConfigError):  # The turn reports that error.
            endpoint = call.gateway.runs.first_endpoint(request, entry)
            if images and quirks.NO_IMAGES in endpoint.quirks:
                cure = 'if it does, set its input to ["text", "image"]'
                raise InvalidInputError(f"{endpoint.name} takes no images: {cure}")
            if has_tools and quirks.NO_TOOLS in endpoint.quirks:
                raise InvalidInputError(f"{endpoint.name} takes no tools")


class _Reply:
    """A run's result in the terms of OpenAI's API, where a cut or filtered answer is no error."""

    def __init__(self, result: RunResult, request: RunRequest) -> None:
        options, message = request.options or ModelOptions(), result.message or {}
        names, is_cut = {tool.name for tool in options.tools}, result.stop_reason in _CUT_REASONS
        blocks = () if is_cut else message.get("content", ())
        self.text = result.text
        self.calls = [
            _call(each) for each in blocks if each["type"] == "toolCall" and each["name"] in names
        ]
        self.finish_reason = (
            result.stop_reason if is_cut else "tool_calls" if self.calls else "stop"
        )
        usage = message.get("usage", {})
        total, output = usage.get("totalTokens", 0), usage.get("output", 0)
        self.usage = {
            "prompt_tokens": total - output,
            "completion_tokens": output,
            "total_tokens": total,
        }
        problem = None if is_cut else self._problem(result, options)
        self.error = problem and {"error": {"message": problem, "type": "api_error"}}

    def _problem(self, result: RunResult, options: ModelOptions) -> str | None:
        if result.status != "ok":
            return result.cause
        if options.tool_choice == "required" and not self.calls:
            return "the model has called no tool, although tool_choice asks for one"
        if options.response_format and not self.calls:
            # A model that is only asked for JSON, and not held to it, tends to put it in a fence.
            self.text = self.text.strip().removeprefix("```json").strip("`").strip()
            try:
                msgspec.json.decode(self.text)
            except jsontext.UNREADABLE:
                return "the model's answer is not the JSON that response_format asks for"
        return None


def _call(block: Message) -> Message:
    arguments = block.get("partialArgs") or msgspec.json.encode(block["arguments"]).decode()
    function = {"name": block["name"], "arguments": arguments}
    return {"id": block["id"], "type": "function", "function": function}


async def _stream(
    request: web.BaseRequest, run: Run, body: CompletionRequest, envelope: dict[str, Any]
) -> web.StreamResponse:
    pieces: asyncio.Queue[str | None] = asyncio.Queue()
    streamed = ""
    if not (body.wants_json or run.ended.done()):  # JSON is checked before any of it is sent.
        streamed, run.on_text = "".join(run.texts), pieces.put_nowait
    run.ended.add_done_callback(lambda _: pieces.put_nowait(None))
    headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
    response = web.StreamResponse(headers=headers)

    async def send(document: dict[str, Any]) -> None:
        await response.write(b"data: %b\n\n" % protocol.encode(document))

    async def send_delta(delta: Message, reason: str | None = None) -> None:
        await send(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    with suppress(ConnectionError):  # If the client leaves, the turn still finishes and is stored.
        await response.prepare(request)
        await send_delta({"role": "assistant", "content": streamed})
        while (piece := await pieces.get()) is not None:
            streamed = piece
            await send_delta({"content": piece})
        answer = _Reply(run.ended.result(), run.request)
        if answer.error:
            await send(answer.error)
        else:
            if answer.text and not streamed:
                await send_delta({"content": answer.text})
            for index, call in enumerate(answer.calls):
                await send_delta({"tool_calls": [call | {"index": index}]})
            await send_delta({}, answer.finish_reason)
            if body.stream_options and body.stream_options.include_usage:
                await send(envelope | {"choices": [], "usage": answer.usage})
        await response.write(b"data: [DONE]\n\n")
    return response
