"""Brings sessions back from packs. Nothing that is live is ever overwritten."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from _fastcore import jsonl
from openclaw import limits
from openclaw.errors import CorruptStoreError
from openclaw.maintenance import directory
from openclaw.store.merging import IncomingSession, SessionMerger
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from openclaw.store.packs.pack_store import PackStore
from openclaw.store.types import PackRecord, Query


class Restored(Struct, rename="camel"):
    sessions: int = 0
    earlier_generations: int = 0  # their keys were live
    files: int = 0
    blocked_files: list[str] = []  # their paths are taken, so they stay in the pack
    not_found: list[str] = []


def latest_cleanup(shelf: PackStore) -> int | None:
    return shelf.store.pack_index.latest(reasons.BY_CLEANUP)


def removed_at(shelf: PackStore, at: int) -> Iterator[PackRecord]:
    """What one cleanup removed."""
    for pack in shelf.store.pack_index.packs():
        if pack.newest >= at:
            for record in shelf.records(pack.id):
                if record.removed_at == at and record.reason in reasons.BY_CLEANUP:
                    yield record


def everything(shelf: PackStore) -> Iterator[PackRecord]:
    """In an order that keeps to the rule of `best_first`, without holding all in memory."""
    index, seen = shelf.store.pack_index, jsonl.Seen()
    packs = index.packs()[::-1]
    keys = (record.key for pack in packs for record in shelf.records(pack.id))
    repeated = dict.fromkeys(key for key in keys if not seen.add(key))
    for pack in packs:
        yield from (record for record in shelf.records(pack.id) if record.key not in repeated)
    for key in repeated:
        yield from best_first(index.of_key(key))


def best_first(records: Iterable[PackRecord]) -> list[PackRecord]:
    """The first of a key becomes live, and old archives have the least claim to that."""
    return sorted(
        records, key=lambda r: (r.reason in reasons.LEFTOVERS, -r.updated_at, -r.removed_at)
    )


def restore(shelf: PackStore, records: Iterable[PackRecord], result: Restored) -> None:
    shelf.store.size_cache_for(sum(pack.live for pack in shelf.store.pack_index.packs()))
    lost: list[str] = []
    source = shelf.readable(records, lost.append)
    while _restore_some(shelf, source, result):
        shelf.close_packs()
    shelf.compact()
    shelf.store.release_space()
    if lost:
        raise CorruptStoreError(
            f"restored {result.sessions} sessions, but {len(lost)} could not be read: {lost[0]}"
        )


def _restore_some(
    shelf: PackStore, records: Iterator[tuple[PackRecord, Packed]], result: Restored
) -> bool:
    """One transaction's worth. True if there may be more."""
    store = shelf.store
    merger = SessionMerger(store, restoring=True)
    done: list[PackRecord] = []
    arrived = 0
    has_more = False
    rows_max = store.pace.rows if store.pace else limits.REMOVAL_ROWS_MIN
    with store.transaction():
        live_before = store.count(Query())
        for record, packed in records:
            session = packed.session
            if record.reason != reasons.FILE:
                merger.add(IncomingSession(session))
                arrived += 1
            elif directory.put_back(shelf.location, session):
                result.files += 1
            else:
                result.blocked_files.append(record.key)
                continue
            done.append(record)
            if has_more := len(done) >= rows_max or shelf.many_open:
                break
        merger.flush()
        store.pack_index.forget(done)
        revived = store.count(Query()) - live_before
    result.sessions += revived
    result.earlier_generations += arrived - revived
    return has_more


def revive(shelf: PackStore, key: str) -> bool:
    """Before a write: bring back a session that only age or the cap removed."""
    record = shelf.evicted(key)
    if record is None or shelf.store.get(key):
        return False
    _restore_some(shelf, iter([(record, shelf.read(record))]), Restored())
    return True
