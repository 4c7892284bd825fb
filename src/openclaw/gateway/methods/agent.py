"""A turn whose caller waits for its result."""

import asyncio
from typing import Any

from _fastcore.keys import split
from openclaw import clock
from openclaw.agent.run import Run
from openclaw.client.protocol import ADMIN, WRITE, Failure, Params, ProtocolError
from openclaw.config import ids
from openclaw.engine.run_requests import CLIENT_CHANNEL, RunRequest, RunResult
from openclaw.engine.uploads import ReceivedFiles, Upload
from openclaw.engine.writer import reading_from, result_of
from openclaw.gateway.methods.call import Accepted, Call, Key, LenientParams, Name, Thinking, method
from openclaw.gateway.methods.chat import Duration, Submission
from openclaw.sessions.entry import Route
from openclaw.sessions.routing import Chat, MessageSource
from openclaw.sessions.silence import to_deliver


class AgentParams(LenientParams):
    message: str
    idempotency_key: Name
    session_key: Key | None = None
    session_id: Name | None = None
    agent_id: Name | None = None
    to: Name | None = None
    channel: Name | None = None
    model: Name | None = None
    thinking: Thinking | None = None
    deliver: bool = False
    reply_to: Name | None = None
    reply_channel: Name | None = None
    account_id: Name | None = None
    reply_account_id: Name | None = None
    thread_id: Name | None = None
    provider: Name | None = None
    extra_system_prompt: str | None = None
    timeout: Duration | None = None  # in seconds
    attachments: tuple[Upload, ...] = ()


def _key_for(call: Call, params: AgentParams) -> str:
    gateway = call.gateway
    if params.session_key:
        return params.session_key
    if params.to:
        peer = Chat(kind="direct", id=params.to)
        source = MessageSource(channel=params.channel or CLIENT_CHANNEL, peer=peer)
        key = gateway.rules.router.route(source).stored_key
        owner, rest = split(key)
        return f"agent:{ids.agent_id(params.agent_id)}:{rest}" if params.agent_id and owner else key
    return "main"


async def _run_in_session_with_id(call: Call, params: AgentParams, session_id: str) -> Any:
    writers = [call.gateway.writer(params.agent_id)] if params.agent_id else call.gateway.stores

    def find() -> list[str]:
        stores = filter(None, (writer.reader() for writer in writers))
        return [key for store in stores for key in store.keys_using(session_id)]

    keys = await result_of(reading_from(writers, find))
    params.session_key = min(keys, key=len, default=f"explicit:{session_id}")
    return await run_agent(call, params)


@method("agent", WRITE)
def run_agent(call: Call, params: AgentParams) -> "asyncio.Future[Any]":
    if params.session_id and not params.session_key:
        return asyncio.ensure_future(_run_in_session_with_id(call, params, params.session_id))
    if params.model and params.provider:
        params.model = f"{params.provider}/{params.model}"
    if params.model:
        call.require(ADMIN)
        call.gateway.rules.models.choose(params.model)
    channel, to = params.reply_channel or params.channel, params.reply_to or params.to
    route = Route(channel, to, params.reply_account_id or params.account_id, params.thread_id)
    request = RunRequest(
        run_id=params.idempotency_key,
        agent_id="",
        text=params.message,
        model=params.model or "",
        thinking=params.thinking or "",
        timeout_ms=params.timeout and params.timeout * 1000,
        route=route if params.deliver else None,
        instructions=params.extra_system_prompt or "",
    )
    key = _key_for(call, params)
    received = ReceivedFiles(params.attachments)
    submission = Submission(
        call, key, params.agent_id, request, deliver=params.deliver, received=received
    )

    async def final(run: Run | None) -> dict[str, Any]:
        return _result(request.run_id, await submission.result(run))

    async def first() -> Accepted | dict[str, Any]:
        run = await submission.run()
        if submission.is_repeat and not await submission.is_in_flight(run):
            return await final(run)
        accepted = {"runId": request.run_id, "sessionKey": submission.key, "status": "accepted"}
        final_answer = asyncio.ensure_future(final(run))
        return Accepted(accepted | {"acceptedAt": clock.now_ms()}, final_answer)

    return asyncio.ensure_future(first())


def _result(run_id: str, result: RunResult) -> dict[str, Any]:
    message, text = result.message or {}, to_deliver(result.text)
    model = {name: message.get(name) for name in ("provider", "model")}
    meta = {"durationMs": result.duration_ms, "agentMeta": {"sessionId": result.session_id} | model}
    answer = {"payloads": [{"text": text}] if text else [], "meta": meta}
    if result.status != "ok":
        payload = {"runId": run_id, "status": "error", "summary": result.cause}
        is_readable = text and result.stop_reason == "length"
        cut_off = {"result": answer} if is_readable else {}
        raise ProtocolError(Failure("UNAVAILABLE", result.cause), payload | cut_off)
    return {"runId": run_id, "status": "ok", "summary": "completed", "result": answer}


class WaitParams(Params):
    run_id: Name
    timeout_ms: Duration = 30_000


@method("agent.wait", WRITE)
async def wait(call: Call, params: WaitParams) -> dict[str, Any]:
    gateway, loop = call.gateway, asyncio.get_running_loop()
    deadline = loop.time() + params.timeout_ms / 1000
    while True:
        run = gateway.runs.by_id(params.run_id)
        if run and not run.writer.is_visible_to(call.viewer):
            run = None
        if run and run.ended.done():
            break
        left = deadline - loop.time()
        if left <= 0 or call.is_gone or (gateway.is_draining and not run):
            return {"runId": params.run_id, "status": "timeout"}
        # An unknown run may be about to begin, so poll for it.
        await (asyncio.wait([run.ended], timeout=left) if run else asyncio.sleep(min(left, 0.05)))
    result = run.ended.result()
    answer = {"runId": run.id, "endedAt": result.ended_at, "status": "ok"}
    return answer if result.status == "ok" else answer | {"status": "error", "error": result.cause}
