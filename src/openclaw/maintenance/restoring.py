"""Brings sessions back from packs. Nothing that is live is ever overwritten."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import UNSET, Struct, UnsetType

from _fastcore import jsonl
from openclaw import clock, limits
from openclaw.engine.unpacking import RestoredLabels, Unpacked, prepare_for_unpack, unpack
from openclaw.errors import CorruptStoreError
from openclaw.maintenance import directory
from openclaw.maintenance.removals import packed_count
from openclaw.store.contract import Store
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from openclaw.store.types import PackRecord, Query


class Restored(Struct, rename="camel"):
    sessions: int = 0
    earlier_generations: int = 0  # sessions whose key was already live
    files: int = 0
    blocked_files: list[str] = []  # their paths are taken, so they stay in the pack
    not_found: list[str] = []
    cleanup_id: str | UnsetType = UNSET  # of the cleanup that was undone


def removed_at(store: Store, at: int) -> Iterator[PackRecord]:
    """The records that the cleanup at time `at` removed."""
    for pack in store.pack_index.packs():
        if pack.newest >= at:
            for record in store.packs.records(pack.id):
                if record.removed_at == at and record.reason in reasons.BY_CLEANUP:
                    yield record


def everything(store: Store) -> Iterator[PackRecord]:
    """All records, with each key's in `best_first` order. They are never all in memory."""
    index, seen = store.pack_index, jsonl.Seen()
    packs = index.packs()[::-1]
    keys = (record.key for pack in packs for record in store.packs.records(pack.id))
    repeated = dict.fromkeys(key for key in keys if not seen.add(key))
    for pack in packs:
        yield from (record for record in store.packs.records(pack.id) if record.key not in repeated)
    for key in repeated:
        yield from best_first(index.of_key(key))


def best_first(records: Iterable[PackRecord]) -> list[PackRecord]:
    """Sort for a restore, which makes a key's first record live: newest first, leftovers last."""
    return sorted(
        records, key=lambda r: (r.reason in reasons.LEFTOVERS, -r.updated_at, -r.removed_at)
    )


def restore(store: Store, records: Iterable[PackRecord], result: Restored) -> None:
    store.size_cache_for(packed_count(store))
    lost: list[str] = []
    source, labels = store.packs.readable(records, lost.append), RestoredLabels(store)
    while _restore_some(store, source, labels, result):
        store.packs.close_files()
    store.packs.compact()
    store.release_space()
    if lost:
        raise CorruptStoreError(
            f"restored {result.sessions} sessions, but {len(lost)} could not be read: {lost[0]}"
        )


def _restore_some(
    store: Store,
    records: Iterator[tuple[PackRecord, Packed]],
    labels: RestoredLabels,
    result: Restored,
) -> bool:
    """Restore as many records as fit one transaction. Return True if there may be more."""
    restored_files: list[PackRecord] = []
    count, has_more = 0, False
    rows_max = store.pace.rows if store.pace else limits.REMOVAL_ROWS_MIN

    def sessions() -> Iterator[Unpacked]:
        nonlocal count, has_more
        for record, packed in records:
            if record.reason != reasons.FILE:
                count += 1
                yield record, prepare_for_unpack(packed.session, partial(labels.is_taken, record))
            elif directory.put_back(store.location, packed.session):
                restored_files.append(record)
            else:
                result.blocked_files.append(record.key)
            if has_more := count + len(restored_files) >= rows_max or store.packs.has_many_open:
                return

    with store.transaction():
        live_before = store.count(Query())
        store.note_restored(store.live_ids(unpack(store, sessions())), clock.now_ms())
        store.pack_index.forget(restored_files)
        revived = store.count(Query()) - live_before
    result.sessions += revived
    result.earlier_generations += count - revived
    result.files += len(restored_files)
    return has_more
