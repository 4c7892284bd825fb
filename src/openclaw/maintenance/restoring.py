"""Brings sessions back from packs. Nothing that is live is ever overwritten."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from _fastcore import jsonl
from openclaw import limits
from openclaw.errors import CorruptStoreError
from openclaw.maintenance import directory
from openclaw.store.merging import Arrival, Intake
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from openclaw.store.packs.pack_store import Shelf
from openclaw.store.types import Query, Removed


class Restored(Struct, rename="camel"):
    sessions: int = 0
    earlier_generations: int = 0  # their keys were live
    files: int = 0
    blocked_files: list[str] = []  # their paths are taken, so they stay in the pack
    not_found: list[str] = []


def latest_cleanup(shelf: Shelf) -> int | None:
    return shelf.store.removed.latest(reasons.BY_CLEANUP)


def removed_at(shelf: Shelf, at: int) -> Iterator[Removed]:
    """What one cleanup removed."""
    for pack in shelf.store.removed.packs():
        if pack.newest >= at:
            for record in shelf.records(pack.id):
                if record.removed_at == at and record.reason in reasons.BY_CLEANUP:
                    yield record


def everything(shelf: Shelf) -> Iterator[Removed]:
    """In an order that keeps to the rule of `best_first`, without holding all in memory."""
    index, seen = shelf.store.removed, jsonl.Seen()
    packs = index.packs()[::-1]
    keys = (record.key for pack in packs for record in shelf.records(pack.id))
    repeated = dict.fromkeys(key for key in keys if not seen.add(key))
    for pack in packs:
        yield from (record for record in shelf.records(pack.id) if record.key not in repeated)
    for key in repeated:
        yield from best_first(index.of_key(key))


def best_first(records: Iterable[Removed]) -> list[Removed]:
    """The first of a key becomes live, and old archives have the least claim to that."""
    return sorted(
        records, key=lambda r: (r.reason in reasons.LEFTOVERS, -r.updated_at, -r.removed_at)
    )


def restore(shelf: Shelf, records: Iterable[Removed], result: Restored) -> None:
    shelf.store.expect(sum(pack.live for pack in shelf.store.removed.packs()))
    lost: list[str] = []
    source = shelf.readable(records, lost.append)
    while _restore_some(shelf, source, result):
        shelf.close_packs()
    shelf.tidy()
    shelf.store.release_space()
    if lost:
        raise CorruptStoreError(
            f"restored {result.sessions} sessions, but {len(lost)} could not be read: {lost[0]}"
        )


def _restore_some(
    shelf: Shelf, records: Iterator[tuple[Removed, Packed]], result: Restored
) -> bool:
    """One transaction's worth. True if there may be more."""
    store = shelf.store
    intake = Intake(store, restoring=True)
    done: list[Removed] = []
    arrived = 0
    has_more = False
    rows_max = store.pace.rows if store.pace else limits.REMOVAL_ROWS_MIN
    with store.transaction():
        live_before = store.count(Query())
        for record, packed in records:
            session = packed.session
            if record.reason != reasons.FILE:
                intake.add(Arrival(session))
                arrived += 1
            elif directory.put_back(shelf.location, session):
                result.files += 1
            else:
                result.blocked_files.append(record.key)
                continue
            done.append(record)
            if has_more := len(done) >= rows_max or shelf.many_open:
                break
        intake.flush()
        store.removed.forget(done)
        revived = store.count(Query()) - live_before
    result.sessions += revived
    result.earlier_generations += arrived - revived
    return has_more


def revive(shelf: Shelf, key: str) -> bool:
    """Before a write: bring back a session that only age or the cap removed."""
    record = shelf.dormant(key)
    if record is None or shelf.store.get(key):
        return False
    _restore_some(shelf, iter([(record, shelf.read(record))]), Restored())
    return True
