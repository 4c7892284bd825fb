"""The methods that create and change sessions."""

from asyncio import Future
from functools import partial
from typing import Annotated, Any, Literal
from uuid import NAMESPACE_OID, uuid5

from msgspec import UNSET, Meta, Raw, UnsetType

from _fastcore.ids import new_id
from _fastcore.keys import trim
from openclaw import limits
from openclaw.client.protocol import ADMIN, WRITE, Params
from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.engine.inbound import clients
from openclaw.engine.run_requests import RunRequest
from openclaw.engine.uploads import ReceivedFiles, Upload
from openclaw.engine.writer import StoreWriter
from openclaw.errors import InvalidInputError, TurnRunningError
from openclaw.gateway.methods.call import Call, Key, KeyParams, Name, Thinking, method
from openclaw.sessions import jsontext

Label = Annotated[str, Meta(min_length=1, max_length=limits.LABEL_CHARS_MAX)]


def _described(call: Call, session: commands.SessionState, agent: str) -> dict[str, Any]:
    provider, model = call.gateway.rules.models.resolve(agent, session.entry)
    resolved = {"modelProvider": provider, "model": model}
    entry = Raw(jsontext.mend(session.narrow))
    return {"ok": True, "key": session.key, "entry": entry, "resolved": resolved}


class CreateParams(Params):
    key: Key | None = None
    agent_id: Name | None = None
    label: Label | None = None
    model: Name | None = None
    parent_session_key: Key | None = None
    fork: bool = False
    incognito: bool = False
    message: str = ""
    idempotency_key: Name | None = None
    display_name: Label | None = None
    category: Label | None = None
    thinking_level: Thinking | None = None
    attachments: tuple[Upload, ...] = ()


@method("sessions.create", WRITE)
def create(call: Call, params: CreateParams) -> "Future[Any]":
    gateway = call.gateway
    parent = call.locate(params.parent_session_key, None) if params.parent_session_key else None
    named_agent = params.agent_id or (parent[2] if parent and not params.key else None)
    # A child of an incognito session would otherwise write its parent's key, or text, to disk.
    is_incognito = params.incognito or bool(parent and parent[0].is_incognito)
    # A repeated request names the same session and the same run.
    name = str(uuid5(NAMESPACE_OID, params.idempotency_key)) if params.idempotency_key else new_id()
    new_key = f"dashboard:incognito-{name}" if is_incognito else f"dashboard:{name}"
    writer, key, agent = call.locate(params.key or new_key, named_agent)
    if writer.is_incognito != is_incognito:
        problem = "incognito goes with a key dashboard:incognito-<name>, or with none"
        raise InvalidInputError(problem)
    if params.fork and not (parent and parent[0] is writer):
        raise InvalidInputError("fork needs a parentSessionKey of the same agent and kind")
    model = gateway.rules.models.choose(params.model) if params.model else None
    if params.thinking_level:
        call.require_admin()
    given = {
        "displayName": params.display_name,
        "category": params.category,
        "thinkingLevel": params.thinking_level,
    }
    received = ReceivedFiles(params.attachments)

    def job(batch: WriteBatch) -> dict[str, Any]:
        commands.create(
            batch,
            key,
            agent,
            label=params.label,
            model=model,
            parent_key=parent[1] if parent else None,
            forks=params.fork,
            is_incognito=is_incognito,
            require_admin=call.require_admin,
        )
        if fields := {field: value for field, value in given.items() if value}:
            commands.patch(batch, key, fields)
        run: dict[str, Any] = {"runStarted": False}
        if trim(params.message) or received.files:
            run = {"runStarted": True, "runId": name}
            request = RunRequest(run_id=name, agent_id=agent, text=params.message)
            accept = partial(
                clients.accept_message,
                key=key,
                request=request,
                require_admin=call.require_admin,
                received=received,
            )
            clients.accept_once(batch, key, request, accept)
        session = commands.describe(batch, key)
        return _described(call, session, agent) | {"sessionId": session.entry.session_id, **run}

    return writer.write(job, key)


class PatchParams(KeyParams):
    expected_session_id: Name | None = None
    keep_time: bool = False
    label: Label | UnsetType | None = UNSET
    category: Label | UnsetType | None = UNSET
    icon: Label | UnsetType | None = UNSET
    pinned: bool | UnsetType = UNSET
    archived: bool | UnsetType = UNSET
    unread: bool | UnsetType = UNSET
    model: Name | UnsetType | None = UNSET
    thinking_level: Thinking | UnsetType | None = UNSET
    verbose_level: Literal["off", "on", "full"] | UnsetType | None = UNSET
    send_policy: Literal["allow", "deny"] | UnsetType | None = UNSET
    response_usage: Literal["off", "on", "tokens", "full"] | UnsetType | None = UNSET
    group_activation: Literal["mention", "always"] | UnsetType | None = UNSET
    reasoning_level: Name | UnsetType | None = UNSET
    trace_level: Name | UnsetType | None = UNSET


@method("sessions.patch", WRITE)
def patch(call: Call, params: PatchParams) -> "Future[Any]":
    settings = {
        "thinkingLevel": params.thinking_level,
        "verboseLevel": params.verbose_level,
        "sendPolicy": params.send_policy,
        "responseUsage": params.response_usage,
        "groupActivation": params.group_activation,
        "reasoningLevel": params.reasoning_level,
        "traceLevel": params.trace_level,
    }
    if params.model is not UNSET or any(value is not UNSET for value in settings.values()):
        call.require(ADMIN)
    writer, key, agent = call.locate(params.key, params.agent_id)
    given = settings | {"category": params.category, "icon": params.icon}
    plain: dict[str, Any] = {name: value for name, value in given.items() if value is not UNSET}
    models = call.gateway.rules.models
    model = models.choose(params.model) if isinstance(params.model, str) else params.model

    def job(batch: WriteBatch) -> dict[str, Any]:
        try:
            session = commands.patch(
                batch,
                key,
                plain,
                label=params.label,
                model=model,
                pinned=params.pinned,
                archived=params.archived,
                unread=params.unread,
                expected_session_id=params.expected_session_id,
                create_under=agent,
                keeps_time=params.keep_time,
            )
        except TurnRunningError as error:  # Node's clients expect this code.
            raise InvalidInputError(str(error)) from None
        return _described(call, session, agent)

    return writer.write(job, key)


class ResetParams(KeyParams):
    reason: Literal["new", "reset"] = "reset"
    expected_session_id: Name | None = None


@method("sessions.reset", ADMIN)
def reset(call: Call, params: ResetParams) -> "Future[Any]":
    writer, key, agent = call.locate(params.key, params.agent_id)
    if writer.is_incognito:
        return end_incognito(writer, key)

    def job(batch: WriteBatch) -> dict[str, Any]:
        if params.expected_session_id:
            current = commands.describe(batch, key).entry.session_id
            commands.check_expected(current, params.expected_session_id)
        session = commands.reset(batch, key, params.reason, stop_turn=True, create_under=agent)
        return _described(call, session, agent)

    return writer.write(job, key)


def end_incognito(writer: StoreWriter, key: str) -> "Future[Any]":
    def job(batch: WriteBatch) -> dict[str, Any]:
        was_there = commands.end_incognito(batch, key)
        return {"ok": True, "key": key, "deleted": was_there, "archived": []}

    return writer.write(job, key)
