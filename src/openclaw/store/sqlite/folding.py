"""Moves the journal's changes into the tables."""

from collections.abc import Callable, Iterable, Sequence

from openclaw import limits
from openclaw.store.sql.queues import write_receipts
from openclaw.store.sql.writing import Growth, grow_transcripts
from openclaw.store.sqlite import wal
from openclaw.store.sqlite.connection import SqliteDb, explained
from openclaw.store.sqlite.journal import Append, Journal
from openclaw.store.sqlite.sessions import SqliteSessions


class SqliteFolder:
    def __init__(
        self,
        db: SqliteDb,
        store: SqliteSessions,
        journal: Journal,
        current: Callable[[], Journal],
        on_folded: Callable[[Sequence[Append]], None],
    ) -> None:
        self._db, self._store, self._journal = db, store, journal
        self._current, self._on_folded = current, on_folded

    def is_empty(self) -> bool:
        with self._store.snapshot():
            return self._current().is_empty

    def is_due(self) -> bool:
        return self._journal.debt >= limits.FOLD_STEP_BYTES

    def revision(self) -> int:
        with self._store.snapshot():
            return self._current().revision

    def step(self, items: int, up_to: int | None = None) -> bool:
        with self._store.atomic():
            journal = self._current()
            up_to = journal.revision if up_to is None else up_to
            partitions = [] if journal.is_empty else journal.oldest_partitions(items, up_to)
            if partitions:
                appends, receipts = journal.contents_of(partitions)
                self._write(appends)
                write_receipts(self._db, dict(sorted(receipts.items())))
                journal.mark_folded([each.session for each in appends], partitions)
        return bool(partitions)

    def needs_checkpoint(self) -> bool:
        with explained(self._store.path):
            _, pages, copied = self._db.execute("PRAGMA wal_checkpoint(NOOP)").get
        return bool(pages - copied >= wal.BACKGROUND_CHECKPOINT_PAGES)

    def checkpoint(self) -> None:
        with explained(self._store.path):
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def fold_all(self) -> None:
        if self.is_empty():
            return
        revision = self.revision()
        items = limits.FOLD_STEP_ITEMS if self._store.pace else limits.SCAN_ROWS_MAX
        while self.step(items, revision):
            pass

    def fold_sessions(self, ids: Iterable[int]) -> None:
        """Call this in a transaction, before anything but the journal changes these sessions."""
        journal = self._current()
        if journal.times and (appends := journal.appends_of(sorted(set(ids)))):
            self._write(appends)
            journal.mark_folded([each.session for each in appends])

    def _write(self, appends: Sequence[Append]) -> None:
        write_appends(self._db, appends)
        self._on_folded(appends)


def write_appends(db: SqliteDb, appends: Sequence[Append]) -> None:
    """The journal takes no events that would fill a tail, so nothing needs sealing here."""
    rows = [(each.updated_at, each.revision, each.session) for each in appends]
    db.executemany("UPDATE sessions SET updated_at = ?, revision = ? WHERE id = ?", rows)
    entries = [(each.entry, each.session) for each in appends]
    db.executemany("UPDATE entries SET json = ? WHERE id = ?", entries)
    grown = [each for each in appends if each.block]
    growths: list[Growth] = [
        (each.first, each.events, each.messages, len(each.block), each.leaf, each.ref)
        for each in grown
    ]
    grow_transcripts(db, growths, [(each.ref << 32 | each.first, each.block) for each in grown])
