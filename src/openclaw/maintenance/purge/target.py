"""What a purge is to erase from one store, and what it reports."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from openclaw.batching import batched
from openclaw.sessions.authorship import Person, with_replies
from openclaw.sessions.events import Event
from openclaw.store.contract import Store
from openclaw.store.types import PackRecord, Session, Transcript

UNFINISHED = "purge"  # This state is set while erased bytes may remain in free pages or packs.


class Purged(Struct, rename="camel"):
    purged: list[str] = []
    not_found: list[str] = []
    packed_sessions: int = 0
    freed_bytes: int = 0
    notes: int = 0  # A dry run does not count them.
    may_still_hold: list[str] = []
    unfinished: bool = False  # Erased bytes are still in a database, until the next purge.
    # These are for a person.
    messages_erased_in: list[str] = []
    unknown_authorship: list[str] = []
    not_imported: list[str] = []


class Copy(Struct, frozen=True, gc=False):
    """A key's live session, or a packed one. Unlike a record's place, it outlasts a rewrite."""

    key: str
    session_id: str = ""
    removed_at: int | None = None

    @classmethod
    def of(cls, key: str, record: PackRecord | None) -> "Copy":
        return cls(key, record.session_id, record.removed_at) if record else cls(key)


class PurgeTarget(Struct):
    keys: set[str] = set()  # Every copy of these is erased.
    copies: set[Copy] = set()  # These are erased, although their keys have copies that stay.
    person: Person | None = None
    shared: set[Copy] = set()  # Only the person's messages are erased from these.
    revision: int | None = None  # A row that is written after this revision stays.

    def takes(self, copy: Copy) -> bool:
        return copy.key in self.keys or copy in self.copies

    def is_by_person(self, _: Event, author: str) -> bool:
        return self.person is not None and self.person.is_author(author)

    def marked(self, key: str, transcript: Transcript) -> Iterator[tuple[bytes, Event, bool]]:
        """Each line with its event, and whether it is the person's part of a shared session."""
        return with_replies(key, transcript.events.lines(), self.is_by_person)

    def live_keys(self) -> list[str]:
        return sorted(self.keys.union(each.key for each in self.copies if each.removed_at is None))

    def records(self, store: Store) -> list[PackRecord]:
        keys = self.keys.union(each.key for each in self.copies)
        records = (record for key in keys for record in store.pack_index.of_key(key))
        found = (record for record in records if self.takes(Copy.of(record.key, record)))
        return sorted(found, key=lambda record: (record.pack, record.position))

    def sessions(self, store: Store) -> Iterator[Session]:
        """The sessions that are erased whole. Of a damaged one, only its intact part is read."""
        yield from filter(None, map(store.session, self.live_keys()))
        for _, packed in store.packs.readable(self.records(store)):
            yield packed.session
            if store.packs.has_many_open:
                store.packs.close_files()

    def shared_sessions(self, store: Store) -> Iterator[Session]:
        return PurgeTarget(copies=self.shared).sessions(store)


def all_sessions(
    store: Store, warn: Callable[[str], None] = lambda _: None
) -> Iterator[tuple[Session, PackRecord | None]]:
    """Every live session, then every packed session and file with its record."""
    for row_ids, _ in store.key_batches():
        for batch in batched(row_ids):
            with store.snapshot():
                yield from ((session, None) for session in store.sessions(batch))
    for pack in store.pack_index.packs():
        for record, packed in store.packs.readable(store.packs.records(pack.id), warn):
            yield packed.session, record
        store.packs.close_files()
