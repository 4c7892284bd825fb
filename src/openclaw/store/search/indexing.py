"""Brings the search index up to date with the transcripts, in rounds of bounded size."""

from collections.abc import Callable, Iterator

from openclaw import limits
from openclaw.store.contract import Store
from openclaw.store.search.changes import changes_of
from openclaw.store.search.types import KeyChange

# A round is one commit of the index, and keeps the records of its keys in memory until then.
_ROUND_BYTES, _ROUND_RECORDS = 512 * limits.MIB, 60_000
_STEP_BYTES, _STEP_KEYS = 4 * limits.MIB, 256
_STEPS_AT_ONCE = 4  # within one long key, where each step costs a commit

Advance = Callable[[int], None]


def catch_up(store: Store, advance: Advance = lambda _: None) -> None:
    """Index all that is due. After each step, `advance` gets the number of finished keys."""
    if not store.pace:  # A gateway folds its journal itself.
        store.journal.fold_all()
    with store.search.lock():
        store.search.discard_bad_parts()
        _index_due(store, advance)
        if store.search.discard_bad_parts():
            _index_due(store, advance)


def forget_destroyed(store: Store) -> None:
    """Erase the words of all that is no longer in the store, from every file of the index."""
    if not (store.search.file_bytes() or store.search.due(1, only_indexed=True)):
        return
    with store.search.lock():
        has_discarded = store.search.discard_bad_parts()
        _index_due(store, lambda _: None, only_indexed=True)
        if store.search.discard_bad_parts() or has_discarded:
            _index_due(store, lambda _: None)


def _index_due(store: Store, advance: Advance, *, only_indexed: bool = False) -> None:
    """One pass over the keys, since a busy gateway never stops making them due again."""
    after, is_done, is_within_key = 0, False, False

    def one_round() -> Iterator[KeyChange]:
        nonlocal after, is_done, is_within_key
        room, records = _ROUND_BYTES, 0
        while room > 0 and records < _ROUND_RECORDS:
            if is_done := not (
                dues := store.search.due(_STEP_KEYS, after, only_indexed=only_indexed)
            ):
                return
            step_bytes = _STEP_BYTES * (_STEPS_AT_ONCE if is_within_key else 1)
            with store.packs:
                changes = changes_of(store, dues, step_bytes, may_exceed=True)
            finished = [each.due.session for each in changes if each.is_complete]
            room -= sum([each.read_bytes for each in changes])
            records += sum([1 + len(each.spending) for each in changes])
            after = max(finished, default=after)
            yield from changes
            advance(len(finished))
            if is_within_key := len(finished) < len(changes):
                return  # The rest of that key can be read once this part of it is recorded.

    while not is_done and store.search.due(1, after, only_indexed=only_indexed):
        store.search.add(one_round())
