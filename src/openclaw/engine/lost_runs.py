"""What becomes of a turn whose gateway has stopped or crashed: it goes on once, or it is ended."""

from collections.abc import Collection

from msgspec.structs import replace

from _fastcore.keys import split
from openclaw import clock
from openclaw.engine import queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.delivery import may_reply
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import RunQueued, SessionChanged, StopRun
from openclaw.engine.run_requests import CUT_SHORT, INTERRUPTED, RunRequest
from openclaw.sessions.events import RESUMED, UNANSWERED
from openclaw.sessions.lifecycle import KILLED

_RESUME_WITHIN_MS = 60 * clock.MINUTE_MS


def is_lost(batch: WriteBatch, draft: SessionDraft) -> bool:
    """Whether the gateways of a running session's turn and of its waiting messages are all gone."""
    active = draft.entry.active_run
    gateways = {active.gateway_id if active else 0, *(r.gateway_id for r in batch.waiting(draft))}
    return gateways.isdisjoint(batch.store.live_gateways())


def resume(batch: WriteBatch, draft: SessionDraft, alive: Collection[int]) -> bool:
    """Take over the turn and the messages behind it. Return False if it may not go on.

    The commit that starts the run also removes its record, so no turn is resumed twice.
    """
    turn = queue.resumable_turn(draft)
    if turn is None or abs(batch.now - turn.started_at) > _RESUME_WITHIN_MS:
        return False

    def adopted(request: RunRequest) -> RunRequest:
        request = replace(request, gateway_id=batch.gateway_id, is_adopted=True)
        if request.kind != "note":
            batch.notifications.append(RunQueued(draft.key, request))
        return request

    waiting = batch.waiting(draft)
    draft.waiting = tuple(each if each.gateway_id in alive else adopted(each) for each in waiting)
    draft.add_event("custom", customType=RESUMED, data={"runId": turn.request.run_id})
    for run_id, receipt in turn.merged_runs:
        adopted(replace(turn.request, run_id=run_id, receipt=receipt))
    request = adopted(replace(turn.request, is_continuation=True))
    queue.start_run(batch, draft, request, turn.merged_runs, None)
    return True


def end(batch: WriteBatch, draft: SessionDraft, alive: Collection[int] = ()) -> None:
    """Each waiting chat is asked to send again, unless its gateway is in `alive`."""
    lost = [each for each in batch.waiting(draft) if each.gateway_id not in alive]
    waiting = (each.route for each in lost if each.awaits_answer)
    for route in dict.fromkeys([draft.entry.awaited_route, *waiting]):
        if route and may_reply(batch.rules, draft, route.channel):
            batch.post(draft.key, f"⚠️ {CUT_SHORT}", route)
    if active := draft.entry.active_run:
        batch.notifications += (StopRun(draft.key, active.id), queue.aborted(draft, active.id))
    for request in lost:
        queue.stop(batch, draft, request.run_id)
    was_ours = draft.entry.awaited_route or active or draft.entry.resumable_turn
    if was_ours:  # The transcript of a row that Node left running stays as it was imported.
        queue.record_notes(batch, draft)
        draft.add_event(
            "custom", customType=UNANSWERED, data={"status": "error", "error": INTERRUPTED}
        )
    draft.change(**KILLED)
    _tell_parent(batch, draft)
    batch.notifications.append(SessionChanged(draft.row(), "patch"))
    queue.start_next(batch, draft)


def _tell_parent(batch: WriteBatch, child: SessionDraft) -> None:
    """Keep the parent from waiting for ever. A parent in another agent's store cannot be told."""
    key = child.entry.spawned_by
    parent = batch.find(key) if key and split(key)[0] == split(child.key)[0] else None
    if not parent or parent.is_archived:
        return
    # A parent that was reset since is not waiting.
    if (parent.entry.session_started_at or 0) <= (child.entry.session_started_at or batch.now):
        parent.add_notice(f"Sub-agent {child.key} was cut short, and will not report back.")
