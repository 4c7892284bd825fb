"""One turn at a time in a session, in the order of arrival.

A session is busy while its status is `running`. That and its inbox change in the same commit as
its transcript, so a crash finds each message in exactly one of the two.
"""

from itertools import takewhile

from msgspec.structs import replace

from _fastcore import flags
from openclaw import limits
from openclaw.config.turns import Queue
from openclaw.engine.batch import Work
from openclaw.engine.draft import Draft
from openclaw.engine.notifications import Changed, Due, Ended, Halted, Queued
from openclaw.engine.run_requests import CLIENT_CHANNEL, Ending, Ticket
from openclaw.errors import BusyError
from openclaw.sessions.entry import ActiveRun

_ALIKE = ("route", "is_private", "home")


def is_busy(draft: Draft) -> bool:
    return bool(draft.flags & flags.RUNNING)


def _mode(settings: Queue, ticket: Ticket) -> str:
    if ticket.is_background:
        return "followup"
    channel = ticket.route.channel if ticket.route else CLIENT_CHANNEL
    return settings.by_channel.get(channel or "", settings.mode)


def submit(work: Work, draft: Draft, ticket: Ticket, settings: Queue) -> None:
    ticket.home = work.home
    if not is_busy(draft):
        _begin(work, draft, [ticket])
        return
    if ticket.kind == "turn" and _mode(settings, ticket) == "interrupt":
        halt(work, draft)
    waiting = work.waiting(draft)
    turns = sum(each.kind != "note" for each in waiting)
    if len(waiting) >= limits.WAITING_MESSAGES_MAX or (
        ticket.kind != "note" and turns >= settings.cap
    ):
        raise BusyError(
            f"the queue of {draft.key} is full (messages.queue.cap): send it again later"
        )
    draft.waiting = (*waiting, ticket)
    if ticket.kind != "note":
        work.news.append(Queued(draft.key, ticket))


def _record(draft: Draft, ticket: Ticket) -> None:
    if ticket.kind in ("turn", "note"):
        message = {"role": "user", "content": ticket.text, "timestamp": draft.now}
        draft.add_message(message | ticket.fields)


def _begin(work: Work, draft: Draft, tickets: list[Ticket]) -> None:
    """Add their messages. The last of them gets the session, unless it is a note."""
    for ticket in tickets:
        _record(draft, ticket)
    *riders, ticket = tickets
    if ticket.kind == "note":
        return
    # They stay there until a turn has succeeded.
    source = work.find(ticket.watched) if ticket.watched else draft
    notices = source.entry.pending_notices if source and ticket.kind == "turn" else ()
    awaited = ticket.route if ticket.awaits_answer else None
    active = ActiveRun(ticket.home, ticket.run_id) if ticket.home else None
    draft.touch(status="running", startedAt=work.now, awaitedRoute=awaited, activeRun=active)
    work.news.append(
        Due(
            draft.key,
            ticket,
            draft.entry.session_id,
            notices,
            tuple((each.run_id, each.receipt) for each in riders),
        )
    )
    work.news.append(Changed(draft.row(), "start", ticket.run_id))


def advance(work: Work, draft: Draft, settings: Queue) -> None:
    """After a run: let in what has waited, up to and with the next that asks for a turn."""
    while (waiting := work.waiting(draft)) and not is_busy(draft):
        first = waiting[0]
        taken = [first]
        if first.kind == "turn" and _mode(settings, first) == "collect":
            taken = list(takewhile(lambda each: _goes_with(first, each), waiting))  # noqa: B023
        draft.waiting = waiting[len(taken) :]
        _begin(work, draft, taken)


def _goes_with(first: Ticket, other: Ticket) -> bool:
    is_alike = all(getattr(other, name) == getattr(first, name) for name in _ALIKE)
    return is_alike and other.kind == "turn" and not other.is_background


def halt(work: Work, draft: Draft, run_id: str | None = None) -> list[str]:
    """Stop the running turn and those that wait, or just one. Their messages are kept.

    Gives the ids of those that waited.
    """
    if not is_busy(draft):
        return []
    work.news.append(Halted(draft.key, run_id))
    kept, stopped = [], []
    for ticket in work.waiting(draft):
        if ticket.kind == "note" or run_id not in (None, ticket.run_id):
            kept.append(ticket)
            continue
        stopped.append(ticket.run_id)
        ending = Ending(status="aborted", session_id=draft.entry.session_id, ended_at=work.now)
        work.news.append(Ended(draft.key, ticket.run_id, ending))
        kept += [replace(ticket, kind="note")] * (ticket.kind == "turn")
    draft.waiting = tuple(kept)
    return stopped


def abandon(work: Work, draft: Draft) -> None:
    """For a reset, or after a crash: nothing runs any more, and no message waits."""
    if is_busy(draft):
        halt(work, draft)
        for ticket in work.waiting(draft):
            _record(draft, ticket)
        draft.waiting = ()
        mark_killed(draft)


def mark_killed(draft: Draft) -> None:
    draft.change(status="killed", abortedLastRun=True, awaitedRoute=None, activeRun=None)
