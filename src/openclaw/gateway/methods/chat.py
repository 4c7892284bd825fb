"""The methods that add to a conversation."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta

from _fastcore.ids import new_id
from openclaw.agent.run import Run
from openclaw.client.protocol import ADMIN, WRITE, Params
from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.engine.inbound import clients
from openclaw.engine.run_requests import RunRequest, RunResult
from openclaw.engine.uploads import NO_FILES, ReceivedFiles, Upload
from openclaw.errors import InvalidInputError
from openclaw.gateway.cluster import remote_runs
from openclaw.gateway.methods.call import Call, Key, Name, Thinking, method
from openclaw.sessions.slash_commands import NamedCommand
from openclaw.store.contract import Store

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
    return writer.write(
        lambda batch: {"ok": True, "messageId": commands.inject(batch, key, text)}, key
    )


class Submission:
    """A message for a run. The constructor queues it, so a connection's writes keep their order."""

    def __init__(
        self,
        call: Call,
        typed: str,
        agent_id: str | None,
        request: RunRequest,
        *,
        deliver: bool,
        received: ReceivedFiles = NO_FILES,
    ) -> None:
        self._call, self._request, self.is_repeat = call, request, False
        self._writer, key, request.agent_id = call.locate(typed, agent_id)
        self.key, self._run_id = key, request.run_id

        def take(batch: WriteBatch) -> str | None:
            return clients.accept_message(
                batch, key, request, call.require_admin, deliver=deliver, received=received
            )

        self._is_new = self._writer.write(lambda b: clients.accept_once(b, key, request, take), key)

    async def run(self) -> Run | None:
        """Return None for a command that needed no run, and for a repeat of a run that is gone."""
        self.is_repeat = not await self._is_new
        run = self._call.gateway.runs.get(self.key, self._run_id)
        if run and not self.is_repeat:
            run.starter = self._call.client
        return run

    async def is_in_flight(self, run: Run | None) -> bool:
        if run:
            return not run.ended.done()
        return self.is_repeat and await remote_runs.is_unfinished(
            self._writer, self.key, self._run_id
        )

    async def result(self, run: Run | None) -> RunResult:
        if run:
            return await asyncio.shield(run.ended)
        receipt = self._request.receipt
        return await remote_runs.result_of_run(self._writer, self.key, self._run_id, receipt)


class SendParams(Params):
    session_key: Key
    message: str
    idempotency_key: Name
    agent_id: Name | None = None
    thinking: Thinking | None = None
    deliver: bool = False
    timeout_ms: Duration | None = None
    attachments: tuple[Upload, ...] = ()


@method("chat.send", WRITE)
def send(call: Call, params: SendParams) -> "asyncio.Future[Any]":
    command = call.gateway.rules.commands.parse(params.message)
    if isinstance(command, NamedCommand) and command.name == "stop" and not command.is_bare:
        return abort(call, AbortParams(session_key=params.session_key, agent_id=params.agent_id))
    key, run_id = params.session_key, params.idempotency_key
    request = RunRequest(
        run_id=run_id,
        agent_id="",
        text=params.message,
        thinking=params.thinking or "",
        timeout_ms=params.timeout_ms,
    )
    received = ReceivedFiles(params.attachments)
    submission = Submission(
        call, key, params.agent_id, request, deliver=params.deliver, received=received
    )

    async def answer() -> dict[str, Any]:
        run = await submission.run()
        repeated = "in_flight" if await submission.is_in_flight(run) else "ok"
        return {"runId": run_id, "status": repeated if submission.is_repeat else "started"}

    return asyncio.ensure_future(answer())


class RetryParams(Params):
    session_key: Key
    agent_id: Name | None = None


@method("chat.retry", WRITE)
async def retry(call: Call, params: RetryParams) -> dict[str, Any]:
    writer, key, agent = call.locate(params.session_key, params.agent_id)
    request = RunRequest(run_id=new_id(), agent_id=agent, text="")
    await writer.write(lambda batch: clients.accept_retry(batch, key, request), key)
    if run := call.gateway.runs.get(key, request.run_id):
        run.starter = call.client
    return {"runId": request.run_id, "status": "started"}


class AbortParams(Params):
    session_key: Key
    run_id: Name | None = None
    agent_id: Name | None = None


@method("chat.abort", WRITE)
def abort(call: Call, params: AbortParams) -> "asyncio.Future[Any]":
    writer, key, _ = call.locate(params.session_key, params.agent_id)
    runs = call.gateway.runs
    named = runs.get(key, params.run_id or "")

    def is_foreign(store: Store) -> bool:
        if named:
            return named.starter not in (None, call.client)
        return bool(writer.gateway_id) and params.run_id in remote_runs.unfinished(store, key)

    def job(batch: WriteBatch) -> dict[str, Any]:
        if ADMIN not in call.scopes and is_foreign(batch.store):
            raise InvalidInputError(f"another client began this run, so stopping it needs {ADMIN}")
        running = runs.active.get((writer, key))
        stopped = commands.abort(batch, key, params.run_id, running.id if running else None)
        return {"ok": True, "aborted": bool(stopped), "runIds": stopped}

    return writer.write(job)
