"""One turn at a time in a session, in the order of arrival.

A session is busy while its status is `running`. That and its inbox change in the same commit as
its transcript, so a crash finds each message in exactly one of the two.
"""

from collections.abc import Collection
from itertools import takewhile

from msgspec.structs import replace

from _fastcore.keys import split
from openclaw import limits
from openclaw.engine import messages
from openclaw.engine.batch import WriteBatch
from openclaw.engine.delivery import may_reply
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import RunEnded, RunQueued, RunReady, SessionChanged, StopRun
from openclaw.engine.run_requests import CLIENT_CHANNEL, CUT_SHORT, RunRequest, RunResult
from openclaw.errors import BusyError
from openclaw.sessions.entry import ActiveRun
from openclaw.sessions.lifecycle import KILLED

_ALIKE = ("route", "is_private", "gateway_id")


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
    turns = sum(each.kind != "note" for each in waiting)
    if len(waiting) >= limits.WAITING_MESSAGES_MAX or (
        request.kind != "note" and turns >= batch.rules.turns.messages.queue.cap
    ):
        raise BusyError(
            f"the queue of {draft.key} is full (messages.queue.cap): send it again later"
        )
    draft.waiting = (*waiting, request)
    if request.kind != "note":
        batch.notifications.append(RunQueued(draft.key, request))


def _record(draft: SessionDraft, request: RunRequest) -> None:
    if request.kind in ("turn", "note"):
        message = {"role": "user", "content": request.text, "timestamp": draft.now}
        draft.add_message(message | request.fields)


def _begin(batch: WriteBatch, draft: SessionDraft, requests: list[RunRequest]) -> None:
    """Add their messages. The last of them gets the session, unless it is a note."""
    for request in requests:
        _record(draft, request)
    *merged_runs, request = requests
    if request.kind == "note":
        return
    # They stay there until a turn has succeeded.
    source = batch.peek(request.watched) if request.watched else draft
    notices = source.entry.pending_notices if source and request.kind == "turn" else ()
    awaited = request.route if request.awaits_answer else None
    active = ActiveRun(request.gateway_id, request.run_id) if request.gateway_id else None
    draft.touch(status="running", startedAt=batch.now, awaitedRoute=awaited, activeRun=active)
    batch.notifications.append(
        RunReady(
            draft.key,
            request,
            draft.entry.session_id,
            notices,
            tuple((each.run_id, each.receipt) for each in merged_runs),
        )
    )
    batch.notifications.append(SessionChanged(draft.row(), "start", request.run_id))


def start_next(batch: WriteBatch, draft: SessionDraft) -> None:
    """After a run: let in what has waited, up to and with the next that asks for a turn."""
    while (waiting := batch.waiting(draft)) and not draft.is_running:
        first = waiting[0]
        taken = [first]
        if first.kind == "turn" and _mode(batch, first) == "collect":
            taken = list(takewhile(lambda each: _goes_with(first, each), waiting))  # noqa: B023
        draft.waiting = waiting[len(taken) :]
        _begin(batch, draft, taken)


def _goes_with(first: RunRequest, other: RunRequest) -> bool:
    is_alike = all(getattr(other, name) == getattr(first, name) for name in _ALIKE)
    return is_alike and other.kind == "turn" and not other.is_background


def stop(batch: WriteBatch, draft: SessionDraft, run_id: str | None = None) -> list[str]:
    """Stop the running turn and those that wait, or just one. Their messages are kept.

    Gives the ids of those that waited.
    """
    if not draft.is_running:
        return []
    batch.notifications.append(StopRun(draft.key, run_id))
    kept, stopped = [], []
    for request in batch.waiting(draft):
        if request.kind == "note" or run_id not in (None, request.run_id):
            kept.append(request)
            continue
        stopped.append(request.run_id)
        result = RunResult(status="aborted", session_id=draft.entry.session_id, ended_at=batch.now)
        batch.notifications.append(RunEnded(draft.key, request.run_id, result))
        kept += [replace(request, kind="note")] * (request.kind == "turn")
    draft.waiting = tuple(kept)
    return stopped


def kill_run(batch: WriteBatch, draft: SessionDraft) -> None:
    """For a reset, or after a crash: nothing runs any more, and no message waits."""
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
    """After a crash. Whoever was waiting in a chat is told, unless their gateway is `alive`."""
    lost = [each for each in batch.waiting(draft) if each.gateway_id not in alive]
    waiting = (each.route for each in lost if each.awaits_answer)
    for route in dict.fromkeys([draft.entry.awaited_route, *waiting]):
        if route and may_reply(batch.rules, draft, route.channel):
            batch.post(draft.key, messages.outbox_body(draft.key, f"⚠️ {CUT_SHORT}", route))
    if active := draft.entry.active_run:
        result = RunResult(status="aborted", session_id=draft.entry.session_id, ended_at=batch.now)
        batch.notifications += (
            StopRun(draft.key, active.id),
            RunEnded(draft.key, active.id, result),
        )
    for request in lost:
        stop(batch, draft, request.run_id)
    draft.change(**KILLED)
    _tell_parent(batch, draft)
    batch.notifications.append(SessionChanged(draft.row(), "patch"))
    start_next(batch, draft)


def _tell_parent(batch: WriteBatch, child: SessionDraft) -> None:
    """Or its model would wait for the result for ever. Another agent's store is out of reach."""
    key = child.entry.spawned_by
    parent = batch.find(key) if key and split(key)[0] == split(child.key)[0] else None
    if parent and not parent.is_archived:
        parent.add_notice(f"Sub-agent {child.key} was cut short, and will not report back.")
