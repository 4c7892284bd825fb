"""Counts and lists the sessions that were removed into packs."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from openclaw.store.contract import Store
from openclaw.store.matching import KeyPattern
from openclaw.store.packs import reasons
from openclaw.store.types import PackRecord


def packed_count(store: Store) -> int:
    return sum(pack.live for pack in store.pack_index.packs())


def session_records(store: Store, pack_id: int) -> Iterator[PackRecord]:
    """The records of a pack, without those of packed files."""
    return (each for each in store.packs.records(pack_id) if each.reason != reasons.FILE)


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
        records = (each for each in store.pack_index.newest_first() if each.reason != reasons.FILE)
        matching = (each for each in records if pattern.matches(each.key))
        return [describe(agent_id, each) for each in islice(matching, count)]
