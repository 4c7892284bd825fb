"""The methods that add to a conversation."""

import asyncio
from hashlib import blake2b
from typing import Annotated, Any

from msgspec import Meta

from _fastcore import flags
from _fastcore.keys import trim
from openclaw import clock
from openclaw.agent import conversation, messages, privacy, queue
from openclaw.agent.news import said
from openclaw.agent.run import Run
from openclaw.agent.tickets import Ending, Ticket
from openclaw.agent.work import Work
from openclaw.errors import InvalidInputError, NotAllowedError, NotFoundError
from openclaw.gateway.methods.call import Accepted, Call, Key, Lenient, Name, method
from openclaw.gateway.protocol import ADMIN, WRITE, Failure, Params, ProtocolError
from openclaw.sessions.commands import Ask, Dock, Reset, Send
from openclaw.sessions.entry import Route
from openclaw.sessions.freshness import reset_type
from openclaw.sessions.routing import Chat, Source
from openclaw.sessions.send_policy import may_send

_CHANNEL = "webchat"
Duration = Annotated[int, Meta(ge=0, le=2**31)]


class Inject(Params):
    session_key: Key
    message: str
    label: Name | None = None
    agent_id: Name | None = None


@method("chat.inject", ADMIN)
def inject(call: Call, params: Inject) -> "asyncio.Future[Any]":
    if not params.message:
        raise InvalidInputError("message cannot be empty")
    desk, key, _ = call.locate(params.session_key, params.agent_id)
    text = f"[{params.label}]\n\n{params.message}" if params.label else params.message

    def job(work: Work) -> dict[str, Any]:
        draft = work.find(key)
        if draft is None:
            raise NotFoundError(f"there is no session {key}: create it first")
        conversation.refuse_if_archived(draft)
        message = messages.assistant(text, work.now)
        message_id = draft.add_message(message)
        draft.touch()
        work.news.append(said(key, f"inject-{message_id}", message))
        return {"ok": True, "messageId": message_id}

    return desk.write(job)


def take_message(
    call: Call, work: Work, key: str, ticket: Ticket, *, deliver: bool = False
) -> str | None:
    """A client's message or command. Gives the answer, if that takes no run."""
    rules = call.gateway.rules
    if not trim(ticket.text):
        raise InvalidInputError("message cannot be blank")
    command = rules.commands.parse(ticket.text)
    is_export = isinstance(command, Ask) and command.name == "export-trajectory"
    if isinstance(command, Reset | Send) or is_export:
        call.require(ADMIN)
    if work.find(key) is None:
        call.check_configured(ticket.agent_id)
    draft, _ = conversation.open_fresh(work, rules, key, reset_type(key), _CHANNEL)
    policy, entry = rules.settings.session.send_policy, draft.entry
    if not isinstance(command, Send) and not may_send(
        policy, key, entry.send_policy, entry.channel, entry.chat_type
    ):
        raise InvalidInputError("send blocked by session policy")
    if isinstance(command, Reset) and draft.flags & flags.INCOGNITO:
        raise InvalidInputError("an incognito session cannot start anew: sessions.reset ends it")
    if deliver and not ticket.route:
        ticket.route = conversation.last_route(draft)
    ticket.is_private = privacy.is_private(rules, draft, ticket.route)
    ticket.fields = {"idempotencyKey": f"{ticket.run_id}:user"}
    reply = conversation.take(
        work, rules, draft, ticket, None if isinstance(command, Dock) else command
    )
    draft.touch(lastInteractionAt=work.now)
    if reply:
        work.news.append(said(key, ticket.run_id, messages.assistant(reply, work.now)))
    return reply


class _Taking:
    """Queued as it is made, so that the writes of one connection keep their order."""

    def __init__(
        self, call: Call, typed: str, agent_id: str | None, ticket: Ticket, *, deliver: bool
    ) -> None:
        self._call, self._ticket, self._deliver = call, ticket, deliver
        self.reply: str | None = None
        self.is_repeat = False
        desk, self.key, ticket.agent_id = call.locate(typed, agent_id)
        self._stored = desk.write(self._store)

    def _store(self, work: Work) -> None:
        digest = blake2b(f"{self.key}\n{self._ticket.run_id}".encode(), digest_size=16).digest()
        self.is_repeat = bool(work.receipt(digest))
        if not self.is_repeat:
            self.reply = take_message(
                self._call, work, self.key, self._ticket, deliver=self._deliver
            )
            work.add_receipt(digest, self.key, b"{}")

    async def run(self) -> Run | None:
        """None for a command that has its `reply`, and for a repeat of long ago."""
        await self._stored
        run = self._call.gateway.runs.get(self.key, self._ticket.run_id)
        if run and not self.is_repeat:
            run.starter = self._call.client
        return run


class ChatSend(Params):
    session_key: Key
    message: str
    idempotency_key: Name
    agent_id: Name | None = None
    thinking: str | None = None
    deliver: bool = False
    timeout_ms: Duration | None = None


@method("chat.send", WRITE)
def send(call: Call, params: ChatSend) -> "asyncio.Future[Any]":
    run_id = params.idempotency_key
    ticket = Ticket(
        run_id=run_id,
        agent_id="",
        text=params.message,
        thinking=params.thinking or "",
        timeout_ms=params.timeout_ms,
    )
    taking = _Taking(call, params.session_key, params.agent_id, ticket, deliver=params.deliver)

    async def answer() -> dict[str, Any]:
        run = await taking.run()
        repeated = "in_flight" if run and not run.ended.done() else "ok"
        return {"runId": run_id, "status": repeated if taking.is_repeat else "started"}

    return asyncio.ensure_future(answer())


class Abort(Params):
    session_key: Key
    run_id: Name | None = None
    agent_id: Name | None = None


@method("chat.abort", WRITE)
def abort(call: Call, params: Abort) -> "asyncio.Future[Any]":
    desk, key, _ = call.locate(params.session_key, params.agent_id)
    runs = call.gateway.runs
    named = runs.get(key, params.run_id or "")
    if named and named.starter not in (None, call.client) and ADMIN not in call.scopes:
        raise NotAllowedError(f"another client began this run, so stopping it needs {ADMIN}")

    def job(work: Work) -> dict[str, Any]:
        draft, running = work.find(key), runs.active.get((desk, key))
        stopped = queue.halt(work, draft, params.run_id) if draft else []
        if running and params.run_id in (None, running.id):
            stopped.insert(0, running.id)
        return {"ok": True, "aborted": bool(stopped), "runIds": stopped}

    return desk.write(job)


class AgentTurn(Lenient):
    message: str
    idempotency_key: Name
    session_key: Key | None = None
    session_id: Name | None = None
    agent_id: Name | None = None
    to: Name | None = None
    channel: Name | None = None
    model: Name | None = None
    thinking: str | None = None
    deliver: bool = False
    timeout: Duration | None = None  # in seconds


def _key_for(call: Call, params: AgentTurn) -> str:
    gateway = call.gateway
    if params.session_key:
        return params.session_key
    if params.session_id:
        desks = [gateway.desk(params.agent_id)] if params.agent_id else gateway.stores
        stores = filter(None, (desk.reader() for desk in desks))
        keys = [key for store in stores for key in store.keys_using(params.session_id)]
        return min(keys, key=len, default=f"explicit:{params.session_id}")
    if params.to and not params.agent_id:
        source = Source(channel=params.channel or _CHANNEL, peer=Chat(kind="direct", id=params.to))
        return gateway.rules.router.route(source).stored_key
    return "main"


@method("agent", WRITE)
def run_agent(call: Call, params: AgentTurn) -> "asyncio.Future[Any]":
    if params.model:
        call.require(ADMIN)
        call.gateway.rules.models.choose(params.model)
    ticket = Ticket(
        run_id=params.idempotency_key,
        agent_id="",
        text=params.message,
        model=params.model or "",
        thinking=params.thinking or "",
        timeout_ms=params.timeout and params.timeout * 1000,
        route=Route(params.channel, params.to)
        if params.deliver and params.channel and params.to
        else None,
    )
    taking = _Taking(call, _key_for(call, params), params.agent_id, ticket, deliver=params.deliver)

    async def final(run: Run | None) -> dict[str, Any]:
        ending = (
            await asyncio.shield(run.ended) if run else Ending(status="ok", text=taking.reply or "")
        )
        return _result(ticket.run_id, ending)

    async def first() -> Accepted | dict[str, Any]:
        run = await taking.run()
        if taking.is_repeat and (run is None or run.ended.done()):
            return await final(run)
        accepted = {"runId": ticket.run_id, "sessionKey": taking.key, "status": "accepted"}
        return Accepted(
            accepted | {"acceptedAt": clock.now_ms()}, asyncio.ensure_future(final(run))
        )

    return asyncio.ensure_future(first())


def _result(run_id: str, ending: Ending) -> dict[str, Any]:
    if ending.status != "ok":
        why = ending.error or "the run was aborted"
        raise ProtocolError(
            Failure("UNAVAILABLE", why), {"runId": run_id, "status": "error", "summary": why}
        )
    message = ending.message or {}
    about = {
        "sessionId": ending.session_id,
        **{name: message.get(name) for name in ("provider", "model")},
    }
    meta = {"durationMs": ending.duration_ms, "agentMeta": about}
    result = {"payloads": [{"text": ending.text}] * bool(ending.text), "meta": meta}
    return {"runId": run_id, "status": "ok", "summary": "completed", "result": result}


class Wait(Params):
    run_id: Name
    timeout_ms: Duration = 30_000


@method("agent.wait", WRITE)
async def wait(call: Call, params: Wait) -> dict[str, Any]:
    gateway, loop = call.gateway, asyncio.get_running_loop()
    deadline = loop.time() + params.timeout_ms / 1000
    while True:
        run = gateway.runs.by_id(params.run_id)
        if run and run.desk.is_incognito and ADMIN not in call.scopes:
            run = None
        if run and run.ended.done():
            break
        if (
            (left := deadline - loop.time()) <= 0
            or call.is_gone
            or (gateway.is_draining and not run)
        ):
            return {"runId": params.run_id, "status": "timeout"}
        # One that is not known may be about to begin.
        await (asyncio.wait([run.ended], timeout=left) if run else asyncio.sleep(min(left, 0.05)))
    ending = run.ended.result()
    failed = {"status": "error", "error": ending.error or "the run was aborted"}
    return {"runId": run.id, "endedAt": ending.ended_at} | (
        {"status": "ok"} if ending.status == "ok" else failed
    )
