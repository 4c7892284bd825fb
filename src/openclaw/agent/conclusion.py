"""The commit that ends a run: it stores the turn, delivers the reply and starts the next run."""

from typing import Any

import msgspec
from msgspec.structs import replace

from openclaw.agent.context.reading import UNANSWERED
from openclaw.agent.run import Run
from openclaw.agent.turn import Turn
from openclaw.engine import messages, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.delivery import may_reply
from openclaw.engine.draft import SessionDraft
from openclaw.engine.notifications import RunEnded, RunReady, SessionChanged
from openclaw.engine.run_requests import RunRequest, RunResult, decode_result
from openclaw.sessions.token_usage import SIDE_USAGE
from openclaw.store.chunks import Chunk

_STATUS = {"ok": "done", "error": "failed", "aborted": "killed"}


def finish_run(
    turn: Turn, ready: RunReady, outcome: RunResult, chunks: tuple[Chunk, ...], batch: WriteBatch
) -> None:
    run, draft = turn.run, turn.own_draft(batch)
    result = replace(outcome, ended_at=batch.now, is_new=run.request.is_new)
    if draft:
        draft.trajectories += chunks
        _store_turn(draft, turn, result)
        if result.status == "ok" and ready.notices:
            _drop_notices(batch.find(run.request.watched or run.key), ready.notices)
        _deliver(batch, draft, run, result)
        batch.notifications.append(SessionChanged(draft.row(), "end", run.id))
        if run.request.receipt:
            receipt = msgspec.json.encode(replace(result, message=None))
            batch.add_receipt(run.request.receipt, run.key, receipt)
    else:
        aborted = RunResult(status="aborted", session_id=ready.session_id, ended_at=batch.now)
        result = _stored_already(batch, run) or aborted
    for merged_run, digest in ready.merged_runs:
        shared = replace(result, replies=[], is_new=False)
        batch.notifications.append(RunEnded(run.key, merged_run, shared))
        if digest and draft:
            batch.add_receipt(digest, run.key, msgspec.json.encode(replace(shared, message=None)))
    batch.notifications.append(RunEnded(run.key, run.id, result))
    if draft:
        queue.start_next(batch, draft)


def _stored_already(batch: WriteBatch, run: Run) -> RunResult | None:
    """Find the result of an earlier commit that succeeded although its connection broke."""
    body = run.request.receipt and batch.receipt(run.request.receipt, run.key)
    result = decode_result(body) if body else None
    return result if result and result.ended_at else None


def _drop_notices(draft: SessionDraft | None, shown: tuple[str, ...]) -> None:
    if draft:
        left = [each for each in draft.entry.pending_notices if each not in shown]
        draft.change(pendingNotices=left or None)


def _reply_text(request: RunRequest, result: RunResult) -> str:
    if result.status == "ok":
        return messages.to_deliver(result.text)
    if request.is_background or not result.error:
        return ""
    # Only the operator may see the text of a provider's error.
    may_see = request.is_private or result.is_for_anyone or request.kind != "turn"
    return f"⚠️ {result.error if may_see else 'The model could not answer. Try again later.'}"


def _deliver(batch: WriteBatch, draft: SessionDraft, run: Run, result: RunResult) -> None:
    """Give the reply to the bridge's request if that still waits, or else to the outbox."""
    text, route = _reply_text(run.request, result), run.request.route
    if not (text and route and may_reply(batch.rules, draft, route.channel)):
        return
    result.is_delivered = True
    if run.request.is_awaited and (not run.waiters or any(is_there() for is_there in run.waiters)):
        result.replies = [messages.reply(text, route)]
    else:
        batch.post(draft.key, text, route)


def _store_turn(draft: SessionDraft, turn: Turn, result: RunResult) -> None:
    for call in turn.side_usage:
        draft.add_event("custom", customType=SIDE_USAGE, data=call)
    for message in turn.added:
        draft.add_message(message)
    changes: dict[str, Any] = {}
    if turn.run.request.kind == "turn" and not (turn.is_answered or result.message):
        draft.add_event("custom", customType=UNANSWERED, data={"status": result.status})
    if turn.run.request.kind == "turn" and turn.added:
        provider, model = turn.model
        changes.update(modelProvider=provider, model=model, contextTokens=turn.window)
        changes["totalTokensFresh"] = any(turn.tokens)
        if any(turn.tokens):
            received = turn.tokens[1]
            sent = sum(turn.tokens) - received
            changes.update(inputTokens=sent, outputTokens=received, totalTokens=sent + received)
    draft.touch(
        status=_STATUS[result.status],
        endedAt=draft.now,
        awaitedRoute=None,
        activeRun=None,
        abortedLastRun=result.status == "aborted",
        **changes,
    )
