"""The interface of every store. Callers pass normalised keys, and never see SQL or a cursor."""

from array import array
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

from openclaw.config.paths import Location
from openclaw.sessions.entry import Row
from openclaw.store.chunks import Chunk
from openclaw.store.types import (
    Columns,
    Generation,
    Head,
    KeyBatch,
    MediaFile,
    OutboxItem,
    Pace,
    PackInfo,
    PackRecord,
    Query,
    RowBytes,
    Session,
    SideTable,
    Space,
    Transcript,
    Update,
    Usage,
    WriteLease,
)

if TYPE_CHECKING:  # `sessions list` reads no pack, and starts faster without this module.
    from openclaw.sessions.token_usage import Spending
    from openclaw.store.packs.pack_store import PackStore
    from openclaw.store.search.types import Due, KeyChange, KeyProgress, Match, Ranking, Statistics


class MessageQueues(Protocol):
    """The inbox, the outbox, and the receipts that keep a message from being stored twice."""

    def inbox(self, key: str) -> list[tuple[int, bytes]]:
        """The ids and bodies of the items that wait for the session's turn to end, oldest first."""

    def change_inbox(self, key: str, removed: Sequence[int], added: Sequence[bytes]) -> None:
        """Delete the items whose ids are in `removed`, and append the bodies in `added`."""

    def add_to_outbox(self, items: Sequence[OutboxItem]) -> list[int]:
        """Add items to the outbox, and return their ids. Ids rise and are never reused."""

    def outbox(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        """The ids and bodies of up to `limit` outbox items with ids above `after`, oldest first."""

    def outbox_waits(self, limit: int) -> list[tuple[int, bytes]]:
        """The time and the body of the oldest items."""

    def acknowledge(self, ids: Sequence[int]) -> int:
        """Delete these items from the outbox, and return how many of them existed."""

    def receipt(self, digest: bytes) -> bytes | None:
        """The body of the receipt with this digest, or None if there is no such receipt."""

    def add_receipts(self, receipts: Mapping[bytes, OutboxItem]) -> None: ...
    def expire_receipts(self, before: int) -> None: ...
    def erase_replies(self, is_wanted: Callable[[bytes], bool]) -> None:
        """Delete the outbox items and receipts whose bodies are wanted."""

    def erase(self, keys: Sequence[str]) -> None:
        """Delete the inbox items, outbox items, receipts and cron runs of these keys."""


class CronStore(Protocol):
    """Cron jobs, and the newest runs of each."""

    def jobs(self) -> list[bytes]: ...
    def job(self, job_id: str) -> bytes | None: ...
    def save(self, job_id: str, body: bytes) -> None: ...
    def remove(self, job_id: str) -> None: ...
    def add_run(self, job_id: str, key: str, body: bytes) -> None:
        """Record a run in the session `key`. Only a job's newest `CRON_RUNS_MAX` runs are kept."""

    def runs(self, job_id: str, limit: int) -> tuple[int, list[bytes]]:
        """The number of stored runs of the job, and the newest `limit` of them, newest first."""


class MediaStore(Protocol):
    """Attachments, each stored once. A key refers to one by a name, live or from a pack."""

    def add(self, key: str, files: Sequence[MediaFile]) -> None: ...
    def share(self, source: str, target: str, names: Collection[str]) -> None:
        """Let another key refer to these files too."""

    def names(self, key: str) -> list[str]: ...
    def read(self, key: str, name: str) -> bytes | None: ...
    def size_bytes(self) -> int: ...
    def doubt(self, keys: Sequence[str]) -> None:
        """Mark the references of keys that are about to lose messages. `add` clears a mark."""

    def doubted(self) -> list[str]: ...
    def settle(self, key: str, in_use: Collection[str]) -> None:
        """Drop the key's marked references but those in use, and the files that no key has then."""


class TrajectoryStore(Protocol):
    """Diagnostic traces of runs. The store drops the oldest to stay within its size limits."""

    def add(self, ref: int, chunk: Chunk) -> None: ...
    def expire(self, before: int) -> None:
        """Drop the chunks written before this time, and more if the store is over its limit."""


class PackIndex(Protocol):
    """Records which pack holds which session. It is changed in the store's own transactions."""

    def packs(self) -> list[PackInfo]: ...
    def add_pack(self, name: str, records: int, newest: int) -> int: ...
    def empty_pack(self, pack: int) -> None:
        """Forget all the records of a pack, but not the pack itself."""

    def drop_pack(self, pack: int) -> None: ...
    def add(self, records: Sequence[PackRecord]) -> None: ...
    def forget(self, records: Sequence[PackRecord]) -> None: ...
    def release_keys(self, row_ids: Sequence[int]) -> None:
        """Erase those of the keys that are neither live nor in a pack."""

    def of_key(self, key: str) -> list[PackRecord]:
        """The records of a key, the most recently removed first."""

    def of_ids(self, row_ids: Sequence[int]) -> list[PackRecord]: ...
    def of_session_ids(self, session_ids: Sequence[str]) -> list[PackRecord]: ...
    def in_pack(self, pack: int, start: int, limit: int) -> list[PackRecord]:
        """Up to `limit` records from the position `start` on, in the pack's order."""

    def newest_first(self, before: int | None = None) -> Iterator[PackRecord]: ...
    def latest(self, reasons: Collection[str], before: int) -> int | None:
        """The time of the last removal for one of these reasons, before a time."""

    def count_by_reason(self, removed_at: int) -> dict[str, int]: ...


class SearchIndex(Protocol):
    """The words and the token usage of every key, live or packed. It is derived data.

    A write only marks its key as due. `search/indexing.py` brings the index up to date.
    """

    def lock(self) -> AbstractContextManager[None]:
        """Hold this around every change of the index."""

    def is_behind(self) -> bool:
        """Whether the index lacks something: a key is due or in the journal, or a part is lost."""

    def is_sound(self) -> bool:
        """False if part of the index is lost or damaged."""

    def count_due(self) -> int: ...
    def due(self, limit: int, after: int = 0, *, only_indexed: bool = False) -> list["Due"]:
        """Keys that are due, in the order of their ids."""

    def unindexed(self, limit: int, sessions: Sequence[int] | None) -> list[int]:
        """The ids of up to about `limit` keys that are due or in the journal, among `sessions`."""

    def progress(self, sessions: Sequence[int]) -> dict[int, tuple[int, "KeyProgress"]]:
        """By id, the part and the progress of each key that is indexed."""

    def add(self, changes: Iterable["KeyChange"]) -> None: ...
    def has_stale(self) -> bool:
        """Whether the index still has words of transcripts that were dropped from it."""

    def discard_bad_parts(self) -> bool:
        """Erase the parts that are stale or not sound, and make their keys due. False if none."""

    def size_bytes(self) -> int:
        """The part of the store's `used_bytes` that the index takes up."""

    def file_bytes(self) -> int:
        """What it takes up outside the database."""

    def keys(self, prefix: str, part: str = "") -> list[tuple[int, str]]:
        """The ids and keys, live or packed, that start with `prefix` and contain `part`."""

    def key_ids(self, keys: Sequence[str]) -> list[int]: ...
    def key_names(self, sessions: Sequence[int]) -> dict[int, str]: ...
    def children(self, parent: str) -> list[str]:
        """The indexed keys, live or packed, whose entries name this parent."""

    def statistics(self) -> "Statistics": ...
    def frequencies(self, words: Sequence[bytes], enough: int | None = None) -> list[int]:
        """How many messages have each word. Counting may stop at `enough`."""

    def words_starting_with(self, prefix: str, limit: int) -> list[str]: ...
    def ranked(self, ranking: "Ranking") -> Generator["Match"]:
        """The best matches first. Check each against the store: it may be gone, or only similar."""

    def spending(self, since: int, until: int) -> Iterator[tuple[int, "Spending"]]:
        """The model calls of a period in the order of time, each with its key's id."""


class Folder(Protocol):
    """Folds a store's journal into its tables. No reader can tell whether that has happened."""

    def is_empty(self) -> bool: ...
    def is_due(self) -> bool:
        """Whether this connection has written enough for a `step(1)`. It reads nothing."""

    def revision(self) -> int: ...
    def step(self, items: int, up_to: int | None = None) -> bool:
        """Fold at least this many sessions and receipts, or all that there are.

        Return False, and do nothing, once all that was written up to a `revision` is folded.
        """

    def needs_checkpoint(self) -> bool:
        """Whether the database's log has grown long. Ask the connection that commits."""

    def checkpoint(self) -> None:
        """Copy the log into the database, as far as that can be done without waiting."""

    def fold_all(self) -> None:
        """Fold all that has been written so far."""


class BulkRemoval(Protocol):
    """Removes many rows at once, and adds them to the pack index."""

    def start(self, ids: Sequence[int], reasons: Sequence[str], now: int) -> None:
        """Prepare in the background. The caller now writes a pack that starts with these rows."""

    def commit(self, pack: int, records: int) -> bool:
        """Return False, with nothing changed, if the rows must be removed the usual way."""


class Store(Protocol):
    """One agent's sessions. A session is live until it is deleted or moved to a pack."""

    location: Location
    is_shared: bool  # Several machines may write at once, so no local file belongs to the store.
    pace: Pace | None  # If set, a long job must leave the store to a gateway between its steps.

    @property
    def packs(self) -> "PackStore":
        """A caller that keeps the store open uses this in a `with` block, to close pack files."""

    @property
    def search(self) -> SearchIndex: ...
    @property
    def journal(self) -> Folder: ...
    @property
    def cron(self) -> CronStore: ...
    @property
    def media(self) -> MediaStore: ...
    @property
    def trajectories(self) -> TrajectoryStore: ...
    @property
    def queues(self) -> MessageQueues: ...
    @property
    def path(self) -> str: ...
    @property
    def pack_index(self) -> PackIndex: ...
    def snapshot(self) -> AbstractContextManager[None]:
        """All reads in the block see one state. Read any `Stream` before the block ends."""

    def within(self, seconds: float) -> AbstractContextManager[None]:
        """Reads in the block raise `SlowError` once the block has run for this long."""

    def transaction(self) -> AbstractContextManager[None]:
        """The writes in the block become durable together, or are all undone if it raises.

        A nested transaction that fails undoes only its own writes. A write method that is called
        outside any transaction is a transaction by itself.
        """

    def exclusive(self) -> AbstractContextManager[None]:
        """No gateway commits until the block ends."""

    def barrier(self) -> int:
        """Return a revision: earlier writes are at or below it, and later writes are above it."""

    def probe(self) -> None:
        """Make a write that changes no session, to find out whether writing works."""

    def yield_to_gateway(self, lease: WriteLease) -> None:
        """Make a long job use short transactions, and take turns with the gateway that runs it."""

    def register_gateway(self, gateway_id: int) -> None:
        """Make every process see this id in `live_gateways`, until the store is closed."""

    def live_gateways(self) -> Collection[int]:
        """The ids of the gateways that serve the store now."""

    def tune_for_small_commits(self) -> None:
        """Prepare for many small transactions on an event loop, which must not wait for locks."""

    def begin(self) -> bool:
        """Start a transaction, which `commit` may end on another thread.

        Return False instead of waiting if other writers have the store. The caller may try again.
        """

    def claim(self, names: Sequence[str]) -> Collection[str]:
        """After `begin`, lock keys or other names. Return those that another writer has locked."""

    def commit(self) -> None: ...
    def roll_back(self) -> None: ...
    def is_writing(self) -> bool:
        """Whether the transaction is still open. Some failures abort all of it."""

    # Rows

    def get(self, key: str) -> Row | None: ...
    def live_ids(self, keys: Sequence[str]) -> "array[int]":
        """The row ids of those keys that are live."""

    def head(self, key: str) -> Head | None:
        """A live session's row, with what a writer needs to append to its transcript."""

    def find_head(self, key: str) -> Head | None:
        """Like `head`, but it also finds an evicted session. Do not write through the result."""

    def oldest(self, with_flags: int, without_flags: int) -> int | None:
        """No row with all `with_flags` and none of `without_flags` has an earlier `updatedAt`."""

    def count(self, query: Query) -> int: ...
    def rows(self, query: Query, limit: int | None = None) -> Iterator[Row]:
        """The matching rows, newest first and then by key."""

    def key_batches(self, prefix: str = "", with_flags: int = 0) -> Iterator[KeyBatch]:
        """The ids and keys of matching rows. With no prefix, they are in ascending order of id."""

    def columns(self) -> Columns:
        """The id, time and flags of every live row, all as of one revision."""

    def ids_at(self, updated_at: int) -> "array[int]":
        """The ids of the rows that have exactly this `updatedAt`, in the order of their keys."""

    def ids_without_messages(self) -> "array[int]":
        """The ids of the rows that have no message and no earlier generation."""

    # Whole sessions

    def session(self, key: str) -> Session | None: ...
    def find(self, key: str) -> Session | None:
        """Like `session`, but it also finds an evicted session in its pack."""

    def sessions(self, ids: Sequence[int]) -> Iterator[Session]:
        """The live sessions with these row ids, in ascending order of id. Pass one batch of ids."""

    def transcripts(self, session_id: str) -> list[Transcript]:
        """The transcripts of live sessions, current or earlier, that have this session id."""

    def keys_using(self, session_id: str) -> list[str]:
        """The live keys whose current or earlier generation has this session id."""

    def known(self, keys: Sequence[str], session_ids: Sequence[str], *, packed: bool) -> set[str]:
        """Which of these keys and session ids are live. With `packed`, packed keys count too."""

    def generations(self) -> Iterator[Generation]:
        """The earlier generations of all live sessions, in the order in which they ended."""

    # Writes

    def update(self, updates: Sequence[Update]) -> None:
        """The heads must have been read in this transaction, and no two may share a transcript."""

    def start_generation(self, head: Head, session_id: str, now: int, drop: Iterable[str]) -> None:
        """Keep the transcript as an earlier generation, and give the key an empty one.

        This deletes the bulky fields named in `drop`. The caller then updates the narrow entry.
        """

    def put_sessions(self, sessions: Sequence[Session]) -> list[int]:
        """Replace all that each key holds, and return the row ids. The keys must be distinct."""

    def remove(self, ids: Sequence[int], unchanged_since: int | None) -> list[int]:
        """Delete rows, except those written after the given revision. Return the deleted ids."""

    def bulk_removal(self, count: int, revision: int) -> AbstractContextManager[BulkRemoval | None]:
        """None if that gains nothing for so many rows, or a write has followed `revision`."""

    def drop_generations(self, generations: Iterable[Generation]) -> None: ...
    def note_restored(self, ids: Sequence[int], at: int) -> None: ...
    def restored_at(self, row_id: int) -> int:
        """When a restore last brought back a key, or 0."""

    def restored_since(self, at: int) -> "array[int]":
        """The ids of the keys that a restore has brought back since then, even if packed again."""

    def place(self) -> str:
        """An id of where the store is, which a copy of it in another place does not share."""

    def state(self, name: str) -> bytes | None:
        """A small value that belongs to the store as a whole."""

    def set_state(self, name: str, value: bytes | None) -> None: ...
    def add_tombstones(self, digests: Iterable[bytes], at: int) -> None:
        """Record that what these digests name was purged at a time."""

    def has_mark(self, mark: bytes) -> bool:
        """Whether a mark was added. Imports and copies use marks to record what they have done."""

    def add_marks(self, marks: Iterable[bytes]) -> None: ...
    def side_table(self, name: SideTable) -> Iterator[tuple[Any, ...]]:
        """The rows of a table that holds no sessions, for another store's `set_side_table`."""

    def set_side_table(self, name: SideTable, rows: Iterable[tuple[Any, ...]]) -> None:
        """Replace the rows of the table. The table `marks` keeps its old rows too."""

    # Space

    def space(self) -> Space: ...
    def used_bytes(self) -> int:
        """The size of the stored data, without attachments, free space, logs and the journal."""

    def row_bytes(self, ids: Sequence[int]) -> RowBytes: ...
    def usage(self, largest: int) -> Usage:
        """What takes up the space, with a list of the `largest` sessions by stored bytes."""

    def bulk_load(self) -> AbstractContextManager[None]:
        """A store that is being created puts off some indexing, so list no rows meanwhile."""

    def size_cache_for(self, rows: int) -> None:
        """Size the cache for a job that touches this many rows."""

    def release_space(self, *, only_if_much: bool = False) -> None:
        """Give free pages back to the file system, in short steps."""

    def compact(self) -> list[str]:
        """Erase deleted bytes from the database, and name the places that may still hold some."""

    def analyze(self) -> None:
        """Update the query planner's statistics after a bulk load."""

    def check(self) -> str:
        """Check integrity, and return `ok` or a description of the damage."""
