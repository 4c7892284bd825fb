"""`sessions_send` and `sessions_spawn`, and the way back for what they set off."""

import asyncio
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta

from _fastcore import flags
from _fastcore.keys import split, trim
from openclaw import limits
from openclaw.agent.run import Run
from openclaw.agent.tools.context import Arguments, Caller, Host, Result, Target, tool
from openclaw.agent.tools.excerpts import clean
from openclaw.agent.tools.reading import SessionKey
from openclaw.config import ids
from openclaw.engine import conversation, messages, privacy, queue
from openclaw.engine.batch import Work
from openclaw.engine.notifications import Changed
from openclaw.engine.run_requests import Ending, Origin, Ticket
from openclaw.errors import BusyError, InvalidInputError, NotAllowedError, NotFoundError
from openclaw.sessions import lifecycle
from openclaw.sessions.keys import split_thread, stored_key
from openclaw.sessions.permissions import depth_of
from openclaw.store.types import Query

_WAIT_SECONDS_MAX = 600
_REPLY_CHARS_MAX = 16_000
_CAUSES_MAX = 10_000
_sent_for: dict[str, int] = {}  # by the message that is the cause of them all
_FOR_A_CHILD = """\
You are a sub-agent. Do the task in the last message, and answer with its result, which goes to \
the session that asked for it and to no person."""
_FOR_A_PEER = """\
The last message is from another session's assistant, not from a person. Your answer goes back to \
it. To end the exchange, write REPLY_SKIP and nothing else."""


def _from(key: str, tool_name: str) -> dict[str, Any]:
    return {
        "provenance": {"kind": "inter_session", "sourceSessionKey": key, "sourceTool": tool_name}
    }


def _ticket(caller: Caller, target: Target, text: str, tool_name: str) -> Ticket:
    """Counts the message, so that sessions cannot keep each other busy for ever."""
    own = caller.run.ticket
    if not trim(text):
        raise InvalidInputError("the text cannot be blank")
    cause = own.cause or f"{caller.run.key} {own.run_id}"
    sent = _sent_for[cause] = _sent_for.pop(cause, 0) + 1
    if len(_sent_for) > _CAUSES_MAX:
        del _sent_for[next(iter(_sent_for))]
    if sent > limits.SENDS_MAX:
        raise NotAllowedError(
            f"one message of a person's may lead to {limits.SENDS_MAX} sends and spawns at most"
        )
    origin = Origin(
        key=caller.run.key,
        agent_id=own.agent_id,
        session_id=caller.entry.session_id,
        route=own.route,
        is_private=own.is_private,
        is_isolated=own.is_isolated,
        onward=own.origin if own.origin and own.origin.is_parent else None,
    )
    return Ticket(
        run_id=lifecycle.new_id(),
        agent_id=target.agent_id,
        text=text,
        fields=_from(caller.run.key, tool_name),
        is_private=own.is_private and target.agent_id == own.agent_id,
        is_background=True,
        origin=origin,
        cause=cause,
    )


class Send(Arguments):
    """Send a message to the assistant of another session, and get its answer. Name the session
    by sessionKey, by label, or by the agentId whose main session it is."""

    message: str
    session_key: SessionKey = ""
    label: str = ""
    agent_id: str = ""
    timeout_seconds: Annotated[int, Meta(ge=0, description="0: the answer comes later")] = 30


@tool
async def sessions_send(caller: Caller, asked: Send) -> Result:
    if caller.run.desk.is_incognito:
        raise NotAllowedError("nothing of an incognito session may be written to another")
    target = _addressee(caller, asked)
    if split_thread(target.key)[1]:
        raise InvalidInputError("a thread takes no message from a session: write to its parent")
    if target == caller.own and asked.timeout_seconds:
        raise InvalidInputError("a session cannot wait for itself: set timeoutSeconds to 0")
    ticket = _ticket(caller, target, asked.message, "sessions_send")
    ticket.instructions, is_private = _FOR_A_PEER, ticket.is_private

    def job(work: Work) -> None:
        draft = conversation.open_as_is(work, target.key)[0]
        ticket.is_private = is_private and privacy.is_private(caller.rules, draft, None)
        queue.submit(work, draft, ticket, caller.rules.turns.messages.queue)

    await target.desk.write(job)
    about = {"runId": ticket.run_id, "sessionKey": target.key}
    run = caller.host.run_of(target.key, ticket.run_id)
    ending = await _collect(run, min(asked.timeout_seconds, _WAIT_SECONDS_MAX))
    if ending is None:
        return about | {"status": "accepted", "delivery": {"status": "pending"}}
    if ending.status != "ok":
        return about | {"status": "error", "error": _cause(ending, is_private=is_private)}
    reply = clean(ending.text, min(_REPLY_CHARS_MAX, caller.result_bytes_max // 4))
    return about | {"status": "ok", "reply": reply, "delivery": {"status": "done"}}


async def _collect(run: Run | None, seconds: int) -> Ending | None:
    if not (run and seconds):
        return None
    run.is_collected = True
    try:
        await asyncio.wait([run.ended], timeout=seconds)
    finally:
        run.is_collected = run.ended.done()
    return run.ended.result() if run.is_collected else None


def _addressee(caller: Caller, asked: Send) -> Target:
    if asked.session_key:
        return caller.target(asked.session_key, caller.writer)
    agent = asked.agent_id and ids.agent_id(asked.agent_id)
    if asked.label:
        keys = [
            row.key
            for desk, store in caller.stores()
            for row in store.rows(Query(label=asked.label))
            if caller.sees(row, desk, caller.writer) and agent in ("", split(row.key)[0])
        ]
        if len(keys) != 1:
            raise NotFoundError(f"{len(keys)} sessions within reach have this label: give a key")
        return caller.target(keys[0], caller.writer)
    if not agent:
        raise InvalidInputError("give sessionKey, label or agentId")
    key = stored_key(caller.rules.settings, "main", agent)
    try:
        return caller.target(key, caller.writer)
    except NotFoundError:  # within reach, and not begun yet
        return Target(*caller.host.locate(key, agent))


class Spawn(Arguments):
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
async def sessions_spawn(caller: Caller, asked: Spawn) -> Result:
    own, rules = caller.own, caller.rules
    agent = ids.agent_id(asked.agent_id) if asked.agent_id else own.agent_id
    if not rules.permissions.may_spawn_under(own.agent_id, agent):
        raise NotAllowedError("agents.defaults.subagents.allowAgents does not have this agent")
    if asked.context == "fork" and agent != own.agent_id:
        raise InvalidInputError("only a sub-agent of the same agent can be a fork")
    model = rules.models.find(asked.model) if asked.model else None
    if asked.model and model is None:
        raise InvalidInputError("no such model is configured")
    if _running_children(caller) >= rules.permissions.subagents.max_children_per_agent:
        raise NotAllowedError("as many sub-agents run as maxChildrenPerAgent allows: wait for one")
    name = f"subagent:{'incognito-' * own.desk.is_incognito}{lifecycle.new_id()}"
    child = Target(*caller.host.locate(name, agent))
    ticket = _ticket(caller, child, asked.task, "sessions_spawn")
    assert ticket.origin
    ticket.origin.is_parent, ticket.origin.discards = True, asked.cleanup == "delete"
    ticket.instructions, ticket.thinking = _FOR_A_CHILD, asked.thinking
    ticket.timeout_ms = asked.run_timeout_seconds * 1000 or None

    def job(work: Work) -> None:
        draft = work.create(child.key, is_incognito=child.desk.is_incognito)
        draft.touch(
            spawnedBy=own.key,
            spawnDepth=depth_of(own.key, caller.entry) + 1,
            incognito=child.desk.is_incognito or None,
            **lifecycle.with_model(model),
        )
        if label := trim(asked.label):
            work.give_label(draft, label)
        if asked.context == "fork":
            conversation.fork(work, own.key, draft)
        work.news.append(Changed(draft.row(), "create"))
        queue.submit(work, draft, ticket, rules.turns.messages.queue)

    await child.desk.write(job)
    return {
        "status": "accepted",
        "childSessionKey": child.key,
        "runId": ticket.run_id,
        "mode": "run",
    }


def _running_children(caller: Caller) -> int:
    query = Query(parent=caller.run.key, with_flags=flags.RUNNING | flags.SPAWNED)
    desks = caller.host.incognito.values() if caller.run.desk.is_incognito else None
    stores = [desk.reader() for desk in desks] if desks else [each[1] for each in caller.stores()]
    return sum(store.count(query) for store in stores if store)


def _cause(ending: Ending, *, is_private: bool) -> str:
    return (
        ending.cause if is_private or ending.is_for_anyone or not ending.error else "its run failed"
    )


async def report_back(host: Host, run: Run, ending: Ending) -> None:
    """An answer that no tool call has waited for is a message to the session that asked."""
    origin = run.ticket.origin
    assert origin
    is_silent = ending.status == "ok" and not messages.to_deliver(ending.text)
    if not (run.is_collected or is_silent or run.is_disowned):
        desk = host.locate(origin.key, origin.agent_id)[0]
        await desk.write(partial(_hand_in, host, run, origin, ending))
    if origin.discards:
        await host.discard(run.desk, run.key)


def _hand_in(host: Host, run: Run, origin: Origin, ending: Ending, work: Work) -> None:
    draft = work.find(origin.key)
    if draft is None or draft.entry.session_id != origin.session_id or draft.is_archived:
        return  # nothing from before a reset reaches the model
    text = f"Failed: {_cause(ending, is_private=origin.is_private)}"
    if ending.status == "ok":
        text = clean(ending.text, _REPLY_CHARS_MAX)
    ticket = Ticket(
        run_id=lifecycle.new_id(),
        agent_id=origin.agent_id,
        text=text,
        fields=_from(run.key, "sessions_spawn" if origin.is_parent else "sessions_send"),
        instructions="The last message answers one of yours. Pass on what the person should know.",
        route=origin.route,
        is_private=origin.is_private,
        is_isolated=origin.is_isolated,
        is_background=True,
        origin=origin.onward,
        cause=run.ticket.cause,
    )
    try:
        queue.submit(work, draft, ticket, host.rules.turns.messages.queue)
    except BusyError:  # the next turn sees it all the same
        ticket.kind = "note"
        queue.submit(work, draft, ticket, host.rules.turns.messages.queue)
