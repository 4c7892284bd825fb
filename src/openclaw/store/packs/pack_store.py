"""A store's packs: writing them, finding things in them, and keeping them few.

A caller that changes the packs must hold the lock of the sessions directory.
"""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import chain
from typing import Self

from openclaw import clock, files, limits
from openclaw.batching import batched
from openclaw.config.paths import Location
from openclaw.errors import CorruptStoreError, StoreError
from openclaw.store.contract import PackIndex
from openclaw.store.intact import PartialSession, intact_part, is_whole
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed, PackReader, PackWriter, checksum
from openclaw.store.packs.storage import PackBytes, PackStorage, open_file
from openclaw.store.transcript_merge import covers
from openclaw.store.types import PackInfo, PackRecord, Session

_SMALL_PACK_BYTES = limits.MIB
_SMALL_PACKS_MAX = 16
_OPEN_PACKS_MAX = 64
# An empty file with this suffix marks a lost pack, until it is put back or `recover` has run.
GONE_SUFFIX = ".gone"

_Read = Callable[[PackRecord], Packed]


class VanishedError(Exception):
    """A file was deleted before it could be packed, so the pack leaves it out."""


def _place(record: PackRecord) -> int:
    return record.pack << 32 | record.position


def _supersedes(record: PackRecord, evicted: PackRecord) -> bool:
    """Whether a record is of a later session. A clock can jump, so no one time decides that."""
    if record.updated_at < evicted.updated_at or record.removed_at < evicted.removed_at:
        return False
    if record.session_id == evicted.session_id:
        return True
    is_from_the_future = evicted.removed_at <= clock.now_ms() + clock.MINUTE_MS < record.removed_at
    return record.pack >= evicted.pack and not is_from_the_future


def is_still_wanted(record: PackRecord, of_its_key: Iterable[PackRecord]) -> bool:
    """Whether only age or the size cap removed a session, and no operator has deleted it since."""
    others = (each for each in of_its_key if each.reason not in reasons.EVICTED | reasons.LEFTOVERS)
    return record.reason in reasons.EVICTED and not any(
        _supersedes(each, record) for each in others
    )


class PackStore:
    def __init__(
        self,
        location: Location,
        storage: PackStorage,
        index: PackIndex,
        transaction: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.storage = storage
        self._location, self._index, self._transaction = location, index, transaction
        self._readers: dict[int, PackReader] = {}
        self._open_files, self._has_open_files = ExitStack(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_files()

    def close_files(self) -> None:
        """Close the pack files. Streams that came from them can no longer be read."""
        if self._has_open_files:  # Every commit calls this, and few have read a pack.
            self._has_open_files = False
            self._open_files.close()
            self._readers.clear()

    @property
    def has_many_open(self) -> bool:
        return len(self._readers) >= _OPEN_PACKS_MAX

    def path(self, name: str) -> str:
        """The path of a file in the sessions directory."""
        return f"{self._location.directory}/{name}"

    def size_bytes(self) -> int:
        return sum(self.storage.size(pack.name) for pack in self._index.packs())

    # Reading

    def _reader(self, pack: int) -> PackReader:
        if pack not in self._readers:
            (name,) = (each.name for each in self._index.packs() if each.id == pack)
            try:
                file = self._open_files.enter_context(self.storage.open(name))
            except FileNotFoundError:
                path = self.storage.path(name)
                raise StoreError(f"the pack {path} is gone: put it back") from None
            self._has_open_files = True
            self._readers[pack] = PackReader(file)
        return self._readers[pack]

    def read(self, record: PackRecord) -> Packed:
        """Read a record. Damage in its frames shows only when they are decompressed."""
        reader = self._reader(record.pack)
        packed = reader.get(record.position)
        if packed.session.key != record.key:  # A damaged trailer can lead to someone else's.
            raise reader.damaged()
        return packed

    def entry_of(self, record: PackRecord) -> bytes:
        """Only the entry, which is several times faster to read than the session."""
        if self.has_many_open:
            self.close_files()
        return self._reader(record.pack).lines_of(record.position)[1]

    def read_whole(self, record: PackRecord) -> Packed:
        """Read a record, and raise if any of its frames is damaged."""
        packed = self.read(record)
        if not is_whole(packed.session):
            raise self.damage_of(record)
        return packed

    def damage_of(self, record: PackRecord) -> CorruptStoreError:
        return self._reader(record.pack).damaged()

    def readable(
        self, records: Iterable[PackRecord], warn: Callable[[str], None] = lambda _: None
    ) -> Iterator[tuple[PackRecord, Packed]]:
        """Read what is intact of the records, and warn of the rest.

        A damaged session comes as a `PartialSession`. A file comes whole or not at all.
        """
        for record in records:
            try:
                if record.reason == reasons.FILE:
                    packed = self.read_whole(record)
                else:
                    packed = self.read(record)
                    packed.session = intact_part(packed.session)
            except CorruptStoreError as error:
                warn(f"{record.key} is left out, since {error}")
                continue
            if isinstance(packed.session, PartialSession):
                warn(f"part of {record.key} is left out, since {self.damage_of(record)}")
            yield record, packed

    def evicted(self, key: str) -> PackRecord | None:
        """The record of a key that is not live, if only its age or the size cap removed it."""
        records = self._index.of_key(key)
        evicted = (each for each in records if each.reason in reasons.EVICTED)
        latest = max(evicted, key=lambda each: (each.updated_at, each.removed_at), default=None)
        return latest if latest and is_still_wanted(latest, records) else None

    def holds(self, session: Session) -> bool:
        """Whether a pack has all of a session, or a later state of it."""
        if self.has_many_open:
            self.close_files()
        records = self._index.of_key(session.key)
        later = (record for record in records if record.updated_at >= session.updated_at)
        return any(covers(packed.session, session) for _, packed in self.readable(later))

    def records(self, pack: int) -> Iterator[PackRecord]:
        start = 0
        while batch := self._index.in_pack(pack, start, limits.BATCH_ROWS_MAX):
            yield from batch
            start = batch[-1].position + 1

    # Writing

    def write(self, items: Iterable[Packed]) -> Iterator[PackRecord]:
        """Write, sync and verify one pack, and return its records for the caller to index.

        If the caller indexes none of them, the next `compact` deletes the pack.
        """
        pack = self.write_pack(items)
        return iter(()) if pack is None else self.listed_in(pack)

    def listed_in(self, pack: int, start: int = 0) -> Iterator[PackRecord]:
        """The records in a pack's file from the position `start` on, indexed or not."""
        return self._reader(pack).index(pack, start)

    def write_pack(self, items: Iterable[Packed]) -> int | None:
        """Like `write`, but return the pack's id, or None if there are no items."""
        source = iter(items)
        first = next(source, None)
        if first is None:
            return None
        stamp = f"{clock.file_stamp(clock.now_ms())}-{os.urandom(3).hex()}"
        name = f"{self._location.stem}.pack-{stamp}.jsonl.zst"
        with self.storage.staged(name) as partial:
            with files.create(partial) as file:
                writer = PackWriter(file)
                for item in chain([first], source):
                    try:
                        writer.add(item)
                    except VanishedError:  # `suppress` would cost a tenth of a small record's time.
                        continue
                written = writer.finish()
            files.sync(partial)
            with open_file(partial) as staged:
                if checksum(staged) != written:
                    raise StoreError(f"{partial} does not read back as written: check the disk")
                pack = self._register(staged, name)
        return pack

    def _register(self, file: PackBytes, name: str) -> int:
        reader = PackReader(file)
        if reader.is_cut:
            raise reader.damaged()  # If it were indexed, `compact` would delete what it holds.
        pack = self._index.add_pack(name, reader.records, reader.newest)
        self._readers.pop(pack, None)  # The id may have belonged to a dropped pack.
        return pack

    def add(self, items: Iterable[Packed]) -> None:
        """Pack and index sessions or files that are not in the store."""
        self.add_to_index(self.write(items))

    def add_to_index(self, records: Iterable[PackRecord]) -> None:
        with self._transaction():
            for batch in batched(records):
                self._index.add(batch)

    # Upkeep

    def reconcile(self) -> list[str]:
        """Make the index agree with the packs that exist, and return the problems found."""
        problems = []
        self.storage.remove_unfinished()
        present = set(self.storage.names())
        for pack in self._index.packs():
            if pack.name not in present:
                if pack.live:
                    problems.append(f"the pack {pack.name} is gone, with {pack.live} sessions")
                    with files.publish(self.path(pack.name + GONE_SUFFIX)):
                        pass
                self._index.drop_pack(pack.id)
            present.discard(pack.name)
        for name in sorted(present):
            try:
                with self._transaction(), self.storage.open(name) as file:
                    pack_id = self._register(file, name)
                    self.add_to_index(self.listed_in(pack_id))
                files.remove(self.path(name + GONE_SUFFIX))
            except CorruptStoreError as error:
                problems.append(str(error))
            self.close_files()
        return problems

    def compact(self, *, thoroughly: bool = False) -> None:
        """Merge small packs, and rewrite those with mostly (if `thoroughly`, any) dead records."""
        small, wasteful = [], []
        for pack in self._index.packs():
            if not pack.live:
                self._discard(pack)
            elif pack.live < (pack.records if thoroughly else pack.records / 2):
                wasteful.append(pack)
            elif self.storage.size(pack.name) < _SMALL_PACK_BYTES:
                small.append(pack)
        for pack in wasteful:
            # An erasure must also reach a pack in which someone else's frames are damaged.
            self._rewrite_readable([pack], self.read if thoroughly else self.read_whole)
        if len(small) > _SMALL_PACKS_MAX:
            for group in batched(small, _OPEN_PACKS_MAX):
                self._rewrite_readable(group, self.read_whole)

    def _rewrite_readable(self, packs: Sequence[PackInfo], read: _Read) -> None:
        """Rewrite the packs, except damaged ones, which wait for a good copy or for `recover`."""
        try:
            self._rewrite(packs, read)
        except CorruptStoreError:
            whole = [pack for pack in packs if self._is_readable(pack, read)]
            if len(whole) == len(packs):
                raise
            if whole:
                self.rewrite(whole)

    def _is_readable(self, pack: PackInfo, read: _Read) -> bool:
        try:
            for record in self.records(pack.id):
                read(record)
        except CorruptStoreError:
            return False
        return True

    def rewrite(self, packs: Sequence[PackInfo]) -> int:
        """Replace packs by one that has only their live records, and return its size."""
        return self._rewrite(packs, self.read)

    def _rewrite(self, packs: Sequence[PackInfo], read: _Read) -> int:
        self.close_files()
        places = array("q")

        def live() -> Iterator[PackRecord]:
            return chain.from_iterable(self.records(pack.id) for pack in packs)

        def copy(record: PackRecord) -> Packed:
            places.append(_place(record))
            return read(record)

        written = self.write(map(copy, live()))
        with self._transaction():
            # A gateway may have restored some sessions meanwhile, so skip their stale copies.
            copies = zip(places, written, strict=True)
            kept = (next(new for place, new in copies if place == _place(old)) for old in live())
            self.add_to_index(kept)
            for pack in packs:
                self._index.empty_pack(pack.id)
        replaced = {pack.id for pack in packs}
        size = sum(reader.size for pack, reader in self._readers.items() if pack not in replaced)
        self.close_files()
        for pack in packs:
            self._discard(pack)
        return size

    def _discard(self, pack: PackInfo) -> None:
        # Delete the file first, or after a crash `reconcile` would index it again.
        self.storage.remove(pack.name)
        self._index.drop_pack(pack.id)
