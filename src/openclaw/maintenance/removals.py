"""The sessions that packs hold, as lists show them."""

from itertools import islice
from typing import Any

from openclaw.store.contract import Store
from openclaw.store.matching import KeyPattern
from openclaw.store.packs import reasons
from openclaw.store.types import PackRecord


def describe(agent_id: str, record: PackRecord) -> dict[str, Any]:
    return {
        "key": record.key,
        "agentId": agent_id,
        "sessionId": record.session_id,
        "reason": record.reason,
        "removedAt": record.removed_at,
        "updatedAt": record.updated_at,
        "events": record.events,
    }


def newest(agent_id: str, pattern: KeyPattern, count: int, store: Store) -> list[dict[str, Any]]:
    with store.snapshot():
        records = (
            each
            for each in store.pack_index.newest_first()
            if each.reason != reasons.FILE and pattern.matches(each.key)
        )
        return [describe(agent_id, each) for each in islice(records, count)]
