"""The commit that ends a run: store it, pass on its reply, and let in the next message."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec.structs import replace

from _fastcore.keys import split
from openclaw.agent.context.reading import UNANSWERED
from openclaw.agent.run import Run
from openclaw.agent.turn import Turn
from openclaw.engine import messages, queue
from openclaw.engine.batch import Work
from openclaw.engine.conversation import may_reply, queue_notice
from openclaw.engine.draft import Draft
from openclaw.engine.notifications import Changed, Due, Ended, Halted
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import Ending, Ticket, decode_ending
from openclaw.store.chunks import Chunk

CUT_SHORT = "the gateway stopped before it had answered: send that again"
_STATUS = {"ok": "done", "error": "failed", "aborted": "killed"}


def conclude(
    rules: Rules, turn: Turn, due: Due, found: Ending, traces: tuple[Chunk, ...], work: Work
) -> None:
    run, draft = turn.run, turn.own_draft(work)
    ending = replace(found, ended_at=work.now, is_new=run.ticket.is_new)
    if draft:
        draft.traces += traces
        _store_turn(draft, turn, ending)
        if ending.status == "ok" and due.notices:
            _drop_notices(work.find(run.ticket.watched or run.key), due.notices)
        _deliver(work, rules, draft, run, ending)
        work.news.append(Changed(draft.row(), "end", run.id))
        if run.ticket.receipt:
            receipt = msgspec.json.encode(replace(ending, message=None))
            work.add_receipt(run.ticket.receipt, run.key, receipt)
    else:
        aborted = Ending(status="aborted", session_id=due.session_id, ended_at=work.now)
        ending = _stored_already(work, run) or aborted
    for rider, digest in due.riders:
        shared = replace(ending, replies=[], is_new=False)
        work.news.append(Ended(run.key, rider, shared))
        if digest and draft:
            work.add_receipt(digest, run.key, msgspec.json.encode(replace(shared, message=None)))
    work.news.append(Ended(run.key, run.id, ending))
    if draft:
        queue.advance(work, draft, rules.turns.messages.queue)


def _stored_already(work: Work, run: Run) -> Ending | None:
    """A commit that seemed to fail, as a database server went down, may have counted."""
    body = run.ticket.receipt and work.receipt(run.ticket.receipt, run.key)
    ending = decode_ending(body) if body else None
    return ending if ending and ending.ended_at else None


def conclude_lost(rules: Rules, work: Work, draft: Draft, alive: Collection[int] = ()) -> None:
    """After a crash. Whoever was waiting in a chat is told, unless their gateway is `alive`."""
    lost = [each for each in work.waiting(draft) if each.home not in alive]
    waiting = (each.route for each in lost if each.awaits_answer)
    for route in dict.fromkeys([draft.entry.awaited_route, *waiting]):
        if route and may_reply(rules, draft, route.channel):
            work.post(draft.key, messages.letter(draft.key, f"⚠️ {CUT_SHORT}", route))
    if active := draft.entry.active_run:
        ending = Ending(status="aborted", session_id=draft.entry.session_id, ended_at=work.now)
        work.news += (Halted(draft.key, active.id), Ended(draft.key, active.id, ending))
    for ticket in lost:
        queue.halt(work, draft, ticket.run_id)
    queue.mark_killed(draft)
    _tell_parent(work, draft)
    work.news.append(Changed(draft.row(), "patch"))
    queue.advance(work, draft, rules.turns.messages.queue)


def _drop_notices(draft: Draft | None, told: tuple[str, ...]) -> None:
    if draft:
        left = [each for each in draft.entry.pending_notices if each not in told]
        draft.change(pendingNotices=left or None)


def _tell_parent(work: Work, child: Draft) -> None:
    """Or its model would wait for the result for ever. Another agent's store is out of reach."""
    key = child.entry.spawned_by
    parent = work.find(key) if key and split(key)[0] == split(child.key)[0] else None
    if parent and not parent.is_archived:
        queue_notice(parent, f"Sub-agent {child.key} was cut short, and will not report back.")


def _words(ticket: Ticket, ending: Ending) -> str:
    if ending.status == "ok":
        return messages.to_deliver(ending.text)
    if ticket.is_background or not ending.error:
        return ""
    # A provider's words are for the operator.
    may_hear = ticket.is_private or ending.is_for_anyone or ticket.kind != "turn"
    return f"⚠️ {ending.error if may_hear else 'The model could not answer. Try again later.'}"


def _deliver(work: Work, rules: Rules, draft: Draft, run: Run, ending: Ending) -> None:
    """To a bridge's request if that is still there; else to the outbox."""
    text, route = _words(run.ticket, ending), run.ticket.route
    if not (text and route and may_reply(rules, draft, route.channel)):
        return
    ending.is_delivered = True
    if run.ticket.is_awaited and (not run.waiters or any(is_there() for is_there in run.waiters)):
        ending.replies = [messages.reply(text, route)]
    else:
        work.post(draft.key, messages.letter(draft.key, text, route))


def _store_turn(draft: Draft, turn: Turn, ending: Ending) -> None:
    for message in turn.added:
        draft.add_message(message)
    changes: dict[str, Any] = {}
    if turn.run.ticket.kind == "turn" and not (turn.is_answered or ending.message):
        draft.add_event("custom", customType=UNANSWERED, data={"status": ending.status})
    if turn.run.ticket.kind == "turn" and turn.added:
        changes = {
            "modelProvider": turn.model[0],
            "model": turn.model[1],
            "contextTokens": turn.window,
        }
        changes["totalTokensFresh"] = any(turn.tokens)
        if any(turn.tokens):
            changes |= {
                "inputTokens": turn.tokens[0],
                "outputTokens": turn.tokens[1],
                "totalTokens": sum(turn.tokens),
            }
    is_aborted = ending.status == "aborted"
    draft.touch(
        status=_STATUS[ending.status],
        endedAt=draft.now,
        awaitedRoute=None,
        activeRun=None,
        abortedLastRun=is_aborted,
        **changes,
    )
