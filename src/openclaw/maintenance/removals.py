"""Counts and lists the sessions that were removed into packs."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from openclaw.errors import InvalidInputError
from openclaw.store.contract import Store
from openclaw.store.packs import reasons
from openclaw.store.types import PackRecord

LIST_HINT = "`openclaw sessions restore --list` shows what the packs hold"


def packed_count(store: Store) -> int:
    return sum(pack.live for pack in store.pack_index.packs())


def session_records(store: Store, pack_id: int) -> Iterator[PackRecord]:
    """The records of a pack, without those of packed files."""
    return (each for each in store.packs.records(pack_id) if each.reason != reasons.FILE)


def cleanup_id(at: int) -> str:
    """A cleanup is known by its time, which all of its records share in every store."""
    return f"{at:x}"


def cleanup_time(typed_id: str) -> int:
    if not re.fullmatch("[0-9a-f]{1,13}", typed := typed_id.strip().lower()):
        raise InvalidInputError(f"{typed_id[:80]!r} is no cleanup's id: {LIST_HINT}")
    return int(typed, 16)


def latest_cleanup(store: Store, now: int) -> int:
    """The time of the operator's latest cleanup before `now` that can be undone, or 0."""
    return store.pack_index.latest(reasons.BY_OPERATORS_CLEANUP, now + 1) or 0


def describe_latest(store: Store, by: Collection[str], now: int) -> dict[str, Any] | None:
    """What an undo would bring back of the latest cleanup that had one of these reasons."""
    if not (at := store.pack_index.latest(by, now + 1)):
        return None
    counts = {
        reason: n for reason, n in store.pack_index.count_by_reason(at).items() if reason in by
    }
    files = counts.pop(reasons.FILE, 0)
    about = {"agentId": store.location.agent_id, "cleanupId": cleanup_id(at), "at": at}
    return about | {"sessions": sum(counts.values()), "files": files}


def describe(agent_id: str, record: PackRecord) -> dict[str, Any]:
    by_cleanup = record.reason in reasons.BY_CLEANUP
    return {
        "key": record.key,
        "agentId": agent_id,
        "sessionId": record.session_id,
        "reason": record.reason.removesuffix(reasons.BACKGROUND),
        "cleanupId": cleanup_id(record.removed_at) if by_cleanup else None,
        "background": record.reason in reasons.BY_BACKGROUND_CLEANUP,
        "removedAt": record.removed_at,
        "updatedAt": record.updated_at,
        "events": record.events,
    }
