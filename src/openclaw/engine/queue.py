"""One turn at a time in a session, in the order of arrival.

A session is busy while its status is `running`. The status and the inbox change in the same commit
as the transcript, so after a crash each message is in either the inbox or the transcript.
"""

from collections.abc import Collection
from itertools import takewhile

from msgspec.structs import replace

from _fastcore.keys import split
from openclaw import limits
from openclaw.engine.batch import WriteBatch
from openclaw.engine.delivery import may_reply
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import RunEnded, RunQueued, RunReady, SessionChanged, StopRun
from openclaw.engine.run_requests import CLIENT_CHANNEL, CUT_SHORT, RunRequest, RunResult
from openclaw.errors import BusyError
from openclaw.sessions.entry import ActiveRun
from openclaw.sessions.lifecycle import KILLED

_MUST_MATCH_TO_MERGE = ("route", "is_private", "gateway_id")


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
    if len(waiting) >= limits.WAITING_MESSAGES_MAX or (request.kind != "note" and turns >= cap):
        raise BusyError(
            f"the queue of {draft.key} is full (messages.queue.cap): send it again later"
        )
    draft.waiting = (*waiting, request)
    if request.kind != "note":
        batch.notifications.append(RunQueued(draft.key, request))


def _record(draft: SessionDraft, request: RunRequest) -> None:
    if request.kind in ("turn", "note"):
        message = {"role": "user", "content": request.text, "timestamp": draft.now}
        draft.add_message(message | request.fields, request.sender)


def _begin(batch: WriteBatch, draft: SessionDraft, requests: list[RunRequest]) -> None:
    """Record the requests' messages, and start a run for the last request unless it is a note."""
    for request in requests:
        _record(draft, request)
    *earlier, request = requests
    if request.kind == "note":
        return
    # Notices stay in the entry until a turn has succeeded.
    source = batch.peek(request.watched) if request.watched else draft
    notices = source.entry.pending_notices if source and request.kind == "turn" else ()
    awaited = request.route if request.awaits_answer else None
    active = ActiveRun(request.gateway_id, request.run_id) if request.gateway_id else None
    draft.touch(status="running", startedAt=batch.now, awaitedRoute=awaited, activeRun=active)
    merged_runs = tuple((each.run_id, each.receipt) for each in earlier)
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


def stop(batch: WriteBatch, draft: SessionDraft, run_id: str | None = None) -> list[str]:
    """Stop one run or all, keeping their messages. Return the ids of the stopped waiting runs."""
    if not draft.is_running:
        return []
    batch.notifications.append(StopRun(draft.key, run_id))
    kept, stopped = [], []
    for request in batch.waiting(draft):
        if request.kind == "note" or run_id not in (None, request.run_id):
            kept.append(request)
            continue
        stopped.append(request.run_id)
        batch.notifications.append(_aborted(draft, request.run_id))
        if request.kind == "turn":
            kept.append(replace(request, kind="note"))
    draft.waiting = tuple(kept)
    return stopped


def _aborted(draft: SessionDraft, run_id: str) -> RunEnded:
    result = RunResult(status="aborted", session_id=draft.entry.session_id, ended_at=draft.now)
    return RunEnded(draft.key, run_id, result)


def kill_run(batch: WriteBatch, draft: SessionDraft) -> None:
    """Mark the running turn as killed, and move the waiting messages into the transcript."""
    if draft.is_running:
        stop(batch, draft)
        for request in batch.waiting(draft):
            _record(draft, request)
        draft.waiting = ()
        draft.change(**KILLED)


def is_run_lost(batch: WriteBatch, draft: SessionDraft) -> bool:
    """Whether the gateways of a running session's turn and of its waiting messages are all gone."""
    active = draft.entry.active_run
    gateways = {active.gateway_id if active else 0, *(r.gateway_id for r in batch.waiting(draft))}
    return gateways.isdisjoint(batch.store.live_gateways())


def end_lost_run(batch: WriteBatch, draft: SessionDraft, alive: Collection[int] = ()) -> None:
    """End a crashed gateway's run. Each waiting chat is told, unless its gateway is in `alive`."""
    lost = [each for each in batch.waiting(draft) if each.gateway_id not in alive]
    waiting = (each.route for each in lost if each.awaits_answer)
    for route in dict.fromkeys([draft.entry.awaited_route, *waiting]):
        if route and may_reply(batch.rules, draft, route.channel):
            batch.post(draft.key, f"⚠️ {CUT_SHORT}", route)
    if active := draft.entry.active_run:
        batch.notifications += (StopRun(draft.key, active.id), _aborted(draft, active.id))
    for request in lost:
        stop(batch, draft, request.run_id)
    draft.change(**KILLED)
    _tell_parent(batch, draft)
    batch.notifications.append(SessionChanged(draft.row(), "patch"))
    start_next(batch, draft)


def _tell_parent(batch: WriteBatch, child: SessionDraft) -> None:
    """Keep the parent from waiting for ever. A parent in another agent's store cannot be told."""
    key = child.entry.spawned_by
    parent = batch.find(key) if key and split(key)[0] == split(child.key)[0] else None
    if not parent or parent.is_archived:
        return
    # A parent that was reset since is not waiting.
    if (parent.entry.session_started_at or 0) <= (child.entry.session_started_at or batch.now):
        parent.add_notice(f"Sub-agent {child.key} was cut short, and will not report back.")
