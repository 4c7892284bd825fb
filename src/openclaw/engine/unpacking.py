"""How a session comes back from a pack, whether a write or a restore asks for it."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from _fastcore import flags
from openclaw.sessions import jsontext, lifecycle
from openclaw.sessions.entry import parse_entry
from openclaw.store.contract import Store
from openclaw.store.entries import StoredEntry
from openclaw.store.intact import PartialSession
from openclaw.store.merging import IncomingSession, SessionMerger, relabelled
from openclaw.store.types import PackRecord, Query, Session, Transcript

Unpacked = tuple[PackRecord, Session]


def read_for_write(store: Store, record: PackRecord) -> Session:
    """What is intact of a packed session, so that damage never keeps its person from writing."""
    for _, packed in store.packs.readable([record]):
        return packed.session
    fields = {"sessionId": record.session_id, "updatedAt": record.updated_at}
    entry = StoredEntry(jsontext.patch(b"{}", fields))
    bits = entry.flags(record.key, parse_entry(entry.narrow))
    return PartialSession(record.key, record.updated_at, bits, entry, Transcript(record.session_id))


def log_damage(store: Store, sessions: Iterable[Unpacked]) -> None:
    for record, session in sessions:
        if isinstance(session, PartialSession):
            import logging  # Most commands log nothing, and start faster without it.

            problem = "%s goes on without part of its history, since %s"
            logging.getLogger("openclaw").error(problem, record.key, store.packs.damage_of(record))


def prepare_for_unpack(session: Session, is_label_taken: Callable[[str], bool]) -> Session:
    """Mark a running turn as killed, and rename a label that another session has taken."""
    session = relabelled(session, is_label_taken)
    if not session.flags & flags.RUNNING:
        return session
    entry = replace(session.entry, narrow=jsontext.patch(session.entry.narrow, lifecycle.KILLED))
    return replace(session, entry=entry, flags=session.flags & ~flags.RUNNING)


def unpack(store: Store, sessions: Iterable[Unpacked]) -> list[str]:
    """Unpack in the caller's transaction, and return the keys.

    Under a live key, a session becomes an old generation. A damaged record also stays in its pack,
    where `doctor` finds it and a good copy can replace it.
    """
    merger, keys, whole = SessionMerger(store, restoring=True), set(), []
    for record, session in sessions:
        merger.add(IncomingSession(session))
        keys.add(record.key)
        if not isinstance(session, PartialSession):
            whole.append(record)
    merger.flush()
    store.pack_index.forget(whole)
    return list(keys)


class RestoredLabels:
    """Which labels the sessions of one restore can keep.

    Node gives all runs of a cron job one label. Sessions that had a label at the same time keep
    it, so that undoing a cleanup renames none of them.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._written_at: dict[str, int | None] = {}  # When a label's live holder last changed.
        self._removed_at: dict[str, int] = {}  # When a label's restored holders were packed.

    def is_taken(self, record: PackRecord, label: str) -> bool:
        if self._store.get(record.key):
            return False  # It becomes an earlier generation, which has no label.
        if label not in self._written_at:
            self._written_at[label] = self._last_change(label)
        written_at = self._written_at[label]
        if written_at is not None and not record.updated_at <= written_at <= record.removed_at:
            return True
        return self._removed_at.setdefault(label, record.removed_at) != record.removed_at

    def _last_change(self, label: str) -> int | None:
        holder = next(self._store.rows(Query(label=label), 1), None)
        if holder is None or holder.flags & flags.CRON:
            return holder.updated_at if holder else None
        # A restore keeps `updatedAt`, though the session takes its label only then.
        return max(holder.updated_at, self._store.restored_at(holder.id))
