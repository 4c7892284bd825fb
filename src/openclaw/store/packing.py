"""Moves live sessions into a pack."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from openclaw import limits
from openclaw.batching import batched
from openclaw.store.contract import Store
from openclaw.store.packs.format import Packed
from openclaw.store.types import PackRecord, Query


def move_to_pack(
    store: Store,
    ids: Sequence[int],
    reason_of: Callable[[int], str],
    *,
    revision: int,
    now: int,
    loose: Iterable[Packed] = (),
    advance: Callable[[int], None] = lambda _: None,
) -> list[int]:
    """Move rows into a pack, with any `loose` items. Rows written after `revision` stay.

    Return the ids that stayed. `advance` counts each row twice: when packed, and when deleted.
    """
    packed_ids = array("q")

    def items() -> Iterator[Packed]:
        for batch in batched(ids):
            with store.snapshot():
                for session in store.sessions(batch):
                    packed_ids.append(session.id)
                    yield Packed(session, reason_of(session.id), now)
            advance(len(batch))

    with store.bulk_removal(len(ids), revision) as bulk:
        if bulk:
            bulk.start(ids, list(map(reason_of, ids)), now)
        if (pack := store.packs.write_pack(chain(items(), loose))) is None:
            return []
        is_done = bool(bulk and packed_ids == array("q", ids) and bulk.commit(pack, len(ids)))
    if is_done:
        advance(len(ids))
        store.packs.add_to_index(store.packs.listed_in(pack, len(ids)))
        return []
    return _remove_in_steps(store, packed_ids, store.packs.listed_in(pack), revision, advance)


def _remove_in_steps(
    store: Store,
    ids: Sequence[int],
    records: Iterator[PackRecord],
    revision: int,
    advance: Callable[[int], None],
) -> list[int]:
    stayed: list[int] = []
    # A commit rewrites each index page that it touches, so a large job takes larger steps.
    step_rows = max(limits.REMOVAL_ROWS_MIN, len(ids) // limits.REMOVAL_STEPS_MAX)
    if store.pace:
        step_rows = store.pace.rows
    store.size_cache_for(len(ids) if store.pace else store.count(Query()))
    for step in batched(ids, step_rows):
        with store.transaction():
            gone = set(store.remove(step, revision))
            packed = list(islice(records, len(step)))
            for record, row_id in zip(packed, step, strict=True):
                record.row_id = row_id
            store.pack_index.add([record for record in packed if record.row_id in gone])
        stayed += (row_id for row_id in step if row_id not in gone)
        store.release_space(only_if_much=True)
        advance(len(step))
    store.packs.add_to_index(records)
    return stayed
