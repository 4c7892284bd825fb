"""The methods that create and change sessions."""

from asyncio import Future
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, UnsetType

from _fastcore.ids import new_id
from _fastcore.keys import trim
from openclaw import limits
from openclaw.client.protocol import ADMIN, WRITE, Params
from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.engine.inbound import clients
from openclaw.engine.run_requests import RunRequest
from openclaw.engine.writer import StoreWriter
from openclaw.errors import InvalidInputError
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


@method("sessions.create", WRITE)
def create(call: Call, params: CreateParams) -> "Future[Any]":
    gateway = call.gateway
    parent = call.locate(params.parent_session_key, None) if params.parent_session_key else None
    named_agent = params.agent_id or (parent[2] if parent and not params.key else None)
    # A child of an incognito session would otherwise write its parent's key, or text, to disk.
    is_incognito = params.incognito or bool(parent and parent[0].is_incognito)
    new_key = f"dashboard:incognito-{new_id()}" if is_incognito else f"dashboard:{new_id()}"
    writer, key, agent = call.locate(params.key or new_key, named_agent)
    if writer.is_incognito != is_incognito:
        problem = "incognito goes with a key dashboard:incognito-<name>, or with none"
        raise InvalidInputError(problem)
    if params.fork and not (parent and parent[0] is writer):
        raise InvalidInputError("fork needs a parentSessionKey of the same agent and kind")
    model = gateway.rules.models.choose(params.model) if params.model else None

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
        run: dict[str, Any] = {"runStarted": False}
        if trim(params.message):
            run = {"runStarted": True, "runId": new_id()}
            request = RunRequest(run_id=run["runId"], agent_id=agent, text=params.message)
            clients.accept_message(batch, key, request, call.require_admin)
        session = commands.describe(batch, key)
        return _described(call, session, agent) | {"sessionId": session.entry.session_id, **run}

    return writer.write(job, key)


class PatchParams(KeyParams):
    expected_session_id: Name | None = None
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


@method("sessions.patch", WRITE)
def patch(call: Call, params: PatchParams) -> "Future[Any]":
    settings = {
        "thinkingLevel": params.thinking_level,
        "verboseLevel": params.verbose_level,
        "sendPolicy": params.send_policy,
    }
    if params.model is not UNSET or any(value is not UNSET for value in settings.values()):
        call.require(ADMIN)
    writer, key, agent = call.locate(params.key, params.agent_id)
    given = settings | {"category": params.category, "icon": params.icon}
    plain: dict[str, Any] = {name: value for name, value in given.items() if value is not UNSET}
    models = call.gateway.rules.models
    model = models.choose(params.model) if isinstance(params.model, str) else params.model

    def job(batch: WriteBatch) -> dict[str, Any]:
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
        )
        return _described(call, session, agent)

    return writer.write(job, key)


class ResetParams(KeyParams):
    reason: Literal["new", "reset"] = "reset"


@method("sessions.reset", ADMIN)
def reset(call: Call, params: ResetParams) -> "Future[Any]":
    writer, key, agent = call.locate(params.key, params.agent_id)
    if writer.is_incognito:
        return end_incognito(writer, key)

    def job(batch: WriteBatch) -> dict[str, Any]:
        session = commands.reset(batch, key, params.reason, stop_turn=True, create_under=agent)
        return _described(call, session, agent)

    return writer.write(job, key)


def end_incognito(writer: StoreWriter, key: str) -> "Future[Any]":
    def job(batch: WriteBatch) -> dict[str, Any]:
        was_there = commands.end_incognito(batch, key)
        return {"ok": True, "key": key, "deleted": was_there, "archived": []}

    return writer.write(job, key)
