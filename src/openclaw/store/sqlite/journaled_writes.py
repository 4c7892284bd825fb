"""Sends small updates to the journal, and folds a session before any other write touches it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from _fastcore import flags
from openclaw import limits
from openclaw.errors import StoreError
from openclaw.store.sql.queues import SqlMessageQueues
from openclaw.store.sql.streams import StoredEvents
from openclaw.store.sqlite.connection import SqliteDb
from openclaw.store.sqlite.folding import SqliteFolder
from openclaw.store.sqlite.journal import Append, Journal
from openclaw.store.sqlite.journaled_reads import JournaledEvents, JournaledReader
from openclaw.store.types import Generation, Head, OutboxItem, Session, SideTable, Update

_HEAD_OVERHEAD_BYTES = 500
_IS_SHARED = """SELECT (SELECT count(*) FROM sessions WHERE transcript = ?1) > 1
    OR EXISTS (SELECT 1 FROM generations WHERE transcript = ?1)"""


class JournaledWriter(JournaledReader):
    """Only a transaction that `begin` has started uses the journal, and the cache of heads."""

    def __init__(self, db: SqliteDb, path: str) -> None:
        super().__init__(db, path)
        self.journal = SqliteFolder(
            db, self, self._journal, self.current_journal, self._drop_folded_events
        )
        self.queues = _JournaledQueues(db, self)
        # A head is cached only if no other key has its transcript, and only then is it journaled.
        self._heads: dict[str, Head] = {}
        self._heads_bytes = 0
        self._has_journaled = False
        self._changes_at_begin = 0

    def close(self) -> None:
        if self._has_journaled:
            with suppress(StoreError):  # The journal is durable, so this is only tidiness.
                self.journal.fold_all()
        super().close()

    def current_journal(self) -> Journal:
        if not self._is_grouped and self._journal.refresh():
            self._forget_heads()
        return self._journal

    def _forget_heads(self) -> None:
        self._heads, self._heads_bytes = {}, 0

    def _forget(self) -> None:
        self._journal.forget()
        self._forget_heads()

    def begin(self) -> bool:
        if not super().begin():
            return False
        self._changes_at_begin = self._db.total_changes()
        try:
            with self._in_group():
                if self._journal.refresh():
                    self._forget_heads()
        except BaseException:
            self.roll_back()
            raise
        return True

    def commit(self) -> None:
        try:
            super().commit()
        except BaseException:
            self._forget()
            raise

    def roll_back(self) -> None:
        if self._db.total_changes() != self._changes_at_begin:
            self._forget()
        super().roll_back()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        changes = self._db.total_changes()
        try:
            with super().transaction():
                yield
        except BaseException:
            if self._db.total_changes() != changes:
                self._forget()
                if self._is_grouped and self._db.in_transaction:
                    self._journal.refresh()
            raise

    def _next_revision(self) -> int:
        return self.current_journal().next_revision()

    def journal_if_usable(self) -> Journal | None:
        """None outside a group commit, in memory, and while folding fails or cannot keep up."""
        if self._is_grouped and self._journal.debt < limits.JOURNAL_DEBT_BYTES_MAX:
            return self._journal if self._db.filename else None
        return None

    def head(self, key: str) -> Head | None:
        if not self._is_grouped:
            return super().head(key)
        if head := self._heads.get(key):
            return head
        head = super().head(key)
        if head and self._db.filename and not self._one(_IS_SHARED, head.ref):
            if self._heads_bytes > limits.HEAD_CACHE_BYTES_MAX:
                self._forget_heads()
            self._heads[key] = head
            self._heads_bytes += len(head.entry) + _HEAD_OVERHEAD_BYTES
        return head

    def _drop_folded_events(self, appends: Sequence[Append]) -> None:
        for append in appends:
            if (head := self._heads.get(append.key)) and isinstance(head.events, JournaledEvents):
                events = head.events
                head.events = StoredEvents(self._db, head.ref, events.count(), events.tail_bytes)

    def update(self, updates: Sequence[Update]) -> None:
        with self.atomic():
            journal = self.journal_if_usable()
            if others := self._add_to_journal(journal, updates) if journal else updates:
                self.journal.fold_sessions([update.head.id for update in others])
                for update in others:
                    self._heads.pop(update.head.key, None)
                super().update(others)

    def _add_to_journal(self, journal: Journal, updates: Sequence[Update]) -> list[Update]:
        """Return the updates that must go straight into the tables."""
        heads, revision, at = self._heads, journal.revision + 1, updates[0].updated_at
        if at < journal.newest_time:  # The clock has gone back, and lists rely on the rows' order.
            return list(updates)
        taken, appends, others = [], [], []
        for update in updates:
            head, block, entry = update.head, update.block, update.entry
            events: Any = head.events
            if (
                heads.get(head.key) is head
                and head.updated_at <= update.updated_at == at
                and len(block) + len(entry) <= limits.JOURNAL_RECORD_BYTES_MAX
                and events.tail_bytes + len(block) < limits.TAIL_BYTES_MAX
            ):
                taken.append(update)
                leaf = update.leaf if block else head.leaf
                lines = head.ref, events.count(), block, update.events, update.messages, leaf
                appends.append(Append(head.id, head.key, revision, at, entry, *lines))
            else:
                others.append(update)
        if appends:
            self._write_flags_and_labels(taken)
            journal.add(appends)
            self._has_journaled = True
            self._cache_new_heads(taken, appends)
        return others

    def _write_flags_and_labels(self, updates: Sequence[Update]) -> None:
        if changed := [u for u in updates if u.flags != u.head.flags or u.flags & flags.LABELLED]:
            rows = [(u.flags, u.head.id) for u in changed if u.flags != u.head.flags]
            self._db.executemany("UPDATE sessions SET flags = ? WHERE id = ?", rows)
            self._write_changed_labels(changed)

    def _cache_new_heads(self, updates: Sequence[Update], sums: Sequence[Append]) -> None:
        db, heads = self._db, self._heads
        for update, total in zip(updates, sums, strict=True):
            head, key = update.head, total.key
            events: Any = head.events
            messages = head.messages + update.messages
            if update.block:
                events = JournaledEvents(db, total, messages, events.tail_bytes + len(update.block))
            row = head.id, key, total.updated_at, update.flags, total.entry
            heads[key] = Head(*row, head.ref, events, messages, total.leaf)
            self._heads_bytes += len(total.entry) - len(head.entry)

    def start_generation(self, head: Head, session_id: str, now: int, drop: Iterable[str]) -> None:
        with self.atomic():
            self.journal.fold_sessions([head.id])
            self._heads.pop(head.key, None)
            self._next_revision()  # This tells other connections that their heads are stale.
            super().start_generation(head, session_id, now, drop)

    def put_sessions(self, sessions: Sequence[Session]) -> list[int]:
        with self.atomic():
            if self.current_journal().times or self._heads:
                self._release(sessions)
            return super().put_sessions(sessions)

    def _release(self, sessions: Sequence[Session]) -> None:
        """Fold these sessions, and any other whose transcript they are about to share."""
        keys = [session.key for session in sessions]
        if refs := [t.ref for each in sessions for t in each.transcripts if t.ref is not None]:
            query = "SELECT key FROM sessions JOIN keys USING (id) WHERE transcript IN carray(?)"
            keys += [key for (key,) in self._db.execute(query, (self._db.numbers(refs),))]
        self.journal.fold_sessions(self.live_ids(keys))
        for key in keys:
            self._heads.pop(key, None)

    def remove(self, ids: Sequence[int], unchanged_since: int | None) -> list[int]:
        with self.transaction():
            self.journal.fold_sessions(ids)
            self._forget_heads()
            return super().remove(ids, unchanged_since)

    def drop_generations(self, generations: Iterable[Generation]) -> None:
        listed = list(generations)
        with self.transaction():
            self.journal.fold_sessions(each.row_id for each in listed)
            super().drop_generations(listed)

    def set_side_table(self, name: SideTable, rows: Iterable[tuple[Any, ...]]) -> None:
        with self.transaction():
            if name == "receipts":
                self.journal.fold_all()
            super().set_side_table(name, rows)


class _JournaledQueues(SqlMessageQueues):
    _store: JournaledWriter

    def receipt(self, digest: bytes) -> bytes | None:
        store = self._store
        if not store.is_writing():
            with store.snapshot():
                return self.receipt(digest)
        item = store.current_journal().receipt(digest)
        return item.body if item else super().receipt(digest)

    def add_receipts(self, receipts: Mapping[bytes, OutboxItem]) -> None:
        store = self._store
        with store.atomic():
            journal = store.current_journal()
            # A receipt that the journal has is replaced there, or folding would bring it back.
            if store.journal_if_usable() or any(map(journal.receipt, receipts)):
                journal.add_receipts(receipts)
            else:
                super().add_receipts(receipts)

    def erase_replies(self, is_wanted: Callable[[bytes], bool]) -> None:
        self._store.journal.fold_all()
        super().erase_replies(is_wanted)

    def erase(self, keys: Sequence[str]) -> None:
        self._store.journal.fold_all()
        super().erase(keys)
