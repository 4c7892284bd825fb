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
from openclaw.engine.batch import WriteBatch
from openclaw.engine.notifications import StopChildren, chat_message
from openclaw.engine.run_requests import CLIENT_CHANNEL, RunRequest, RunResult
from openclaw.errors import InvalidInputError, NotAllowedError, NotFoundError
from openclaw.gateway.cluster import remote_runs
from openclaw.gateway.methods.call import Call, Key, Name, Thinking, method
from openclaw.sessions.freshness import reset_type
from openclaw.sessions.slash_commands import DockCommand, NamedCommand, ResetCommand, SendCommand

Duration = Annotated[int, Meta(ge=0, le=2**31)]


class InjectParams(Params):
    session_key: Key
    message: str
    label: Name | None = None
    agent_id: Name | None = None


@method("chat.inject", ADMIN)
def inject(call: Call, params: InjectParams) -> "asyncio.Future[Any]":
    if not params.message:
        raise InvalidInputError("message cannot be empty")
    writer, key, _ = call.locate(params.session_key, params.agent_id)
    text = f"[{params.label}]\n\n{params.message}" if params.label else params.message

    def job(batch: WriteBatch) -> dict[str, Any]:
        draft = batch.find(key)
        if draft is None:
            raise NotFoundError(f"there is no session {key}: create it first")
        conversation.refuse_if_archived(draft)
        message = messages.assistant(text, batch.now)
        message_id = draft.add_message(message)
        draft.touch()
        batch.notifications.append(chat_message(key, f"inject-{message_id}", message))
        return {"ok": True, "messageId": message_id}

    return writer.write(job, key)


def take_message(
    call: Call, batch: WriteBatch, key: str, request: RunRequest, *, deliver: bool = False
) -> str | None:
    """A client's message or command. Gives the answer, if that takes no run."""
    rules = call.gateway.rules
    if not trim(request.text):
        raise InvalidInputError("message cannot be blank")
    command = rules.commands.parse(request.text)
    is_export = isinstance(command, NamedCommand) and command.name == "export-trajectory"
    if isinstance(command, ResetCommand | SendCommand) or is_export:
        call.require(ADMIN)
    if batch.find(key) is None:
        call.check_configured(request.agent_id)
    draft, _ = conversation.open_fresh(batch, rules, key, reset_type(key), CLIENT_CHANNEL)
    if not (
        isinstance(command, SendCommand)
        or conversation.may_reply(rules, draft, draft.entry.channel)
    ):
        raise InvalidInputError("send blocked by session policy")
    if isinstance(command, ResetCommand) and draft.flags & flags.INCOGNITO:
        raise InvalidInputError("an incognito session cannot start anew: sessions.reset ends it")
    if deliver and not request.route:
        request.route = conversation.last_route(draft)
        if request.route is None:
            raise InvalidInputError(
                f"no chat has written to {key}, so deliver needs a channel and a peer"
            )
    request.is_private = privacy.is_private(rules, draft, request.route)
    request.fields = {"idempotencyKey": f"{request.run_id}:user"}
    reply = conversation.take(
        batch, rules, draft, request, None if isinstance(command, DockCommand) else command
    )
    draft.touch(lastInteractionAt=batch.now)
    if reply:
        batch.notifications.append(
            chat_message(key, request.run_id, messages.assistant(reply, batch.now))
        )
    return reply


class Submission:
    """Queued as it is made, so that the writes of one connection keep their order."""

    def __init__(
        self, call: Call, typed: str, agent_id: str | None, request: RunRequest, *, deliver: bool
    ) -> None:
        self._call, self._request, self._deliver = call, request, deliver
        self.is_repeat = False
        self._writer, self.key, request.agent_id = call.locate(typed, agent_id)
        self._written = self._writer.write(self._store, self.key)

    def _store(self, batch: WriteBatch) -> None:
        digest = blake2b(f"{self.key}\n{self._request.run_id}".encode(), digest_size=16).digest()
        receipt, self._request.receipt = batch.receipt(digest, self.key), digest
        self.is_repeat = bool(receipt)
        if receipt:
            return
        reply = take_message(self._call, batch, self.key, self._request, deliver=self._deliver)
        # What a repeat is told, unless a run ends otherwise.
        result = RunResult(status="ok", text=reply) if reply else RunResult(status="aborted")
        batch.add_receipt(digest, self.key, msgspec.json.encode(result))

    async def run(self) -> Run | None:
        """None for a command that is answered, and for a repeat of long ago."""
        await self._written
        run = self._call.gateway.runs.get(self.key, self._request.run_id)
        if run and not self.is_repeat:
            run.starter = self._call.client
        return run

    def is_in_flight(self, run: Run | None) -> bool:
        if run:
            return not run.ended.done()
        return self.is_repeat and remote_runs.is_unfinished(
            self._writer, self.key, self._request.run_id
        )

    async def result(self, run: Run | None) -> RunResult:
        if run:
            return await asyncio.shield(run.ended)
        request = self._request
        return await remote_runs.result_of_run(
            self._writer, self.key, request.run_id, request.receipt
        )


class SendParams(Params):
    session_key: Key
    message: str
    idempotency_key: Name
    agent_id: Name | None = None
    thinking: Thinking | None = None
    deliver: bool = False
    timeout_ms: Duration | None = None


@method("chat.send", WRITE)
def send(call: Call, params: SendParams) -> "asyncio.Future[Any]":
    command = call.gateway.rules.commands.parse(params.message)
    if isinstance(command, NamedCommand) and command.name == "stop" and not command.is_bare:
        return abort(call, AbortParams(session_key=params.session_key, agent_id=params.agent_id))
    run_id = params.idempotency_key
    request = RunRequest(
        run_id=run_id,
        agent_id="",
        text=params.message,
        thinking=params.thinking or "",
        timeout_ms=params.timeout_ms,
    )
    submission = Submission(
        call, params.session_key, params.agent_id, request, deliver=params.deliver
    )

    async def answer() -> dict[str, Any]:
        run = await submission.run()
        repeated = "in_flight" if submission.is_in_flight(run) else "ok"
        return {"runId": run_id, "status": repeated if submission.is_repeat else "started"}

    return asyncio.ensure_future(answer())


class AbortParams(Params):
    session_key: Key
    run_id: Name | None = None
    agent_id: Name | None = None


@method("chat.abort", WRITE)
def abort(call: Call, params: AbortParams) -> "asyncio.Future[Any]":
    writer, key, _ = call.locate(params.session_key, params.agent_id)
    runs = call.gateway.runs
    named = runs.get(key, params.run_id or "")
    is_another_s = (
        named.starter not in (None, call.client)
        if named
        else params.run_id and remote_runs.is_unfinished(writer, key, params.run_id)
    )
    if is_another_s and ADMIN not in call.scopes:
        raise NotAllowedError(f"another client began this run, so stopping it needs {ADMIN}")

    def job(batch: WriteBatch) -> dict[str, Any]:
        draft, running = batch.find(key), runs.active.get((writer, key))
        stopped = queue.stop(batch, draft, params.run_id) if draft else []
        if params.run_id is None:
            batch.notifications.append(StopChildren(key))
        active = running or (draft.entry.active_run if draft else None)
        if active and params.run_id in (None, active.id):
            stopped.insert(0, active.id)
        return {"ok": True, "aborted": bool(stopped), "runIds": stopped}

    return writer.write(job)
