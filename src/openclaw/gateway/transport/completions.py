"""`/v1/chat/completions`: an agent behind OpenAI's chat API."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from aiohttp import web
from msgspec import Struct, field

from _fastcore import flags
from _fastcore.ids import new_id
from _fastcore.keys import classify, trim
from openclaw import clock, limits
from openclaw.agent.run import Run
from openclaw.client import protocol
from openclaw.engine import messages
from openclaw.engine.inbound import clients
from openclaw.engine.run_requests import RunRequest, RunResult
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Call, Name
from openclaw.gateway.transport import bodies

_INTERNAL = flags.SUBAGENT | flags.CRON | flags.ACP
_CHAT_ROLES, _SYSTEM_ROLES = ("user", "assistant"), ("system", "developer")


class _Part(Struct):
    type: str
    text: str = ""


class _Message(Struct):
    role: str
    content: str | list[_Part] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if any(part.type != "text" for part in self.content):
            raise InvalidInputError("a message can hold only text")
        return "\n".join(part.text for part in self.content)


class _StreamOptions(Struct):
    include_usage: bool = False


class _Request(Struct):
    messages: list[_Message]
    model: str = "openclaw"
    user: Name | None = None
    stream: bool | None = False
    stream_options: _StreamOptions | None = field(default_factory=_StreamOptions)


async def complete(call: Call, request: web.BaseRequest) -> web.StreamResponse:
    body = await bodies.read_as(request, _Request, limits.COMPLETION_BYTES_MAX)
    run = await _begin(call, body, request.headers.get("x-openclaw-session-key"))
    envelope = {"id": f"chatcmpl-{run.id}", "created": clock.now_ms() // 1000, "model": body.model}
    if body.stream:
        has_usage = bool(body.stream_options and body.stream_options.include_usage)
        chunk = envelope | {"object": "chat.completion.chunk"}
        return await _stream(request, run, chunk, has_usage=has_usage)
    result = await asyncio.shield(run.ended)
    if result.status != "ok":
        # A retry would not help: the message is stored, and the provider was already retried.
        return bodies.json_response(_error(result), 502, **{"x-should-retry": "false"})
    message = {"role": "assistant", "content": result.text}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(result)}
    completion = {"object": "chat.completion", "choices": [choice], "usage": _usage(result)}
    return bodies.json_response(envelope | completion)


async def _begin(call: Call, body: _Request, named_key: str | None) -> Run:
    name, _, agent = body.model.partition("/")
    if name != "openclaw":
        raise InvalidInputError("model must be openclaw, or openclaw/<agent>")
    own_key = f"openai-user:{_escape_user(body.user)}" if body.user else f"openai:{new_id()}"
    named_agent = None if agent in ("", "default") else agent
    writer, key, agent = call.locate(named_key or own_key, named_agent)
    call.gateway.config.agent(agent)
    if classify(key) & _INTERNAL:
        raise InvalidInputError("a subagent:, cron: or acp: session takes no request from outside")
    turns = [each for each in body.messages if each.role in _CHAT_ROLES and trim(each.text)]
    if not turns or turns[-1].role != "user":
        raise InvalidInputError("messages must end with one of the user's")
    system = "\n\n".join(each.text for each in body.messages if each.role in _SYSTEM_ROLES)
    request = RunRequest(run_id=new_id(), agent_id=agent, text=turns[-1].text, instructions=system)
    earlier = [_stored(each, clock.now_ms()) for each in turns[:-1]]
    await writer.write(lambda batch: clients.accept_completion(batch, key, request, earlier))
    run = call.gateway.runs.get(key, request.run_id)
    assert run
    return run


def _escape_user(user: str) -> str:
    """Percent-encode a user id, because keys ignore case but a client's ids may not."""
    return re.sub(r"[^a-z0-9_.@+-]", lambda found: "%" + found[0].encode().hex("%"), user)


def _stored(message: _Message, now: int) -> dict[str, Any]:
    if message.role == "assistant":
        return messages.assistant(message.text, now, ("openclaw", "client-history"))
    return {"role": "user", "content": message.text, "timestamp": now}


async def _stream(
    request: web.BaseRequest, run: Run, envelope: dict[str, Any], *, has_usage: bool
) -> web.StreamResponse:
    pieces: asyncio.Queue[str | None] = asyncio.Queue()
    streamed = "".join(run.texts)
    run.on_text = pieces.put_nowait
    run.ended.add_done_callback(lambda _: pieces.put_nowait(None))
    headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
    response = web.StreamResponse(headers=headers)

    async def send(document: dict[str, Any]) -> None:
        await response.write(b"data: %b\n\n" % protocol.encode(document))

    async def send_delta(delta: dict[str, str], reason: str | None = None) -> None:
        await send(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    with suppress(ConnectionError):  # If the client leaves, the turn still finishes and is stored.
        await response.prepare(request)
        await send_delta({"role": "assistant", "content": streamed})
        while (piece := await pieces.get()) is not None:
            streamed += piece
            await send_delta({"content": piece})
        result = run.ended.result()
        if result.status == "ok":
            await send_delta({} if streamed else {"content": result.text}, _finish_reason(result))
            if has_usage:
                await send(envelope | {"choices": [], "usage": _usage(result)})
        else:
            await send(_error(result))
        await response.write(b"data: [DONE]\n\n")
    return response


def _finish_reason(result: RunResult) -> str:
    return "length" if (result.message or {}).get("stopReason") == "length" else "stop"


def _usage(result: RunResult) -> dict[str, int]:
    usage = (result.message or {}).get("usage", {})
    total, output = usage.get("totalTokens", 0), usage.get("output", 0)
    return {"prompt_tokens": total - output, "completion_tokens": output, "total_tokens": total}


def _error(result: RunResult) -> dict[str, Any]:
    return {"error": {"message": result.cause, "type": "api_error"}}
