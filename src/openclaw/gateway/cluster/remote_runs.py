"""Follows a run on another gateway, for a client that repeats the request which began it."""

import asyncio
from functools import partial

from openclaw.engine.run_requests import RunResult, decode_request, decode_result
from openclaw.engine.writer import StoreWriter
from openclaw.sessions.entry import parse_entry
from openclaw.store.contract import Store

_POLL_SECONDS = 0.2


def unfinished(store: Store, key: str) -> set[str]:
    """Return the ids of a session's active run and of its queued runs."""
    with store.snapshot():
        row = store.get(key)
        active = parse_entry(row.entry).active_run if row else None
        requests = (decode_request(body) for _, body in store.queues.inbox(key))
        waiting = {request.run_id for request in requests if request.kind != "note"}
    return waiting | {active.id} if active else waiting


async def is_unfinished(writer: StoreWriter, key: str, run_id: str) -> bool:
    if not writer.gateway_id:
        return False
    return run_id in await writer.read_in_thread(partial(unfinished, key=key))


async def result_of_run(writer: StoreWriter, key: str, run_id: str, receipt: bytes) -> RunResult:
    while await is_unfinished(writer, key, run_id):
        await asyncio.sleep(_POLL_SECONDS)
    stored = await writer.look_up(lambda store: store.queues.receipt(receipt))
    return decode_result(stored) if stored else RunResult(status="aborted")
