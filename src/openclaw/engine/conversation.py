"""What happens to a session when someone writes in it, from a chat network or a client."""

from msgspec.structs import replace

from _fastcore import flags
from openclaw import limits
from openclaw.engine import queue
from openclaw.engine.batch import Work
from openclaw.engine.draft import Draft
from openclaw.engine.inbound import reports
from openclaw.engine.notifications import Changed, Disowned
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import Ticket
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.sessions import freshness
from openclaw.sessions.entry import Entry, Route
from openclaw.sessions.send_policy import may_send
from openclaw.sessions.slash_commands import Ask, Reset, Send
from openclaw.store import history
from openclaw.store.types import Query

_SEND_SETTINGS = {"on": "allow", "off": "deny", "inherit": None}


def refuse_if_archived(draft: Draft) -> None:
    if draft.is_archived:
        raise InvalidInputError(f"{draft.key} is archived: unarchive it first")


def may_reply(rules: Rules, draft: Draft, channel: str | None) -> bool:
    policy, entry = rules.settings.session.send_policy, draft.entry
    return may_send(policy, draft.key, entry.send_policy, channel, entry.chat_type)


def last_route(draft: Draft | None) -> Route | None:
    """Where a reply goes that answers no message."""
    route = next(iter(own_routes(draft.entry)), None) if draft else None
    return route if route and route.channel and route.to else None


def own_routes(entry: Entry) -> list[Route]:
    return [
        each for each in (entry.docked_route, entry.delivery and entry.delivery.context) if each
    ]


def open_as_is(work: Work, key: str) -> tuple[Draft, bool]:
    """The session for a message, and whether it is made for it."""
    draft = work.find(key)
    if draft is None:
        draft = work.create(key)
        work.news.append(Changed(draft.row(), "create"))
        return draft, True
    refuse_if_archived(draft)
    return draft, False


def open_fresh(work: Work, rules: Rules, key: str, kind: str, channel: str) -> tuple[Draft, bool]:
    """The same for a person's message, which starts a session anew that is over."""
    draft, is_new = open_as_is(work, key)
    if is_new or draft.flags & (flags.LOCKED | flags.RUNNING | flags.INCOGNITO):
        return draft, is_new
    policy = rules.reset_policy(kind, channel)
    if freshness.judge(policy, draft.entry, draft.updated_at, work.now).fresh:
        return draft, False
    restart(work, draft, "reset")
    return draft, True


def restart(work: Work, draft: Draft, reason: str) -> None:
    queue.abandon(work, draft)
    work.news.append(Disowned(draft.key))
    draft.restart()
    work.news.append(Changed(draft.row(), reason))


def end_incognito(work: Work, key: str) -> bool:
    """Whether there was such a session."""
    if draft := work.find(key):
        queue.abandon(work, draft)
        work.news += (Disowned(key), Changed(draft.row(), "delete"))
        work.erase(draft)
    return bool(draft)


def fork(work: Work, parent_key: str, draft: Draft) -> None:
    parent = work.find(parent_key)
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
    work: Work, rules: Rules, draft: Draft, ticket: Ticket, command: Reset | Send | Ask | None
) -> str | None:
    """Obey a message's command, or queue it. Gives the answer, if that takes no run."""
    if isinstance(command, Ask) and command.is_bare and not queue.is_busy(draft):
        command = None
    if isinstance(command, Reset) and command.first_message and not draft.flags & flags.LOCKED:
        _obey_reset(work, draft, command)
        ticket, command = replace(ticket, text=command.first_message, is_new=True), None
    if command is None:
        queue.submit(work, draft, ticket, rules.turns.messages.queue)
        return None
    note_command(draft, ticket.text)
    if isinstance(command, Reset):
        return _obey_reset(work, draft, command)
    if isinstance(command, Send):
        return _obey_send(draft, command)
    return _answer(work, rules, draft, ticket, command)


def note_command(draft: Draft, text: str) -> None:
    """A command is kept like any message, but as an event that no model sees."""
    draft.add_event("custom", customType="command", data={"text": text})


def _obey_reset(work: Work, draft: Draft, command: Reset) -> str:
    if draft.flags & flags.LOCKED:
        return "This session's model is locked, so it cannot be reset."
    if draft.head or draft.messages:  # one that has only just begun needs no second start
        restart(work, draft, "reset" if command.trigger == "/reset" else "new")
    if command.model:
        draft.touch(providerOverride=command.model[0], modelOverride=command.model[1])
    if command.trigger == "/reset":
        return "✅ Session reset."
    return "✅ New session started." + (
        f" Model: {'/'.join(command.model)}" if command.model else ""
    )


def _obey_send(draft: Draft, command: Send) -> str:
    if command.setting not in _SEND_SETTINGS:
        return "Write /send on, /send off or /send inherit."
    draft.touch(sendPolicy=_SEND_SETTINGS[command.setting])
    return f"Send policy set to {command.setting}."


def _answer(work: Work, rules: Rules, draft: Draft, ticket: Ticket, command: Ask) -> str | None:
    if command.name == "status":
        return reports.status(rules, draft, ticket.agent_id, len(work.waiting(draft)))
    if command.name == "context":
        return reports.context(rules, draft, ticket)
    if command.name == "export-trajectory":
        if draft.flags & (flags.INCOGNITO | flags.GROUP_KIND):
            return "A trajectory is not exported from a group or an incognito session."
        order = replace(ticket, kind="export", text=command.argument)
    else:
        queue.halt(work, draft)
        if command.name == "stop":
            work.news.append(Disowned(draft.key))
            children = Query(parent=draft.key, with_flags=flags.RUNNING | flags.SPAWNED)
            has_stopped = queue.is_busy(draft) or work.store.count(children)
            return "Stopped." if has_stopped else "Nothing is running."
        order = replace(ticket, kind="compact", text=command.argument)
    queue.submit(work, draft, order, rules.turns.messages.queue)
    return None


def queue_notice(draft: Draft, text: str) -> None:
    """For the next turn. It is no interaction, so it keeps no session fresh."""
    refuse_if_archived(draft)
    notices = draft.entry.pending_notices
    if notices[-1:] != (text,):
        notices = (*notices, text)[-limits.NOTICES_MAX :]
    draft.touch(pendingNotices=notices)
