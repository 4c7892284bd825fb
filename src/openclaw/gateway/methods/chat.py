"""The methods that add to a conversation."""

import asyncio
from hashlib import blake2b
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from _fastcore import flags
from _fastcore.keys import trim
from openclaw.agent.run import Run
from openclaw.client.protocol import ADMIN, WRITE, Params
from openclaw.engine import conversation, messages, privacy, queue
from openclaw.engine.batch import Work
from openclaw.engine.notifications import Disowned, said
from openclaw.engine.run_requests import CLIENT_CHANNEL, Ending, Ticket
from openclaw.errors import InvalidInputError, NotAllowedError, NotFoundError
from openclaw.gateway.cluster import remote_runs
from openclaw.gateway.methods.call import Call, Key, Name, Thinking, method
from openclaw.sessions.freshness import reset_type
from openclaw.sessions.slash_commands import Ask, Dock, Reset, Send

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

    return desk.write(job, key)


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
    draft, _ = conversation.open_fresh(work, rules, key, reset_type(key), CLIENT_CHANNEL)
    if not (isinstance(command, Send) or conversation.may_reply(rules, draft, draft.entry.channel)):
        raise InvalidInputError("send blocked by session policy")
    if isinstance(command, Reset) and draft.flags & flags.INCOGNITO:
        raise InvalidInputError("an incognito session cannot start anew: sessions.reset ends it")
    if deliver and not ticket.route:
        ticket.route = conversation.last_route(draft)
        if ticket.route is None:
            raise InvalidInputError(
                f"no chat has written to {key}, so deliver needs a channel and a peer"
            )
    ticket.is_private = privacy.is_private(rules, draft, ticket.route)
    ticket.fields = {"idempotencyKey": f"{ticket.run_id}:user"}
    reply = conversation.take(
        work, rules, draft, ticket, None if isinstance(command, Dock) else command
    )
    draft.touch(lastInteractionAt=work.now)
    if reply:
        work.news.append(said(key, ticket.run_id, messages.assistant(reply, work.now)))
    return reply


class Taking:
    """Queued as it is made, so that the writes of one connection keep their order."""

    def __init__(
        self, call: Call, typed: str, agent_id: str | None, ticket: Ticket, *, deliver: bool
    ) -> None:
        self._call, self._ticket, self._deliver = call, ticket, deliver
        self.is_repeat = False
        self._desk, self.key, ticket.agent_id = call.locate(typed, agent_id)
        self._written = self._desk.write(self._store, self.key)

    def _store(self, work: Work) -> None:
        digest = blake2b(f"{self.key}\n{self._ticket.run_id}".encode(), digest_size=16).digest()
        receipt, self._ticket.receipt = work.receipt(digest, self.key), digest
        self.is_repeat = bool(receipt)
        if receipt:
            return
        reply = take_message(self._call, work, self.key, self._ticket, deliver=self._deliver)
        # What a repeat is told, unless a run ends otherwise.
        ending = Ending(status="ok", text=reply) if reply else Ending(status="aborted")
        work.add_receipt(digest, self.key, msgspec.json.encode(ending))

    async def run(self) -> Run | None:
        """None for a command that is answered, and for a repeat of long ago."""
        await self._written
        run = self._call.gateway.runs.get(self.key, self._ticket.run_id)
        if run and not self.is_repeat:
            run.starter = self._call.client
        return run

    def is_in_flight(self, run: Run | None) -> bool:
        if run:
            return not run.ended.done()
        return self.is_repeat and remote_runs.is_unfinished(
            self._desk, self.key, self._ticket.run_id
        )

    async def ending(self, run: Run | None) -> Ending:
        if run:
            return await asyncio.shield(run.ended)
        ticket = self._ticket
        return await remote_runs.ending_of(self._desk, self.key, ticket.run_id, ticket.receipt)


class ChatSend(Params):
    session_key: Key
    message: str
    idempotency_key: Name
    agent_id: Name | None = None
    thinking: Thinking | None = None
    deliver: bool = False
    timeout_ms: Duration | None = None


@method("chat.send", WRITE)
def send(call: Call, params: ChatSend) -> "asyncio.Future[Any]":
    command = call.gateway.rules.commands.parse(params.message)
    if isinstance(command, Ask) and command.name == "stop" and not command.is_bare:
        return abort(call, Abort(session_key=params.session_key, agent_id=params.agent_id))
    run_id = params.idempotency_key
    ticket = Ticket(
        run_id=run_id,
        agent_id="",
        text=params.message,
        thinking=params.thinking or "",
        timeout_ms=params.timeout_ms,
    )
    taking = Taking(call, params.session_key, params.agent_id, ticket, deliver=params.deliver)

    async def answer() -> dict[str, Any]:
        run = await taking.run()
        repeated = "in_flight" if taking.is_in_flight(run) else "ok"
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
    is_another_s = (
        named.starter not in (None, call.client)
        if named
        else params.run_id and remote_runs.is_unfinished(desk, key, params.run_id)
    )
    if is_another_s and ADMIN not in call.scopes:
        raise NotAllowedError(f"another client began this run, so stopping it needs {ADMIN}")

    def job(work: Work) -> dict[str, Any]:
        draft, running = work.find(key), runs.active.get((desk, key))
        stopped = queue.halt(work, draft, params.run_id) if draft else []
        if params.run_id is None:
            work.news.append(Disowned(key))
        active = running or (draft.entry.active_run if draft else None)
        if active and params.run_id in (None, active.id):
            stopped.insert(0, active.id)
        return {"ok": True, "aborted": bool(stopped), "runIds": stopped}

    return desk.write(job)
