"""One turn at a time in a session, in the order of arrival.

A session is busy while its status is `running`. The status and the inbox change in the same commit
as the transcript, so after a crash each message is in either the inbox or the transcript.
"""

from itertools import takewhile

import msgspec
from msgspec.structs import replace

from openclaw import limits
from openclaw.engine.batch import WriteBatch
from openclaw.engine.delivery import may_reply
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import RunEnded, RunQueued, RunReady, SessionChanged, StopRun
from openclaw.engine.run_requests import (
    CLIENT_CHANNEL,
    ResumableTurn,
    RunRequest,
    RunResult,
)
from openclaw.errors import BusyError
from openclaw.sessions import jsontext
from openclaw.sessions.entry import ActiveRun
from openclaw.sessions.events import UNANSWERED
from openclaw.sessions.lifecycle import KILLED

_MUST_MATCH_TO_MERGE = ("route", "is_private", "gateway_id", "options")
_SENT = "sent-in-background"  # the type of the event for a reply that another session has sent


def _mode(batch: WriteBatch, request: RunRequest) -> str:
    if request.is_background:
        return "followup"
    settings = batch.rules.turns.messages.queue
    channel = request.route.channel if request.route else CLIENT_CHANNEL
    return settings.by_channel.get(channel or "", settings.mode)


def submit(batch: WriteBatch, draft: SessionDraft, request: RunRequest) -> None:
    request.gateway_id = batch.gateway_id
    if not draft.is_running:
        _begin(batch, draft, [request])
        return
    if request.kind == "turn" and _mode(batch, request) == "interrupt":
        stop(batch, draft)
    waiting = batch.waiting(draft)
    turns, cap = sum(each.kind != "note" for each in waiting), batch.rules.turns.messages.queue.cap
    is_over_cap = turns >= cap and request.kind != "note" and not request.is_uncapped
    if is_over_cap or len(waiting) >= limits.WAITING_MESSAGES_MAX:
        raise BusyError(
            f"the queue of {draft.key} is full (messages.queue.cap): send it again later"
        )
    draft.waiting = (*waiting, request)
    if request.kind != "note":
        batch.notifications.append(RunQueued(draft.key, request))
        batch.notifications.append(SessionChanged(draft.row(), "queued"))


def _record(draft: SessionDraft, request: RunRequest) -> None:
    if request.kind in ("turn", "note") and not request.is_continuation:
        if draft.entry.unseen_replies and not request.is_background:
            for text in draft.entry.unseen_replies:
                draft.add_event("custom_message", customType=_SENT, content=text, display=True)
            draft.change(unseenReplies=None)
        message = {"role": "user", "content": request.text, "timestamp": draft.now}
        draft.add_message(message | request.fields, request.sender)
        if request.is_stopped:
            draft.add_event("custom", customType=UNANSWERED, data={"status": "aborted"})


def _begin(batch: WriteBatch, draft: SessionDraft, requests: list[RunRequest]) -> None:
    """Record the requests' messages, and start a run for the last request unless it is a note."""
    for request in requests:
        _record(draft, request)
    *earlier, request = requests
    if request.kind == "note":
        return
    merged_runs = tuple((each.run_id, each.receipt) for each in earlier)
    resumable = None
    # A client of the OpenAI endpoint has no way to collect an answer later.
    if request.kind == "turn" and request.options is None:
        resumable = ResumableTurn(replace(request, text="", fields={}), batch.now, merged_runs)
    start_run(batch, draft, request, merged_runs, resumable)


def start_run(
    batch: WriteBatch,
    draft: SessionDraft,
    request: RunRequest,
    merged_runs: tuple[tuple[str, bytes], ...],
    resumable: ResumableTurn | None,
) -> None:
    # Notices stay in the entry until a turn has succeeded.
    source = batch.peek(request.watched) if request.watched else draft
    notices = source.entry.pending_notices if source and request.kind == "turn" else ()
    awaited = request.route if request.awaits_answer else None
    active = ActiveRun(request.gateway_id, request.run_id) if request.gateway_id else None
    run = {"awaitedRoute": awaited, "activeRun": active, "resumableTurn": resumable}
    draft.touch(status="running", startedAt=batch.now, **run)
    ready = RunReady(draft.key, request, draft.entry.session_id, notices, merged_runs)
    batch.notifications.append(ready)
    batch.notifications.append(SessionChanged(draft.row(), "start", request.run_id))


def start_next(batch: WriteBatch, draft: SessionDraft) -> None:
    """After a run, take requests from the inbox until one of them starts the next run."""
    while (waiting := batch.waiting(draft)) and not draft.is_running:
        first = waiting[0]
        taken = [first]
        if first.kind == "turn" and _mode(batch, first) == "collect":
            taken = list(takewhile(lambda each: _can_merge(first, each), waiting))  # noqa: B023
        draft.waiting = waiting[len(taken) :]
        _begin(batch, draft, taken)


def _can_merge(first: RunRequest, other: RunRequest) -> bool:
    is_alike = all(getattr(other, name) == getattr(first, name) for name in _MUST_MATCH_TO_MERGE)
    return is_alike and other.kind == "turn" and not other.is_background


def stop(
    batch: WriteBatch, draft: SessionDraft, run_id: str | None = None, *, is_asked: bool = False
) -> list[str]:
    """Stop one run or all, keeping their messages. Return the ids of the stopped waiting runs."""
    if not draft.is_running:
        return []
    batch.notifications.append(StopRun(draft.key, run_id))
    turn, active = resumable_turn(draft), draft.entry.active_run
    running_id = turn.request.run_id if turn else active and active.id
    if run_id in (None, running_id):  # If the gateway dies first, the turn must stay stopped.
        draft.change(resumableTurn=None, awaitedRoute=None)
    kept, stopped = [], []
    for request in batch.waiting(draft):
        if request.kind == "note" or run_id not in (None, request.run_id):
            kept.append(request)
            continue
        stopped.append(request.run_id)
        batch.notifications.append(aborted(draft, request.run_id))
        if request.kind == "turn":
            kept.append(replace(request, kind="note", is_stopped=is_asked))
    draft.waiting = tuple(kept)
    return stopped


def resumable_turn(draft: SessionDraft) -> ResumableTurn | None:
    try:
        return msgspec.json.decode(draft.entry.resumable_turn, type=ResumableTurn)
    except jsontext.UNREADABLE:
        return None


def aborted(draft: SessionDraft, run_id: str) -> RunEnded:
    result = RunResult(status="aborted", session_id=draft.entry.session_id, ended_at=draft.now)
    return RunEnded(draft.key, run_id, result)


def tell_waiting(batch: WriteBatch, draft: SessionDraft, text: str, *, besides: str) -> None:
    """Post a notice to each chat that waits for the running turn, or for a later one."""
    running = resumable_turn(draft)
    requests = [*([running.request] if running else []), *batch.waiting(draft)]
    others = (each for each in requests if each.awaits_answer and each.sender != besides)
    for route in dict.fromkeys(each.route for each in others):
        if route and may_reply(batch.rules, draft, route.channel):
            batch.post(draft.key, text, route)


def kill_run(batch: WriteBatch, draft: SessionDraft) -> None:
    """Mark the running turn as killed, and move the waiting messages into the transcript."""
    if draft.is_running:
        stop(batch, draft)
        record_notes(batch, draft)
        draft.change(**KILLED)


def record_notes(batch: WriteBatch, draft: SessionDraft) -> None:
    """Move the messages that start no run from the front of the inbox into the transcript."""
    waiting = batch.waiting(draft)
    notes = list(takewhile(lambda each: each.kind == "note", waiting))
    for request in notes:
        _record(draft, request)
    draft.waiting = waiting[len(notes) :]
