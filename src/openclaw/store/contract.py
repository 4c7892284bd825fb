"""What every store does. Keys are normalised, and no SQL or cursor crosses this line."""

from array import array
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

from openclaw.config.paths import Location
from openclaw.sessions.entry import Row
from openclaw.store.chunks import Chunk
from openclaw.store.packs.index import PackIndex
from openclaw.store.types import (
    Columns,
    Generation,
    Head,
    Indexed,
    Match,
    OutboxItem,
    Pace,
    Query,
    SearchTerms,
    Session,
    SideTable,
    Space,
    Transcript,
    TranscriptOwner,
    Unindexed,
    Update,
    Usage,
    WriteLease,
)

if TYPE_CHECKING:  # A list reads no pack, and starts faster without this module.
    from openclaw.store.packs.pack_store import PackStore


class MessageQueues(Protocol):
    """The inbox, the outbox, and the receipts that keep a message from being stored twice."""

    def inbox(self, key: str) -> list[tuple[int, bytes]]:
        """What waits for a session's turn to end, oldest first."""

    def change_inbox(self, key: str, taken: Sequence[int], added: Sequence[bytes]) -> None: ...
    def post(self, items: Sequence[OutboxItem]) -> list[int]:
        """Ids rise, and are never given out again."""

    def waiting(self, after: int, limit: int) -> list[tuple[int, bytes]]: ...
    def acknowledge(self, ids: Sequence[int]) -> int: ...
    def receipt(self, digest: bytes) -> bytes | None: ...
    def add_receipts(self, receipts: Mapping[bytes, OutboxItem]) -> None: ...
    def expire_receipts(self, before: int) -> None: ...
    def erase(self, keys: Sequence[str]) -> None: ...


class CronStore(Protocol):
    """Cron jobs, and the newest runs of each."""

    def jobs(self) -> list[bytes]: ...
    def job(self, job_id: str) -> bytes | None: ...
    def save(self, job_id: str, body: bytes) -> None: ...
    def remove(self, job_id: str) -> None: ...
    def add_run(self, job_id: str, key: str, body: bytes) -> None: ...
    def runs(self, job_id: str, limit: int) -> tuple[int, list[bytes]]:
        """How many there are, and the newest."""


class TrajectoryStore(Protocol):
    """Trajectories are diagnostics: the oldest go by themselves."""

    def add(self, ref: int, chunk: Chunk) -> None: ...
    def expire(self, before: int) -> None: ...


class SearchIndex(Protocol):
    """The words of each message. Writes only note what is due, and `indexing.py` does the rest."""

    has_own_transactions: bool  # Then indexing needs no place in a gateway's commit.

    def lock(self) -> AbstractContextManager[None]:
        """Held around a long run of steps, which no other process should then repeat."""

    def try_lock(self) -> AbstractContextManager[bool]:
        """The same for one step. It gives False if someone else is at it."""

    def is_behind(self) -> bool: ...
    def count_due(self) -> int:
        """Transcripts, at most."""

    def due(self) -> Iterator[Unindexed]:
        """Some of them, in ascending order. There may be none until `add` has been called."""

    def add(self, batch: Sequence[Indexed]) -> None:
        """Passes over a transcript that has gone, or that someone else has indexed meanwhile."""

    def has_stale(self) -> bool:
        """Whether it has words of transcripts that are gone. They have no holders."""

    def drop_stale(self, limit: int) -> bool:
        """Up to so many messages. False if there were none."""

    def merge(self, pages: int) -> bool:
        """A step of upkeep that keeps searches fast. False if none was called for."""

    def shrink(self) -> None:
        """After a cleanup: start anew, if that costs less than taking out what is gone."""

    def size_bytes(self) -> int:
        """What it takes of the store's `used_bytes`."""

    def transcripts_of(self, keys: Sequence[str]) -> list[int]:
        """Of all their generations."""

    def ranked(self, terms: SearchTerms, refs: Sequence[int] | None) -> Generator[Match]:
        """By BM25, then the newest first, and none of an abandoned branch."""

    def owners(self, ref: int) -> list[TranscriptOwner]:
        """In their `order`."""


class Store(Protocol):
    location: Location
    is_shared: bool  # Several machines may write at once, so no local file belongs to the store.
    pace: Pace | None

    @property
    def packs(self) -> "PackStore":
        """A connection that stays open uses it in a `with` block, which closes the pack files."""

    @property
    def search(self) -> SearchIndex: ...
    @property
    def cron(self) -> CronStore: ...
    @property
    def trajectories(self) -> TrajectoryStore: ...
    @property
    def queues(self) -> MessageQueues: ...
    @property
    def path(self) -> str: ...
    @property
    def pack_index(self) -> PackIndex: ...
    def snapshot(self) -> AbstractContextManager[None]:
        """All reads inside see one state. Streams must be read before it ends."""

    def within(self, seconds: float) -> AbstractContextManager[None]:
        """Reads inside raise `SlowError` once they have taken this long together."""

    def transaction(self) -> AbstractContextManager[None]:
        """All writes inside are durable together, or undone. One inside another is undone alone.

        Each write method is a transaction by itself too.
        """

    def exclusive(self) -> AbstractContextManager[None]:
        """No gateway commits until the block ends."""

    def barrier(self) -> int:
        """A revision that every write so far is at or before, and every later write is after."""

    def probe(self) -> None:
        """A write that changes no session, to find out whether writing works."""

    def yield_to_gateway(self, lease: WriteLease) -> None:
        """Keep a long job's transactions short, and take turns with the gateway that runs it."""

    def register_gateway(self, gateway_id: int) -> None:
        """Be in `live_gateways`, for any process, until this connection closes."""

    def live_gateways(self) -> Collection[int]:
        """The ids of the gateways that serve the store now."""

    def tune_for_small_commits(self) -> None:
        """Get ready for many small transactions on an event loop, where nothing may wait."""

    def begin(self) -> bool:
        """Start a transaction that `commit` may end on another thread. False if one is open."""

    def claim(self, names: Sequence[str]) -> Collection[str]:
        """After `begin`: have keys, or other names, to ourselves. Gives those that others have."""

    def commit(self) -> None: ...
    def roll_back(self) -> None: ...
    def is_writing(self) -> bool:
        """False once a failure has taken the whole transaction with it."""

    # Rows

    def get(self, key: str) -> Row | None: ...
    def live_ids(self, keys: Sequence[str]) -> "array[int]": ...
    def head(self, key: str) -> Head | None: ...
    def find_head(self, key: str) -> Head | None:
        """Of a live session, or of an evicted one in its pack. It is for reading only."""

    def oldest(self, with_flags: int, without_flags: int) -> int | None:
        """The earliest `updatedAt` of such rows."""

    def count(self, query: Query) -> int: ...
    def rows(self, query: Query, limit: int | None = None) -> Iterator[Row]:
        """Newest first, then by key."""

    def key_batches(
        self, prefix: str = "", with_flags: int = 0
    ) -> Iterator[tuple[list[int], list[str]]]:
        """Batches of ids and their keys. With no prefix, in ascending order of id."""

    def columns(self) -> Columns: ...

    def ids_at(self, updated_at: int) -> "array[int]":
        """The rows of one time, in the order of their keys."""

    def ids_without_messages(self) -> "array[int]": ...

    # Whole sessions

    def session(self, key: str) -> Session | None: ...
    def find(self, key: str) -> Session | None:
        """A live session, or an evicted one from its pack."""

    def sessions(self, ids: Sequence[int]) -> Iterator[Session]:
        """Those of a batch of ids that exist, in ascending order."""

    def transcripts(self, session_id: str) -> list[Transcript]: ...
    def keys_using(self, session_id: str) -> list[str]:
        """The live keys with a generation of this id."""

    def known(self, keys: Sequence[str], session_ids: Sequence[str], *, packed: bool) -> set[str]:
        """Those of the keys and ids that are live; with `packed`, also keys that a pack holds."""

    def generations(self) -> Iterator[Generation]:
        """Earlier generations of all sessions, the one that ended first coming first."""

    # Writes

    def update(self, updates: Sequence[Update]) -> None:
        """The heads were read in this transaction, and no two share a transcript."""

    def start_generation(
        self, head: Head, session_id: str, now: int, dropped: Iterable[str]
    ) -> None:
        """Keep the transcript as an earlier generation, and give the key an empty one.

        The bulky fields named in `dropped` go. The caller then updates the rest of the entry.
        """

    def put_sessions(self, sessions: Sequence[Session]) -> list[int]:
        """Make each key hold exactly this, and give the row ids. The keys are distinct."""

    def remove(self, ids: Sequence[int], unchanged_since: int | None) -> list[int]:
        """Delete the rows, but not those written after a revision, and give their ids."""

    def drop_generations(self, generations: Iterable[Generation]) -> None: ...
    def has_mark(self, mark: bytes) -> bool:
        """Marks say what has been taken from a source that stays where it is."""

    def add_marks(self, marks: Iterable[bytes]) -> None: ...

    def side_table(self, name: SideTable) -> Iterator[tuple[Any, ...]]:
        """What a store keeps beside its sessions, for another store's `set_ledger`."""

    def set_side_table(self, name: SideTable, rows: Iterable[tuple[Any, ...]]) -> None:
        """Marks are only added to."""

    # Space

    def space(self) -> Space: ...
    def used_bytes(self) -> int:
        """It falls with what is removed, once `release_space` has run."""

    def usage(self, largest: int) -> Usage: ...
    def size_cache_for(self, rows: int) -> None:
        """Get ready for a job that touches this many rows."""

    def release_space(self, *, only_if_much: bool = False) -> None:
        """Give free pages back to the file system, in short steps."""

    def compact(self) -> list[str]:
        """Erase deleted bytes from the database, and name the places that may still hold some."""

    def analyze(self) -> None:
        """Update the query planner's statistics after a bulk load."""

    def check(self) -> str:
        """`ok`, or what is damaged."""
