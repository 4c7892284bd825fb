"""The methods that create and change sessions."""

from asyncio import Future
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, UnsetType

from _fastcore import flags
from _fastcore.keys import trim
from openclaw import limits
from openclaw.client.protocol import ADMIN, WRITE, Params
from openclaw.engine import conversation, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import SessionChanged
from openclaw.engine.run_requests import RunRequest
from openclaw.engine.writer import StoreWriter
from openclaw.errors import BusyError, InvalidInputError
from openclaw.gateway.methods.call import Call, Key, KeyParams, Name, Thinking, method
from openclaw.gateway.methods.chat import take_message
from openclaw.maintenance import editing
from openclaw.sessions import jsontext
from openclaw.sessions.keys import is_main
from openclaw.sessions.lifecycle import new_id, with_model
from openclaw.sessions.models import Models

Label = Annotated[str, Meta(min_length=1, max_length=limits.LABEL_CHARS_MAX)]


def _described(call: Call, draft: SessionDraft, agent: str) -> dict[str, Any]:
    provider, model = call.gateway.rules.models.resolve(agent, draft.entry)
    resolved = {"modelProvider": provider, "model": model}
    return {
        "ok": True,
        "key": draft.key,
        "entry": Raw(jsontext.mend(draft.narrow)),
        "resolved": resolved,
    }


def _label(batch: WriteBatch, draft: SessionDraft, label: str | None) -> str | None:
    if label is None:
        return None
    if not trim(label):
        raise InvalidInputError("a label cannot be blank; null removes it")
    batch.require_free_label(draft, trim(label))
    return trim(label)


def _model(models: Models, name: str | None) -> dict[str, str | None]:
    return with_model(models.choose(name) if name else None)


def _refuse_if_locked(draft: SessionDraft) -> None:
    if draft.flags & flags.LOCKED:
        raise InvalidInputError("this session's model is locked")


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
    # A child of an incognito session would otherwise write its parent's key, or words, to disk.
    is_incognito = params.incognito or bool(parent and parent[0].is_incognito)
    made_up = f"dashboard:{'incognito-' * is_incognito}{new_id()}"
    writer, key, agent = call.locate(params.key or made_up, named_agent)
    if writer.is_incognito != is_incognito:
        raise InvalidInputError(
            "incognito goes with a key dashboard:incognito-<name>, or with none"
        )
    if params.fork and not (parent and parent[0] is writer):
        raise InvalidInputError("fork needs a parentSessionKey of the same agent and kind")

    def job(batch: WriteBatch) -> dict[str, Any]:
        found = batch.find(key)
        if found is None:
            call.check_configured(agent)
        elif params.model:
            call.require(ADMIN)
            _refuse_if_locked(found)
        draft = found or batch.create(key, is_incognito=is_incognito)
        changes: dict[str, Any] = _model(gateway.rules.models, params.model) if params.model else {}
        if is_incognito:
            changes["incognito"] = True
        if params.label:
            changes["label"] = _label(batch, draft, params.label)
        if parent and not found:
            changes["parentSessionKey"] = parent[1]
            if params.fork:
                conversation.fork(batch, parent[1], draft)
        if changes:
            draft.touch(**changes)
        batch.notifications.append(SessionChanged(draft.row(), "patch" if found else "create"))
        run: dict[str, Any] = {"runStarted": False}
        if trim(params.message):
            run = {"runStarted": True, "runId": new_id()}
            take_message(
                call,
                batch,
                key,
                RunRequest(run_id=run["runId"], agent_id=agent, text=params.message),
            )
        return _described(call, draft, agent) | {"sessionId": draft.entry.session_id, **run}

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
    if params.model is not UNSET:
        plain |= _model(call.gateway.rules.models, params.model)
    if params.archived is True and is_main(call.gateway.rules.settings, key):
        raise InvalidInputError("a main session cannot be archived")

    def job(batch: WriteBatch) -> dict[str, Any]:
        found = batch.find(key)
        editing.check_expected(
            found.entry.session_id if found else None, params.expected_session_id
        )
        draft = found or call.create(batch, key, agent)
        if params.model is not UNSET:
            _refuse_if_locked(draft)
        draft.touch(**plain, **_marks(batch, draft, params))
        batch.notifications.append(SessionChanged(draft.row(), "patch"))
        return _described(call, draft, agent)

    return writer.write(job, key)


def _marks(batch: WriteBatch, draft: SessionDraft, params: PatchParams) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if params.label is not UNSET:
        changes["label"] = _label(batch, draft, params.label)
    is_archived = draft.is_archived if params.archived is UNSET else params.archived
    if params.pinned is True and is_archived:
        raise InvalidInputError("an archived session cannot be pinned: unarchive it first")
    if params.pinned is not UNSET:
        changes["pinnedAt"] = (draft.entry.pinned_at or batch.now) if params.pinned else None
    if is_archived != draft.is_archived:
        if queue.is_running(draft):
            raise BusyError("a turn is running in this session: wait for it, or use chat.abort")
        changes |= editing.archiving(is_archived, batch.now)
    if params.unread is not UNSET:
        changes["markedUnreadAt"] = batch.now if params.unread else None
    return changes


class ResetParams(KeyParams):
    reason: Literal["new", "reset"] = "reset"


@method("sessions.reset", ADMIN)
def reset(call: Call, params: ResetParams) -> "Future[Any]":
    writer, key, agent = call.locate(params.key, params.agent_id)
    if writer.is_incognito:
        return end_incognito(writer, key)

    def job(batch: WriteBatch) -> dict[str, Any]:
        draft = batch.find(key) or call.create(batch, key, agent)
        if draft.flags & flags.LOCKED:
            raise InvalidInputError("this session's model is locked, so it cannot be reset")
        conversation.restart(batch, draft, params.reason)
        return _described(call, draft, agent)

    return writer.write(job, key)


def end_incognito(writer: StoreWriter, key: str) -> "Future[Any]":
    def job(batch: WriteBatch) -> dict[str, Any]:
        was_there = conversation.end_incognito(batch, key)
        return {"ok": True, "key": key, "deleted": was_there, "archived": []}

    return writer.write(job, key)
