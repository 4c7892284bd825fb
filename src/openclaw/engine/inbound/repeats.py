"""A message that is sent again after its reply has gone to the outbox."""

from collections.abc import Callable
from typing import Any

import msgspec

from openclaw import limits
from openclaw.engine.batch import WriteBatch
from openclaw.engine.run_requests import RunResult, decode_result


def reclaim_reply(
    key: str, run_id: str, is_sent: Callable[[int], bool], batch: WriteBatch
) -> RunResult | None:
    """Move the reply from the outbox into the message's receipt, unless a bridge has it already."""
    digest = bytes.fromhex(run_id)
    if not (receipt := batch.receipt(digest, key)):
        return None
    result, after = decode_result(receipt), 0
    while items := batch.store.queues.outbox(after, limits.BATCH_ROWS_MAX):
        for after, body in items:
            if run_id.encode() in body and not is_sent(after):
                reply: dict[str, Any] = msgspec.json.decode(body)
                if reply.pop("runId", None) == run_id and batch.store.queues.acknowledge([after]):
                    del reply["sessionKey"]
                    result.replies = [reply]
                    batch.add_receipt(digest, key, msgspec.json.encode(result))
                    return result
    return result
