"""The journal table, and what one connection knows of it.

A commit adds a row at the journal's end, instead of changing several scattered pages for each
message. Folding moves those changes into the other tables later, many at once.

Each row has a header that says which sessions it changes, and which have been folded. A connection
reads every header, and a row's contents only when it needs them. A row's id is a revision.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from openclaw import limits
from openclaw.errors import CorruptStoreError
from openclaw.store.sqlite.connection import SqliteDb
from openclaw.store.types import OutboxItem

T = TypeVar("T")

# A partition is folded as a whole. It has runs of adjacent sessions, which share pages.
PARTITIONS = 128
_RUN_BITS = 7
_HEADERS_MAX = 1024  # in one query
_STATE = "SELECT revision, (SELECT coalesce(max(id), 0) FROM journal) FROM counters"
_HEADERS_FROM = f"""SELECT CAST('[' || group_concat(header) || ']' AS BLOB)
    FROM (SELECT header FROM journal WHERE id >= ? ORDER BY id LIMIT {_HEADERS_MAX})"""


class Append(Struct, array_like=True, gc=False):
    """A session's new entry, and the events that its transcript has gained."""

    session: int
    key: str
    revision: int
    updated_at: int
    entry: bytes
    ref: int
    first: int  # the position of the block's first event
    block: bytes
    events: int
    messages: int
    leaf: str | None

    def absorb(self, earlier: "Append") -> None:
        self.first, self.block = earlier.first, earlier.block + self.block
        self.events += earlier.events
        self.messages += earlier.messages


class _Header(Struct, array_like=True, gc=False):
    id: int
    size: int = 0  # the bytes of the row's contents
    at: int = 0  # the `updatedAt` of all its sessions, which never falls from one row to the next
    sessions: Sequence[int] = ()
    folded_sessions: Sequence[int] = ()
    folded_partitions: Sequence[int] = ()


Receipts = dict[bytes, OutboxItem]
APPENDS, RECEIPTS = msgspec.msgpack.Decoder(list[Append]), msgspec.msgpack.Decoder(Receipts)
_HEADERS = msgspec.json.Decoder(list[_Header])
_pack, _to_json = msgspec.msgpack.Encoder().encode, msgspec.json.Encoder().encode


def _session_partition(session: int) -> int:
    return (session >> _RUN_BITS) % PARTITIONS


def _receipt_partition(digest: bytes) -> int:
    return digest[0] * PARTITIONS // 256


class Journal:
    """Call `refresh` first in each transaction, and `forget` if a write has been undone."""

    def __init__(self, db: SqliteDb, path: str) -> None:
        self._db, self._path = db, path
        self.forget()

    def forget(self) -> None:
        self.times: dict[int, int] = {}  # the `updatedAt` of each unfolded session, oldest first
        self.newest_time = 0
        self.debt = 0  # the bytes written that no fold has made up for yet
        self._counter, self._last_id = -1, 0
        self._appends: dict[int, Append] = {}  # by session, the sum of the rows read so far
        self._unread: dict[int, list[int]] = {}  # by session, the ids of its other rows
        self._entries: dict[int, bytes] = {}  # by session, from the last of those rows
        self._members: list[set[int]] = [set() for _ in range(PARTITIONS)]
        self._folded_at = [0] * PARTITIONS
        self._receipts: list[Receipts] = [{} for _ in range(PARTITIONS)]
        self._receipts_read_to = 0

    @property
    def is_empty(self) -> bool:
        return not self._last_id

    @property
    def revision(self) -> int:
        return max(self._counter, self._last_id)

    def next_revision(self) -> int:
        """The revision for a write that goes straight into the tables."""
        revision = self.revision + 1
        self._db.execute("UPDATE counters SET revision = ?", (revision,))
        self._counter = revision
        return revision

    # Reading

    def refresh(self) -> bool:
        """Read the new headers. Return whether another connection has changed any session."""
        counter, last_id = self._db.execute(_STATE).get
        if counter == self._counter and last_id == self._last_id:
            return False
        while self._last_id != last_id:
            found = self._db.execute(_HEADERS_FROM, (self._last_id,)).get
            headers = self._decode(_HEADERS, found or b"[]")
            if self._last_id and not (headers and headers.pop(0).id == self._last_id):
                self.forget()  # Rows that this connection never saw may have been deleted.
                continue
            if not headers or headers[-1].id <= self._last_id:
                raise self._damage("its headers are out of order")
            for header in headers:
                self._replay(header)
        self._counter = counter
        return True

    def _replay(self, header: _Header) -> None:
        times, unread, row_id = self.times, self._unread, header.id
        for session in header.sessions:
            if times.pop(session, None) is None:
                self._members[_session_partition(session)].add(session)
            times[session] = header.at
            unread.setdefault(session, []).append(row_id)
            self._entries.pop(session, None)
        self._note(header)

    def _note(self, header: _Header) -> None:
        if not self._last_id:  # All that was written before the first row has been folded.
            self._folded_at = [header.id - 1] * PARTITIONS
        for session in header.folded_sessions:
            if self.times.pop(session, None) is not None:
                self._members[_session_partition(session)].remove(session)
                for known in (self._appends, self._unread, self._entries):
                    known.pop(session, None)
        for partition in header.folded_partitions:
            self._folded_at[partition], self._receipts[partition] = header.id, {}
        repaid = limits.FOLD_STEP_BYTES if header.folded_partitions else 0
        self.debt = max(0, self.debt + header.size - repaid)
        self.newest_time = max(self.newest_time, header.at)
        self._last_id = header.id

    def append_of(self, session: int) -> Append | None:
        """All that the tables lack of a session."""
        if session in self._unread:
            self._read([session])
        return self._appends.get(session)

    def appends_of(self, sessions: Iterable[int]) -> list[Append]:
        unfolded = [session for session in sessions if session in self.times]
        self._read([session for session in unfolded if session in self._unread])
        return [self._appends[session] for session in unfolded]

    def _read(self, sessions: Collection[int]) -> None:
        wanted = {session: self._unread[session] for session in sessions}
        # The sums are kept only if every row could be read.
        sums = {session: self._appends.get(session) for session in sessions}
        for append in self._appends_in(wanted):
            if earlier := sums[append.session]:
                append.absorb(earlier)
            sums[append.session] = append
        for session, total in sums.items():
            assert total
            self._appends[session] = total
            del self._unread[session]
            self._entries.pop(session, None)

    def entries_of(self, sessions: Collection[int]) -> list[bytes]:
        """The entries of unfolded sessions. Unlike `appends_of`, it reads one row for each."""
        unread, entries = self._unread, self._entries
        wanted = {each: unread[each][-1:] for each in sessions if each in unread}
        for append in self._appends_in({k: rows for k, rows in wanted.items() if k not in entries}):
            entries[append.session] = append.entry
        return [entries[each] if each in unread else self._appends[each].entry for each in sessions]

    def _appends_in(self, rows_of: Mapping[int, list[int]]) -> Iterator[Append]:
        """The records that these sessions have in these rows, oldest first."""
        if not rows_of:
            return
        query = "SELECT appends FROM carray(?) CROSS JOIN journal ON journal.id = value"
        ids = sorted({row_id for rows in rows_of.values() for row_id in rows})
        missing = sum(map(len, rows_of.values()))
        for (packed,) in self._db.execute(query, (self._db.numbers(ids),)):
            for append in self._decode(APPENDS, packed):
                if append.revision in rows_of.get(append.session, ()):
                    missing -= 1
                    yield append
        if missing:
            raise self._damage("a record is missing")

    def receipt(self, digest: bytes) -> OutboxItem | None:
        if self._receipts_read_to != self._last_id:
            self._read_receipts()
        return self._receipts[_receipt_partition(digest)].get(digest)

    def receipts(self) -> Receipts:
        self._read_receipts()
        return {digest: item for each in self._receipts for digest, item in each.items()}

    def _read_receipts(self) -> None:
        query = "SELECT id, receipts FROM journal WHERE id > ? AND receipts NOT NULL ORDER BY id"
        for row_id, packed in self._db.execute(query, (self._receipts_read_to,)):
            for digest, item in self._decode(RECEIPTS, packed).items():
                if row_id > self._folded_at[_receipt_partition(digest)]:
                    self._receipts[_receipt_partition(digest)][digest] = item
        self._receipts_read_to = self._last_id

    def _decode(
        self, decoder: "msgspec.msgpack.Decoder[T] | msgspec.json.Decoder[T]", data: Any
    ) -> T:
        try:
            return decoder.decode(data or b"")
        except ValueError as error:
            raise self._damage(str(error)) from None

    def _damage(self, cause: str) -> CorruptStoreError:
        return CorruptStoreError(
            f"the journal of {self._path} is corrupt ({cause}): restore a backup, or run "
            "`openclaw doctor --session-sqlite recover`"
        )

    # Writing

    def add(self, appends: list[Append]) -> None:
        """They have one time and the next revision. Each then becomes its session's sum."""
        times, sums, at = self.times, self._appends, appends[0].updated_at
        packed, sessions = _pack(appends), [append.session for append in appends]
        self._insert(_Header(self.revision + 1, len(packed), at, sessions), packed, None)
        for session, append in zip(sessions, appends, strict=True):
            if times.pop(session, None) is None:
                self._members[_session_partition(session)].add(session)
            else:
                append.absorb(sums[session])
            times[session], sums[session] = at, append

    def add_receipts(self, receipts: Mapping[bytes, OutboxItem]) -> None:
        if self._receipts_read_to != self._last_id:
            self._read_receipts()
        packed = _pack(receipts)
        self._insert(_Header(self.revision + 1, len(packed)), None, packed)
        for digest, item in receipts.items():
            self._receipts[_receipt_partition(digest)][digest] = item

    def _insert(self, header: _Header, appends: bytes | None, receipts: bytes | None) -> None:
        row = header.id, _to_json(header), appends, receipts
        self._db.execute("INSERT INTO journal VALUES (?, ?, ?, ?)", row)
        if self._receipts_read_to == self._last_id:
            self._receipts_read_to = header.id
        self._note(header)

    def oldest_partitions(self, items: int, up_to: int) -> list[int]:
        """The partitions that have waited longest, until they hold this many items.

        It leaves out those that have been folded since the revision `up_to`.
        """
        self._read_receipts()
        chosen = []
        for partition in sorted(range(PARTITIONS), key=self._folded_at.__getitem__):
            size = len(self._members[partition]) + len(self._receipts[partition])
            if self._folded_at[partition] >= up_to or (size and items <= 0):
                break
            chosen.append(partition)
            items -= size
        return chosen

    def contents_of(self, partitions: Sequence[int]) -> tuple[list[Append], Receipts]:
        sessions = sorted(session for each in partitions for session in self._members[each])
        receipts = {d: item for each in partitions for d, item in self._receipts[each].items()}
        return self.appends_of(sessions), receipts

    def mark_folded(self, sessions: Sequence[int], partitions: Sequence[int] = ()) -> None:
        """Record that the tables now have these, and delete the rows that nobody needs any more."""
        self._insert(_Header(self.revision + 1, 0, 0, (), sessions, partitions), None, None)
        if not partitions:
            return
        if self.times or any(self._receipts):
            self._db.execute("DELETE FROM journal WHERE id < ?", (min(self._folded_at),))
            return
        counter = self.next_revision()
        self._db.execute("DELETE FROM journal")
        self.forget()
        self._counter = counter
