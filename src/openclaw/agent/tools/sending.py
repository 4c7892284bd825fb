"""`sessions_send` and `sessions_spawn`, and the delivery of their answers to the requester."""

import asyncio
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta

from _fastcore import flags
from _fastcore.ids import new_id
from _fastcore.keys import split, trim
from openclaw import limits
from openclaw.agent.host import Host
from openclaw.agent.run import Run
from openclaw.agent.tools.context import Arguments, Result, Target, ToolContext, tool
from openclaw.agent.tools.excerpts import clean
from openclaw.agent.tools.reading import SessionKey
from openclaw.config import ids
from openclaw.engine import commands, delivery, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.notifications import SessionChanged
from openclaw.engine.run_requests import Requester, RunRequest, RunResult
from openclaw.errors import BusyError, InvalidInputError, NotAllowedError, NotFoundError
from openclaw.sessions import lifecycle
from openclaw.sessions.keys import split_thread, stored_key
from openclaw.sessions.permissions import depth_of
from openclaw.sessions.silence import to_deliver
from openclaw.store.types import Query

_WAIT_SECONDS_MAX = 600
_REPLY_CHARS_MAX = 16_000
_CAUSES_MAX = 10_000
_sends_by_cause: dict[str, int] = {}  # The number of sends, by the run that began their chain.
_FOR_A_CHILD = """\
You are a sub-agent. Do the task in the last message, and answer with its result, which goes to \
the session that asked for it and to no person."""
_FOR_A_PEER = """\
The last message is from another session's assistant, not from a person. Your answer goes back to \
it. To end the exchange, write REPLY_SKIP and nothing else."""


def _provenance(key: str, tool_name: str) -> dict[str, Any]:
    source = {"kind": "inter_session", "sourceSessionKey": key, "sourceTool": tool_name}
    return {"provenance": source}


def _run_request(context: ToolContext, target: Target, text: str, tool_name: str) -> RunRequest:
    """Counts the message, so that sessions cannot keep each other busy for ever."""
    own = context.run.request
    if not trim(text):
        raise InvalidInputError("the text cannot be blank")
    cause = own.cause or f"{context.run.key} {own.run_id}"
    sent = _sends_by_cause[cause] = _sends_by_cause.pop(cause, 0) + 1
    if len(_sends_by_cause) > _CAUSES_MAX:
        del _sends_by_cause[next(iter(_sends_by_cause))]
    if sent > limits.SENDS_MAX:
        raise NotAllowedError(
            f"one message of a person's may lead to {limits.SENDS_MAX} sends and spawns at most"
        )
    origin = Requester(
        key=context.run.key,
        agent_id=own.agent_id,
        session_id=context.entry.session_id,
        route=own.route,
        is_private=own.is_private,
        is_isolated=own.is_isolated,
        onward=own.origin if own.origin and own.origin.is_parent else None,
    )
    return RunRequest(
        run_id=new_id(),
        agent_id=target.agent_id,
        text=text,
        fields=_provenance(context.run.key, tool_name),
        is_private=own.is_private and target.agent_id == own.agent_id,
        is_background=True,
        origin=origin,
        cause=cause,
    )


class SendArguments(Arguments):
    """Send a message to the assistant of another session, and get its answer. Name the session
    by sessionKey, by label, or by the agentId whose main session it is."""

    message: str
    session_key: SessionKey = ""
    label: str = ""
    agent_id: str = ""
    timeout_seconds: Annotated[int, Meta(ge=0, description="0: the answer comes later")] = 30


@tool
async def sessions_send(context: ToolContext, args: SendArguments) -> Result:
    if context.run.writer.is_incognito:
        raise NotAllowedError("nothing of an incognito session may be written to another")
    target = await _recipient(context, args)
    if split_thread(target.key)[1]:
        raise InvalidInputError("a thread takes no message from a session: write to its parent")
    if target == context.own and args.timeout_seconds:
        raise InvalidInputError("a session cannot wait for itself: set timeoutSeconds to 0")
    request = _run_request(context, target, args.message, "sessions_send")
    request.instructions, is_private = _FOR_A_PEER, request.is_private

    def job(batch: WriteBatch) -> None:
        draft = commands.open_session(batch, target.key)[0]
        request.is_private = is_private and delivery.is_private(context.rules, draft, None)
        queue.submit(batch, draft, request)

    await target.writer.write(job)
    about = {"runId": request.run_id, "sessionKey": target.key}
    run = context.host.run_of(target.key, request.run_id)
    result = await _collect(run, min(args.timeout_seconds, _WAIT_SECONDS_MAX))
    if result is None:
        return about | {"status": "accepted", "delivery": {"status": "pending"}}
    if result.status != "ok":
        return about | {"status": "error", "error": _error_text(result, is_private=is_private)}
    reply = clean(result.text, min(_REPLY_CHARS_MAX, context.result_bytes_max // 4))
    return about | {"status": "ok", "reply": reply, "delivery": {"status": "done"}}


async def _collect(run: Run | None, seconds: int) -> RunResult | None:
    if not (run and seconds):
        return None
    run.is_collected = True
    try:
        await asyncio.wait([run.ended], timeout=seconds)
    finally:
        run.is_collected = run.ended.done()
    return run.ended.result() if run.is_collected else None


async def _recipient(context: ToolContext, args: SendArguments) -> Target:
    if args.session_key:
        return await context.target(args.session_key, context.write_viewer)
    agent = args.agent_id and ids.agent_id(args.agent_id)
    if args.label:
        keys = await context.read(partial(_labelled, context, args.label, agent))
        if len(keys) != 1:
            raise NotFoundError(f"{len(keys)} sessions within reach have this label: give a key")
        return await context.target(keys[0], context.write_viewer)
    if not agent:
        raise InvalidInputError("give sessionKey, label or agentId")
    key = stored_key(context.rules.settings, "main", agent)
    try:
        return await context.target(key, context.write_viewer)
    except NotFoundError:  # The main session is visible, but does not exist yet.
        return Target(*context.host.locate(key, agent))


def _labelled(context: ToolContext, label: str, agent: str) -> list[str]:
    return [
        row.key
        for writer, store in context.stores()
        for row in store.rows(Query(label=label))
        if context.sees(row, writer, context.write_viewer) and agent in ("", split(row.key)[0])
    ]


class SpawnArguments(Arguments):
    """Start a sub-agent on a task, in a session of its own. This returns at once, and the result
    comes later as a message: do not poll for it."""

    task: str
    label: Annotated[str, Meta(max_length=100)] = ""
    agent_id: str = ""
    model: str = ""
    thinking: Annotated[str, Meta(max_length=20)] = ""
    run_timeout_seconds: Annotated[int, Meta(ge=0, le=86_400)] = 0
    cleanup: Literal["keep", "delete"] = "keep"
    context: Annotated[
        Literal["isolated", "fork"], Meta(description="fork: it gets this conversation")
    ] = "isolated"


@tool
async def sessions_spawn(context: ToolContext, args: SpawnArguments) -> Result:
    own, rules = context.own, context.rules
    agent = ids.agent_id(args.agent_id) if args.agent_id else own.agent_id
    if not rules.permissions.may_spawn_under(own.agent_id, agent):
        raise NotAllowedError("agents.defaults.subagents.allowAgents does not have this agent")
    if args.context == "fork" and agent != own.agent_id:
        raise InvalidInputError("only a sub-agent of the same agent can be a fork")
    model = rules.models.find(args.model) if args.model else None
    if args.model and model is None:
        raise InvalidInputError("no such model is configured")
    if await _running_children(context) >= rules.permissions.subagents.max_children_per_agent:
        raise NotAllowedError("as many sub-agents run as maxChildrenPerAgent allows: wait for one")
    prefix = "subagent:incognito-" if own.writer.is_incognito else "subagent:"
    child = Target(*context.host.locate(prefix + new_id(), agent))
    request = _run_request(context, child, args.task, "sessions_spawn")
    assert request.origin
    request.origin.is_parent, request.origin.discards = True, args.cleanup == "delete"
    request.instructions, request.thinking = _FOR_A_CHILD, args.thinking
    request.timeout_ms = args.run_timeout_seconds * 1000 or None

    def job(batch: WriteBatch) -> None:
        draft = commands.new_session(batch, child.key, is_incognito=child.writer.is_incognito)
        draft.touch(
            spawnedBy=own.key,
            spawnDepth=depth_of(own.key, context.entry) + 1,
            incognito=child.writer.is_incognito or None,
            **lifecycle.with_model(model),
        )
        if label := trim(args.label):
            commands.give_label(batch, draft, label)
        if args.context == "fork":
            commands.fork(batch, own.key, draft)
        batch.notifications.append(SessionChanged(draft.row(), "create"))
        queue.submit(batch, draft, request)

    await child.writer.write(job)
    run_id = request.run_id
    return {"status": "accepted", "childSessionKey": child.key, "runId": run_id, "mode": "run"}


async def _running_children(context: ToolContext) -> int:
    query = Query(parent=context.run.key, with_flags=flags.RUNNING | flags.SPAWNED)
    is_incognito = context.run.writer.is_incognito
    writers = list(context.host.incognito.values()) if is_incognito else context.writers()
    return sum([await each.look_up(lambda s: s.count(query)) or 0 for each in writers])


def _error_text(result: RunResult, *, is_private: bool) -> str:
    may_see = is_private or result.is_for_anyone or not result.error
    return result.cause if may_see else "its run failed"


async def report_back(host: Host, run: Run, result: RunResult) -> None:
    """Send a run's answer to the requesting session, unless a tool call has collected it."""
    origin = run.request.origin
    assert origin
    is_silent = result.status == "ok" and not to_deliver(result.text, is_background=True)
    if not (run.is_collected or is_silent or run.is_stopped_by_parent):
        writer = host.locate(origin.key, origin.agent_id)[0]
        await writer.write(partial(_submit_answer, run, origin, result))
    if origin.discards:
        await host.discard(run.writer, run.key)


def _submit_answer(run: Run, origin: Requester, result: RunResult, batch: WriteBatch) -> None:
    draft = batch.find(origin.key)
    if draft is None or draft.entry.session_id != origin.session_id or draft.is_archived:
        return  # An answer to a request from before a reset must not reach the model.
    text = f"Failed: {_error_text(result, is_private=origin.is_private)}"
    if result.status == "ok":
        text = clean(result.text, _REPLY_CHARS_MAX)
    request = RunRequest(
        run_id=new_id(),
        agent_id=origin.agent_id,
        text=text,
        fields=_provenance(run.key, "sessions_spawn" if origin.is_parent else "sessions_send"),
        instructions="The last message answers one of yours. Pass on what the person should know.",
        route=origin.route,
        is_private=origin.is_private,
        is_isolated=origin.is_isolated,
        is_background=True,
        origin=origin.onward,
        cause=run.request.cause,
    )
    try:
        queue.submit(batch, draft, request)
    except BusyError:  # The queue is full. As a note, the answer still reaches the next turn.
        request.kind = "note"
        queue.submit(batch, draft, request)
