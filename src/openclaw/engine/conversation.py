"""What happens to a session when someone writes in it, from a chat network or a client."""

from msgspec.structs import replace

from _fastcore import flags
from openclaw import limits
from openclaw.engine import queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.inbound import reports
from openclaw.engine.notifications import SessionChanged, StopChildren
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.sessions import freshness
from openclaw.sessions.entry import Entry, Route
from openclaw.sessions.send_policy import may_send
from openclaw.sessions.slash_commands import NamedCommand, ResetCommand, SendCommand
from openclaw.store import history
from openclaw.store.types import Query

_SEND_SETTINGS = {"on": "allow", "off": "deny", "inherit": None}


def refuse_if_archived(draft: SessionDraft) -> None:
    if draft.is_archived:
        raise InvalidInputError(f"{draft.key} is archived: unarchive it first")


def may_reply(rules: Rules, draft: SessionDraft, channel: str | None) -> bool:
    policy, entry = rules.settings.session.send_policy, draft.entry
    return may_send(policy, draft.key, entry.send_policy, channel, entry.chat_type)


def last_route(draft: SessionDraft | None) -> Route | None:
    """Where a reply goes that answers no message."""
    route = next(iter(own_routes(draft.entry)), None) if draft else None
    return route if route and route.channel and route.to else None


def own_routes(entry: Entry) -> list[Route]:
    return [
        each for each in (entry.docked_route, entry.delivery and entry.delivery.context) if each
    ]


def open_as_is(batch: WriteBatch, key: str) -> tuple[SessionDraft, bool]:
    """The session for a message, and whether it is made for it."""
    draft = batch.find(key)
    if draft is None:
        draft = batch.create(key)
        batch.notifications.append(SessionChanged(draft.row(), "create"))
        return draft, True
    refuse_if_archived(draft)
    return draft, False


def open_fresh(
    batch: WriteBatch, rules: Rules, key: str, kind: str, channel: str
) -> tuple[SessionDraft, bool]:
    """The same for a person's message, which starts a session anew that is over."""
    draft, is_new = open_as_is(batch, key)
    if is_new or draft.flags & (flags.LOCKED | flags.RUNNING | flags.INCOGNITO):
        return draft, is_new
    policy = rules.reset_policy(kind, channel)
    if freshness.judge(policy, draft.entry, draft.updated_at, batch.now).fresh:
        return draft, False
    restart(batch, draft, "reset")
    return draft, True


def restart(batch: WriteBatch, draft: SessionDraft, reason: str) -> None:
    queue.kill_run(batch, draft)
    batch.notifications.append(StopChildren(draft.key))
    draft.restart()
    batch.notifications.append(SessionChanged(draft.row(), reason))


def end_incognito(batch: WriteBatch, key: str) -> bool:
    """Whether there was such a session."""
    if draft := batch.find(key):
        queue.kill_run(batch, draft)
        batch.notifications += (StopChildren(key), SessionChanged(draft.row(), "delete"))
        batch.erase(draft)
    return bool(draft)


def fork(batch: WriteBatch, parent_key: str, draft: SessionDraft) -> None:
    parent = batch.find(parent_key)
    if parent is None:
        raise NotFoundError(f"there is no session {parent_key} to fork")
    page = history.page(parent.events(), limits.HISTORY_MESSAGES_MAX * 100)
    if page.has_more or page.has_stand_in:
        raise InvalidInputError(
            f"{parent_key} is over {limits.HISTORY_BYTES_MAX >> 20} MiB: compact it first"
        )
    draft.add_messages(page.messages)
    draft.change(forkedFromParent=True)


def take(
    batch: WriteBatch,
    rules: Rules,
    draft: SessionDraft,
    request: RunRequest,
    command: ResetCommand | SendCommand | NamedCommand | None,
) -> str | None:
    """Obey a message's command, or queue it. Gives the answer, if that takes no run."""
    if isinstance(command, NamedCommand) and command.is_bare and not queue.is_running(draft):
        command = None
    if (
        isinstance(command, ResetCommand)
        and command.first_message
        and not draft.flags & flags.LOCKED
    ):
        _obey_reset(batch, draft, command)
        request, command = replace(request, text=command.first_message, is_new=True), None
    if command is None:
        queue.submit(batch, draft, request, rules.turns.messages.queue)
        return None
    note_command(draft, request.text)
    if isinstance(command, ResetCommand):
        return _obey_reset(batch, draft, command)
    if isinstance(command, SendCommand):
        return _obey_send(draft, command)
    return _answer(batch, rules, draft, request, command)


def note_command(draft: SessionDraft, text: str) -> None:
    """A command is kept like any message, but as an event that no model sees."""
    draft.add_event("custom", customType="command", data={"text": text})


def _obey_reset(batch: WriteBatch, draft: SessionDraft, command: ResetCommand) -> str:
    if draft.flags & flags.LOCKED:
        return "This session's model is locked, so it cannot be reset."
    if draft.head or draft.messages:  # one that has only just begun needs no second start
        restart(batch, draft, "reset" if command.trigger == "/reset" else "new")
    if command.model:
        draft.touch(providerOverride=command.model[0], modelOverride=command.model[1])
    if command.trigger == "/reset":
        return "✅ Session reset."
    return "✅ New session started." + (
        f" Model: {'/'.join(command.model)}" if command.model else ""
    )


def _obey_send(draft: SessionDraft, command: SendCommand) -> str:
    if command.setting not in _SEND_SETTINGS:
        return "Write /send on, /send off or /send inherit."
    draft.touch(sendPolicy=_SEND_SETTINGS[command.setting])
    return f"Send policy set to {command.setting}."


def _answer(
    batch: WriteBatch, rules: Rules, draft: SessionDraft, request: RunRequest, command: NamedCommand
) -> str | None:
    if command.name == "status":
        return reports.status(rules, draft, request.agent_id, len(batch.waiting(draft)))
    if command.name == "context":
        return reports.context(rules, draft, request)
    if command.name == "export-trajectory":
        if draft.flags & (flags.INCOGNITO | flags.GROUP_KIND):
            return "A trajectory is not exported from a group or an incognito session."
        order = replace(request, kind="export", text=command.argument)
    else:
        queue.stop(batch, draft)
        if command.name == "stop":
            batch.notifications.append(StopChildren(draft.key))
            children = Query(parent=draft.key, with_flags=flags.RUNNING | flags.SPAWNED)
            has_stopped = queue.is_running(draft) or batch.store.count(children)
            return "Stopped." if has_stopped else "Nothing is running."
        order = replace(request, kind="compact", text=command.argument)
    queue.submit(batch, draft, order, rules.turns.messages.queue)
    return None


def queue_notice(draft: SessionDraft, text: str) -> None:
    """For the next turn. It is no interaction, so it keeps no session fresh."""
    refuse_if_archived(draft)
    notices = draft.entry.pending_notices
    if notices[-1:] != (text,):
        notices = (*notices, text)[-limits.NOTICES_MAX :]
    draft.touch(pendingNotices=notices)
