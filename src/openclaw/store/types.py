"""The values that the methods in `contract.py` take and return."""

from array import array
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Literal

from msgspec import Struct

from openclaw.sessions.entry import Row
from openclaw.store.chunks import EMPTY, Stream
from openclaw.store.entries import StoredEntry

SideTable = Literal[
    "inbox",
    "outbox",
    "receipts",
    "cron_jobs",
    "cron_runs",
    "marks",
    "state",
    "tombstones",
    "media",
    "media_refs",
]
WriteLease = Callable[[], AbstractContextManager[None]]
KeyBatch = tuple[list[int], list[str]]  # row ids, and the key of each


class Query(Struct, frozen=True):
    since: int = 0
    ids: "array[int] | None" = None
    without_flags: int = 0
    with_flags: int = 0  # A row must have all of these.
    label: str | None = None
    text: str = ""  # lower-case ASCII that the key or the narrow entry holds, in any case
    parent: str | None = None  # the key that the row's `spawnedBy` or `parentSessionKey` names
    after: tuple[int, str] | None = None  # the time and key of the previous page's last row

    @property
    def is_by_flags_alone(self) -> bool:
        is_named = self.label is not None or self.parent is not None or self.ids is not None
        return not (is_named or self.text or self.after or self.since > 0)


class Columns(Struct):
    """All rows, in ascending order of id, as of one revision of the store."""

    ids: "array[int]"
    updated_at: "array[int]"
    flags: "array[int]"
    revision: int


class Head(Row, gc=False):
    """A row, with what a writer needs to append to its current transcript."""

    ref: int  # the id of the stored transcript
    events: Stream
    messages: int
    leaf: str | None  # the id of the conversation's last event, where that is known

    @classmethod
    def of(cls, session: "Session", *, counts_messages: bool = True) -> "Head":
        """The head of a session in a pack, or in a Node store, where counting messages is slow."""
        row = 0, session.key, session.updated_at, session.flags, session.entry.narrow
        events = session.current.events
        return cls(*row, 0, events, events.messages() if counts_messages else 0, None)


class Update(Struct, gc=False):
    """A change to a head that keeps its session id and bulky fields."""

    head: Head
    entry: bytes
    updated_at: int
    flags: int
    label: str | None
    block: bytes  # the validated event lines to append, which the next two fields count
    events: int
    messages: int
    leaf: str | None


class OutboxItem(Struct, gc=False):
    """What the gateway keeps for a bridge: a reply to deliver, or its answer to a message."""

    key: str
    at: int
    body: bytes


class MediaFile(Struct, gc=False):
    name: str  # as a transcript has it
    digest: str
    data: bytes


class Transcript(Struct, gc=False):
    """One generation of a session."""

    session_id: str
    events: Stream = EMPTY
    trajectory: Stream = EMPTY
    ended_at: int = 0  # set only for an earlier generation
    is_archive: bool = False  # Node would keep it as a `.reset.` file, so retention applies.
    ref: int | None = None  # its id if it is stored already; several keys may share it


class Session(Struct, gc=False):
    """All that is kept under one key."""

    key: str
    updated_at: int
    flags: int
    entry: StoredEntry
    current: Transcript
    earlier: Sequence[Transcript] = ()  # oldest first
    id: int = 0

    @property
    def transcripts(self) -> list[Transcript]:
        return [*self.earlier, self.current]

    def count_events(self) -> int:
        count = self.current.events.count()
        return (
            count + sum([each.events.count() for each in self.earlier]) if self.earlier else count
        )


class Generation(Struct, gc=False):
    """An earlier generation of a live session."""

    row_id: int
    ref: int
    session_id: str
    ended_at: int
    is_archive: bool
    stored_bytes: int


class PackRecord(Struct, gc=False):
    """The pack index's record of one packed session or file."""

    pack: int
    position: int
    key: str  # or the name of a file
    session_id: str
    reason: str
    removed_at: int
    updated_at: int
    archived: bool
    events: int
    row_id: int = 0  # the key's id if it is known, which saves a lookup


class PackInfo(Struct):
    id: int
    name: str
    records: int
    live: int  # records still wanted; the others were restored, superseded or purged
    newest: int  # when its newest record was removed


class Space(Struct):
    database_bytes: int
    wal_bytes: int
    free_bytes: int  # inside the database


class StoredSize(Struct):
    """Stored bytes of transcripts and trajectories, for a session or a class of them."""

    key: str
    flags: int
    sessions: int
    events: int
    stored_bytes: int


class Pace(Struct, frozen=True):
    """How a long job shares a store with a writer whose clients are waiting."""

    rows: int  # in one transaction
    pages: int
    write_lease: WriteLease  # held around each transaction


class Usage(Struct):
    entry_bytes: int
    bulky_bytes: int
    transcript_bytes: int
    earlier_bytes: int
    trajectory_bytes: int
    by_flags: list[StoredSize]
    largest: list[StoredSize]


class RowBytes(Struct):
    """The stored size of some sessions, with all their generations."""

    compressed: int = 0
    plain: int = 0
