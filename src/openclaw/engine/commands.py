"""Every rule about changing a session. A command is a job for a `WriteBatch`.

RPC, CLI and library only translate arguments and errors. Where they differ on purpose, the command
has a named parameter for it. A command that raises has changed nothing.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Literal, Protocol, TypeVar

from msgspec import UNSET, Raw, UnsetType

from _fastcore import flags
from _fastcore.keys import classify, trim
from openclaw import limits
from openclaw.config.settings import Settings
from openclaw.engine import delivery, lost_runs, messages, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import SessionChanged, StopChildren, chat_message
from openclaw.engine.run_requests import RunRequest
from openclaw.errors import BusyError, InvalidInputError, NotFoundError, TurnRunningError
from openclaw.sessions import freshness, lifecycle
from openclaw.sessions.entry import ActiveRun, Entry
from openclaw.sessions.events import LOCAL_SENDER, active_path
from openclaw.sessions.keys import is_main
from openclaw.sessions.models import Model
from openclaw.store import history, media_use

T = TypeVar("T")
_RESET_NOTICE = "⚠️ the conversation was reset before your message had an answer: send that again"


class SessionState(Protocol):
    """What a caller outside the engine may read of the session that a command has changed."""

    key: str
    entry: Entry
    narrow: bytes  # The entry as JSON, without its bulky fields.


# Guards


def refuse_if_archived(draft: SessionDraft) -> None:
    if draft.is_archived:
        raise InvalidInputError(f"{draft.key} is archived: unarchive it first")


def refuse_if_main(settings: Settings, key: str, change: Literal["archived", "deleted"]) -> None:
    if is_main(settings, key):
        raise InvalidInputError(f"a main session cannot be {change}: reset it")


def refuse_if_running(key: str, is_running: bool) -> None:
    if is_running:
        raise TurnRunningError(
            f"a turn is running in {key}: wait for it, or stop it with chat.abort"
        )


def refuse_unless_may_send(batch: WriteBatch, draft: SessionDraft) -> None:
    if not delivery.may_reply(batch.rules, draft, draft.entry.channel):
        raise InvalidInputError("send blocked by session policy")


def _refuse_if_locked(draft: SessionDraft, change: str) -> None:
    if draft.is_locked:
        raise InvalidInputError(f"the model of {draft.key} is locked, so it cannot be {change}")


def check_expected(session_id: str | None, expected: str | None) -> None:
    if expected not in (None, session_id):
        message = "the session has changed: look it up again"
        raise InvalidInputError(message, reason="session-changed")


def _make_idle(batch: WriteBatch, draft: SessionDraft, *, stop_turn: bool = False) -> None:
    """Mark a turn killed if its gateway is gone. A live turn raises, unless `stop_turn` is set."""
    if draft.is_running and lost_runs.is_lost(batch, draft):
        lost_runs.end(batch, draft)
    elif stop_turn:
        queue.kill_run(batch, draft)
    refuse_if_running(draft.key, draft.is_running)


def _checked_label(batch: WriteBatch, draft: SessionDraft, typed: str) -> str:
    if not (label := trim(typed)):
        raise InvalidInputError("a label cannot be blank; null removes it")
    if label != draft.entry.label and batch.is_label_taken(label, besides=draft.key):
        raise InvalidInputError("another session has this label: choose another")
    return label


# Finding and creating


def new_session(
    batch: WriteBatch, key: str, agent_id: str | None = None, *, is_incognito: bool = False
) -> SessionDraft:
    """An `agent_id` must be configured: an agent that is only on disk gets no new session."""
    batch.rules.config.agent(agent_id)
    bits = classify(key)
    if bits & flags.INCOGNITO and not is_incognito:
        raise InvalidInputError(
            "an incognito session begins only by sessions.create with incognito"
        )
    if not bits & (flags.AGENT_KEYED | flags.GLOBAL | flags.UNKNOWN):
        raise InvalidInputError(f"{key!r} is no session key: write agent:<id>:<name>")
    return batch.create(key)


def _find(batch: WriteBatch, key: str, create_under: str | None = None) -> SessionDraft:
    if draft := batch.find(key):
        return draft
    if create_under is None:
        raise NotFoundError(f"there is no session {key}")
    return new_session(batch, key, create_under)


def open_session(
    batch: WriteBatch, key: str, agent_id: str | None = None
) -> tuple[SessionDraft, bool]:
    """Find or create the session for a message, and say whether it is new."""
    if draft := batch.find(key):
        refuse_if_archived(draft)
        return draft, False
    draft = new_session(batch, key, agent_id)
    batch.notifications.append(SessionChanged(draft.row(), "create"))
    return draft, True


def open_fresh(
    batch: WriteBatch, key: str, kind: str, channel: str, agent_id: str | None = None
) -> tuple[SessionDraft, bool]:
    """Like `open_session`, but reset the session first if the reset policy says so."""
    draft, is_new = open_session(batch, key, agent_id)
    return draft, is_new or _reset_if_expired(batch, draft, kind, channel)


def _reset_if_expired(batch: WriteBatch, draft: SessionDraft, kind: str, channel: str) -> bool:
    if draft.flags & (flags.LOCKED | flags.RUNNING | flags.INCOGNITO):
        return False
    policy = batch.rules.reset_policy(kind, channel)
    if freshness.check_freshness(policy, draft.entry, draft.updated_at, batch.now).fresh:
        return False
    unseen = draft.entry.unseen_replies
    reset(batch, draft.key)
    if unseen:  # The message that causes this reset may well answer them.
        draft.change(unseenReplies=unseen)
    return True


def create(
    batch: WriteBatch,
    key: str,
    agent_id: str,
    *,
    label: str | None,
    model: Model | None,
    parent_key: str | None,
    forks: bool,
    is_incognito: bool,
    require_admin: Callable[[], None],
) -> None:
    """A session that exists takes only the label and the model, and an evicted one comes back."""
    found = batch.find(key)
    if found and model:
        require_admin()
        _refuse_if_locked(found, "changed")
    draft = found or new_session(batch, key, agent_id, is_incognito=is_incognito)
    changes: dict[str, Any] = lifecycle.with_model(model) if model else {}
    if is_incognito:
        changes["incognito"] = True
    if label:
        changes["label"] = _checked_label(batch, draft, label)
    if parent_key and not found:
        changes["parentSessionKey"] = parent_key
        if forks:
            fork(batch, parent_key, draft)
    if changes or draft.packed:
        draft.touch(**changes)
    batch.notifications.append(SessionChanged(draft.row(), "patch" if found else "create"))


def fork(batch: WriteBatch, parent_key: str, draft: SessionDraft) -> None:
    parent = batch.peek(parent_key)
    if parent is None:
        raise NotFoundError(f"there is no session {parent_key} to fork")
    page = history.page(parent.events(), limits.HISTORY_MESSAGES_MAX * 100)
    if page.has_more or page.has_placeholder:
        raise InvalidInputError(
            f"{parent_key} is over {limits.HISTORY_BYTES_MAX >> 20} MiB: compact it first"
        )
    draft.add_messages(page.messages, page.senders)
    batch.share_media(parent_key, draft.key, set(media_use.names_in(draft.lines)))
    draft.change(forkedFromParent=True)


def describe(batch: WriteBatch, key: str) -> SessionState:
    return _find(batch, key)


# The transcript


def append(
    batch: WriteBatch,
    key: str,
    encoded: Sequence[Raw],
    *,
    is_interaction: bool,
    senders: Sequence[str] | None = None,
    is_from_owner: bool = False,
    reset_policy: tuple[str, str] | None = None,
) -> str:
    """Return the session's id. `reset_policy` is the chat kind and channel that select the policy.

    This raises while a turn runs, since the turn's answer must directly follow its question.
    """
    draft, is_new = open_session(batch, key)
    _make_idle(batch, draft)
    if reset_policy and not is_new:
        _reset_if_expired(batch, draft, *reset_policy)
    draft.add_messages(encoded, senders)
    if is_from_owner:
        batch.rules.record_owner(batch.store)
    if is_interaction:
        draft.note_interaction()
    else:
        draft.touch()
    return draft.entry.session_id


def inject(batch: WriteBatch, key: str, text: str) -> str:
    """Add an assistant message to an existing session, even during a turn, and return its id."""
    draft = _find(batch, key)
    refuse_if_archived(draft)
    message = messages.assistant(text, batch.now)
    message_id = draft.add_message(message)
    draft.touch()
    batch.notifications.append(chat_message(key, f"inject-{message_id}", message))
    return message_id


def pop(batch: WriteBatch, key: str, convert: Callable[[dict[str, Any]], T | None]) -> T | None:
    """Remove the last message that `convert` accepts. It stays stored as an abandoned branch."""
    if (draft := batch.find(key)) is None:
        return None
    refuse_if_archived(draft)
    _make_idle(batch, draft)
    path = (event for _, event in active_path(draft.events().lines_backwards))
    for event in path:
        if event.type == "reset":
            break
        if event.is_message and (item := convert(event.parsed_message())) is not None:
            before = next(path, None)
            if before and not before.id:
                raise InvalidInputError(f"{key} has events without ids, so none can be taken back")
            draft.go_back_to(before.id if before else None)
            draft.touch()
            return item
    return None


def reset(
    batch: WriteBatch,
    key: str,
    reason: str = "reset",
    *,
    stop_turn: bool = False,
    create_under: str | None = None,
    by: str = LOCAL_SENDER,
) -> SessionState:
    """Start a new generation. `create_under` is the agent that gets a missing session.

    Anyone but the sender `by` who waits for an answer is told that there will be none.
    """
    draft = _find(batch, key, create_under)
    refuse_if_archived(draft)
    _refuse_if_locked(draft, "reset")
    if draft.flags & flags.INCOGNITO:
        raise InvalidInputError("an incognito session cannot start anew: sessions.reset ends it")
    if stop_turn and draft.is_running:
        queue.tell_waiting(batch, draft, _RESET_NOTICE, besides=by)
    _make_idle(batch, draft, stop_turn=stop_turn)
    draft.restart()
    batch.notifications += (StopChildren(key), SessionChanged(draft.row(), reason))
    return draft


def clear(batch: WriteBatch, key: str) -> None:
    """Reset a session, unless there is none or it has no message."""
    if (draft := batch.peek(key)) and draft.has_messages:
        reset(batch, key)


# The entry


def patch(
    batch: WriteBatch,
    key: str,
    fields: dict[str, Any],
    *,
    label: str | UnsetType | None = UNSET,
    model: Model | UnsetType | None = UNSET,
    pinned: bool | UnsetType = UNSET,
    archived: bool | UnsetType = UNSET,
    unread: bool | UnsetType = UNSET,
    expected_session_id: str | None = None,
    create_under: str | None = None,
    keeps_time: bool = False,
) -> SessionState:
    """`fields` holds the entry fields that no rule guards. None removes a value.

    With `keeps_time`, the session keeps its `updatedAt`, and so its place in lists.
    """
    if archived is True:
        refuse_if_main(batch.rules.settings, key, "archived")
    found = batch.find(key)
    check_expected(found.entry.session_id if found else None, expected_session_id)
    draft, changes = found or _find(batch, key, create_under), dict(fields)
    if model is not UNSET:
        _refuse_if_locked(draft, "changed")
        changes |= lifecycle.with_model(model)
    if label is not UNSET:
        changes["label"] = None if label is None else _checked_label(batch, draft, label)
    is_archived = draft.is_archived if archived is UNSET else archived
    if pinned is True and is_archived:
        raise InvalidInputError("an archived session cannot be pinned: unarchive it first")
    if pinned is not UNSET:
        changes["pinnedAt"] = (draft.entry.pinned_at or batch.now) if pinned else None
    if is_archived != draft.is_archived:
        _make_idle(batch, draft)
        changes |= lifecycle.archived(batch.now) if is_archived else lifecycle.UNARCHIVED
    if unread is not UNSET:
        changes["markedUnreadAt"] = batch.now if unread else None
    if keeps_time and draft.head and not draft.packed:
        if archived is False or pinned is False:  # Or the next cleanup could take it at once.
            batch.store.note_restored([draft.head.id], batch.now)
        draft.change(**changes)
    else:
        draft.touch(**changes)
    batch.notifications.append(SessionChanged(draft.row(), "patch"))
    return draft


def set_archived(batch: WriteBatch, key: str, archived: bool) -> bool:
    """Return False, and change nothing, if the session is already in that state."""
    if (draft := batch.peek(key)) and draft.is_archived == archived:
        return False
    _find(batch, key)
    patch(batch, key, {}, archived=archived)
    return True


def set_model(batch: WriteBatch, key: str, model: Model | None) -> None:
    """Set the model for a tool call, which unlike an operator cannot change an archived session."""
    refuse_if_archived(_find(batch, key))
    patch(batch, key, {}, model=model)


def give_label(batch: WriteBatch, draft: SessionDraft, label: str) -> None:
    """If the label is taken, the session gets a variant of it."""
    is_taken = partial(batch.is_label_taken, besides=draft.key)
    draft.change(label=lifecycle.unused_label(label, draft.entry.session_id, is_taken))


def queue_notice(batch: WriteBatch, key: str, text: str, agent_id: str | None = None) -> None:
    draft, _ = open_session(batch, key, agent_id)
    draft.add_notice(text)
    if sum(map(len, draft.entry.pending_notices)) > limits.WAITING_NOTICE_CHARS_MAX:
        raise BusyError(f"too many notices wait in {key}: send it again after a turn there")


def note_sent(batch: WriteBatch, key: str, text: str, *, may_create: bool) -> bool:
    """Keep for a session's next message what was sent to its chat. False if there is none."""
    draft = batch.find(key) or (open_session(batch, key)[0] if may_create else None)
    if draft:
        unseen = (*draft.entry.unseen_replies, text)
        draft.change(unseenReplies=unseen[-limits.UNSEEN_REPLIES_MAX :])
    return bool(draft)


# Runs


def request_compaction(batch: WriteBatch, key: str, request: RunRequest | None) -> None:
    """Without a request, this only checks that the transcript may be shortened now."""
    if (draft := batch.peek(key)) and (draft.is_running or (request and draft.has_messages)):
        _make_idle(batch, draft := _find(batch, key))
        if request:
            queue.submit(batch, draft, request)


def abort(batch: WriteBatch, key: str, run_id: str | None, running_id: str | None) -> list[str]:
    """Stop one run or all, and return their ids. `running_id` is this gateway's run, if any."""
    if run_id is None:
        batch.notifications.append(StopChildren(key))
    if not ((draft := batch.peek(key)) and draft.is_running):
        return []
    running_id = running_id or (draft.entry.active_run.id if draft.entry.active_run else None)
    waiting = queue.stop(batch, _find(batch, key), run_id, is_asked=True)
    return [running_id, *waiting] if running_id and run_id in (None, running_id) else waiting


def recover_lost_run(
    batch: WriteBatch,
    key: str,
    run: ActiveRun | None,
    alive: Collection[int] = (),
    *,
    may_resume: bool,
) -> None:
    """Resume or end a run whose gateway is gone, unless the session has moved on meanwhile."""
    if (draft := batch.peek(key)) and draft.is_running and draft.entry.active_run == run:
        draft = _find(batch, key)
        if not (may_resume and lost_runs.resume(batch, draft, alive)):
            lost_runs.end(batch, draft, alive)


# Removing


def prepare_delete(
    batch: WriteBatch,
    key: str,
    expected_session_id: str | None = None,
    archived_only: bool = False,
    *,
    stop_turn: bool = False,
) -> bool:
    """Leave a session live and idle, for `move_to_pack` to take. False if there is none."""
    if (draft := batch.find(key)) is None:
        return False
    refuse_if_main(batch.rules.settings, key, "deleted")
    check_expected(draft.entry.session_id, expected_session_id)
    if archived_only and not draft.is_archived:
        raise InvalidInputError(f"{key} is not archived, and archivedOnly is set")
    _make_idle(batch, draft, stop_turn=stop_turn)
    return True


def end_incognito(batch: WriteBatch, key: str) -> bool:
    """Erase an incognito session, which has no pack to go to. False if there is none."""
    if draft := batch.find(key):
        queue.kill_run(batch, draft)
        batch.notifications += (StopChildren(key), SessionChanged(draft.row(), "delete"))
        batch.erase(draft)
    return bool(draft)
