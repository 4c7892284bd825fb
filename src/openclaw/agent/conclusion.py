"""The commit that ends a run: it stores the turn, delivers the reply and starts the next run."""

from typing import Any

import msgspec
from msgspec.structs import replace

from openclaw.agent.heartbeat import is_repeated_alert
from openclaw.agent.record import TurnRecord
from openclaw.agent.run import Run
from openclaw.engine import messages, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.delivery import may_reply
from openclaw.engine.draft import SessionDraft
from openclaw.engine.inbound.preferences import usage_mode
from openclaw.engine.notifications import RunEnded, RunReady, SessionChanged
from openclaw.engine.run_requests import (
    CUT_SHORT,
    INTERRUPTED,
    RunRequest,
    RunResult,
    decode_result,
)
from openclaw.sessions.events import UNANSWERED
from openclaw.sessions.lifecycle import NO_RUN
from openclaw.sessions.silence import to_deliver
from openclaw.sessions.token_usage import NANO, SIDE_USAGE, described
from openclaw.store.chunks import Chunk

_STATUS = {"ok": "done", "error": "failed", "aborted": "killed"}
_TOKEN_KINDS = ("input", "output", "cacheRead", "cacheWrite")


def finish_run(
    record: TurnRecord,
    ready: RunReady,
    outcome: RunResult,
    chunks: tuple[Chunk, ...],
    batch: WriteBatch,
) -> None:
    run, draft = record.run, record.store(batch, record.unsaved)
    result = replace(outcome, ended_at=batch.now, is_new=run.request.is_new)
    if draft:
        draft.trajectories += chunks
        for call in record.side_usage:
            draft.add_event("custom", customType=SIDE_USAGE, data=call)
        if result.error == CUT_SHORT and draft.entry.resumable_turn:
            _suspend(batch, draft, ready, result)
            return
        _end_turn(draft, record, result)
        if result.status == "ok" and ready.notices:
            _drop_notices(batch.find(run.request.watched or run.key), ready.notices)
        _deliver(batch, draft, record, result, has_notices=bool(ready.notices))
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


def _suspend(batch: WriteBatch, draft: SessionDraft, ready: RunReady, result: RunResult) -> None:
    """Leave the session as a crash would, so that the next gateway goes on with it."""
    result.is_suspended, result.error = True, f"{INTERRUPTED}, and goes on when it starts again"
    own = (each for each in batch.waiting(draft) if each.gateway_id == batch.gateway_id)
    waiting = [*(run_id for run_id, _ in ready.merged_runs), *(each.run_id for each in own)]
    for run_id in waiting:
        batch.notifications.append(RunEnded(draft.key, run_id, replace(result, message=None)))
    batch.notifications.append(RunEnded(draft.key, ready.request.run_id, result))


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
    is_readable = result.status == "ok" or result.stop_reason == "length"
    text = to_deliver(result.text, is_background=request.is_background) if is_readable else ""
    if not result.error or (request.is_background and not text):
        return text
    # Only the operator may see the text of a provider's error.
    may_see = request.is_private or result.is_for_anyone or request.kind != "turn"
    warning = result.error if may_see else "The model could not answer. Try again later."
    return f"{text}\n\n⚠️ {warning}".lstrip()


def _usage_footer(mode: str, record: TurnRecord) -> str:
    usages = [message["usage"] for message in record.messages if "usage" in message]
    if mode == "off" or not usages:
        return ""
    tokens: Any = tuple(sum(usage[kind] for usage in usages) for kind in _TOKEN_KINDS)
    cost = round(NANO * sum(usage.get("cost", {}).get("total", 0) for usage in usages))
    model = f", {'/'.join(record.model)}" if mode == "full" else ""
    return f"\n\nUsage: {described(tokens, cost)}{model}"


def _deliver(
    batch: WriteBatch,
    draft: SessionDraft,
    record: TurnRecord,
    result: RunResult,
    *,
    has_notices: bool,
) -> None:
    """Give the reply to the bridge's request if that still waits, or else to the outbox."""
    run, request = record.run, record.run.request
    text, route = _reply_text(request, result), request.route
    if not (text and route and may_reply(batch.rules, draft, route.channel)):
        return
    # A heartbeat that answers a notice has news, even in the same words.
    if request.watched and not has_notices and is_repeated_alert(batch, request.agent_id, text):
        return
    if result.status == "ok":
        text += _usage_footer(usage_mode(batch.rules, draft), record)
    result.is_delivered = True
    # A run can end before the request that started it has begun to wait.
    is_early = not (run.waiters or request.is_adopted)
    if request.is_awaited and (is_early or any(is_there() for is_there in run.waiters)):
        result.replies = [messages.reply(text, route)]
    else:
        batch.post(draft.key, text, route, run.id)


def _end_turn(draft: SessionDraft, record: TurnRecord, result: RunResult) -> None:
    changes: dict[str, Any] = {}
    is_turn = record.run.request.kind == "turn"
    if is_turn and not result.message:
        reason = INTERRUPTED if result.error == CUT_SHORT else result.error
        data = {"status": result.status} | ({"error": reason} if reason else {})
        draft.add_event("custom", customType=UNANSWERED, data=data)
    if is_turn and record.messages:
        provider, model = record.model
        changes.update(modelProvider=provider, model=model, contextTokens=record.window)
        changes["totalTokensFresh"] = any(record.tokens)
        if any(record.tokens):
            received = record.tokens[1]
            sent = sum(record.tokens) - received
            changes.update(inputTokens=sent, outputTokens=received, totalTokens=sent + received)
    is_aborted = result.status == "aborted"
    draft.touch(
        status=_STATUS[result.status],
        endedAt=draft.now,
        abortedLastRun=is_aborted,
        **NO_RUN,
        **changes,
    )
