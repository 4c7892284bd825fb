"""The copies that a key has of its session: one that is live, and any in packs."""

from collections.abc import Sequence

from msgspec import Struct

from openclaw.errors import SlowError, StoreError
from openclaw.sessions.entry import Row
from openclaw.store.contract import Store
from openclaw.store.packs import reasons
from openclaw.store.types import PackRecord, Session


class SessionCopy(Struct, gc=False):
    session: Session
    is_packed: bool
    is_searched: bool  # False for what an operator deleted, and for what an import only kept.

    def row(self) -> Row:
        each = self.session
        return Row(each.id, each.key, each.updated_at, each.flags, each.entry.narrow)


class KeyCopies(Struct, gc=False):
    copies: list[SessionCopy] = []
    is_whole: bool = True  # False if a pack could not be read.


def copies_of(store: Store, ids: Sequence[int]) -> dict[int, KeyCopies]:
    """Call it in a snapshot. The live copy comes first, and the packed ones newest first."""
    found = {row_id: KeyCopies() for row_id in ids}
    for session in store.sessions(ids):
        found[session.id].copies.append(SessionCopy(session, False, True))
    by_key: dict[int, list[PackRecord]] = {}
    for record in store.pack_index.of_ids(ids):
        if record.reason != reasons.FILE:
            by_key.setdefault(record.row_id, []).append(record)
    for row_id, records in by_key.items():
        _add_packed(store, records, found[row_id])
    return found


def _add_packed(store: Store, records: list[PackRecord], found: KeyCopies) -> None:
    from openclaw.store.packs.pack_store import is_still_wanted  # Most searches open no pack.

    for record in sorted(records, key=lambda each: (-each.updated_at, -each.removed_at)):
        try:
            session = store.packs.read(record).session
        except SlowError:
            raise
        except StoreError:  # `doctor` names the pack.
            found.is_whole = False
        else:
            found.copies.append(SessionCopy(session, True, is_still_wanted(record, records)))
