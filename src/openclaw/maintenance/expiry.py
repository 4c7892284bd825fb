"""Applies two settings that erase data: `resetArchiveRetention` and an explicit `maxDiskBytes`.

Neither ever touches a live transcript, or any generation of an archived session.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from _fastcore import flags
from openclaw import files
from openclaw.batching import batched
from openclaw.config.retention import Retention
from openclaw.maintenance import directory
from openclaw.maintenance.directory import StoreFile
from openclaw.migrate.legacy.file_names import Archive, parse_archive, session_id_of
from openclaw.sessions.entry import parse_lineage
from openclaw.store.contract import Store
from openclaw.store.types import Generation, PackInfo, PackRecord


class Expired(Struct, rename="camel"):
    removed_files: int = 0
    removed_entries: int = 0  # sessions in packs, and earlier generations


class DiskBudget(Struct, rename="camel"):
    total_bytes_before: int
    total_bytes_after: int
    removed_files: int
    removed_entries: int
    freed_bytes: int
    max_bytes: int
    high_water_bytes: int
    over_budget: bool


def _old_archives(store: Store, found: list[StoreFile]) -> Iterator[tuple[StoreFile, Archive]]:
    for file in found:
        if file.name.isprintable() and (archive := parse_archive(file.name)):
            keys = store.keys_using(session_id_of(file.name))
            if not any(_is_archived(store, key) for key in keys):
                yield file, archive


def _is_archived(store: Store, key: str) -> bool:
    row = store.get(key)
    return bool(row and row.flags & flags.ARCHIVED)


def _is_expendable(store: Store, record: PackRecord) -> bool:
    return not record.archived and not _is_archived(store, record.key)


def _expendable_generations(
    store: Store, generations: Sequence[Generation], *, spare_named: bool
) -> Iterator[Generation]:
    for batch in batched(generations):
        sessions = {each.id: each for each in store.sessions([each.row_id for each in batch])}
        for generation in batch:
            session = sessions.get(generation.row_id)
            if session is None or session.flags & flags.ARCHIVED:
                continue
            lineage = parse_lineage(session.entry.whole())
            named = [ref.session_id for ref in lineage.checkpoints()]
            if generation.session_id not in (lineage.session_ids() if spare_named else named):
                yield generation


def forget_packed(store: Store, before: int, *, dry_run: bool) -> int:
    """Erase the records that were packed before a time, and return their count."""
    count = 0
    if next(store.pack_index.newest_first(before), None) is None:
        return 0
    for pack in store.pack_index.packs():
        old = (record for record in store.packs.records(pack.id) if record.removed_at < before)
        for batch in batched(record for record in old if _is_expendable(store, record)):
            count += len(batch)
            if not dry_run:
                store.pack_index.forget(batch)
    if not dry_run:
        store.packs.compact(thoroughly=True)
    return count


def expire_archives(store: Store, found: list[StoreFile], before: int, *, dry_run: bool) -> Expired:
    old_files = [file for file, archive in _old_archives(store, found) if archive.at < before]
    ended = [each for each in store.generations() if each.is_archive and each.ended_at < before]
    generations = list(_expendable_generations(store, ended, spare_named=False))
    packed = forget_packed(store, before, dry_run=dry_run)
    if not dry_run:
        for file in old_files:
            files.remove(store.packs.path(file.name))
        for batch in batched(generations):
            store.drop_generations(batch)
    return Expired(len(old_files), packed + len(generations))


class Budget:
    def __init__(self, store: Store, retention: Retention) -> None:
        assert retention.max_disk_bytes and retention.high_water_bytes
        self._store = store
        self._may_destroy = retention.budget_is_set
        self._found = directory.scan(store)
        self._file_bytes = sum(file.size for file in self._found)
        limit, self._index_bytes = retention.max_disk_bytes, 0
        if self._used() > limit:  # History is never erased to make room for the search index.
            self._index_bytes = self._store.search.size_bytes()
        used, high_water = self._used(), retention.high_water_bytes
        self.result = DiskBudget(used, used, 0, 0, 0, limit, high_water, used > limit)

    def _used(self) -> int:
        return self._store.used_bytes() - self._index_bytes + self._file_bytes

    def _excess(self) -> int:
        return self._used() - self.result.high_water_bytes

    def would_destroy(self) -> bool:
        if not (self.result.over_budget and self._may_destroy):
            return False
        return bool(self._archives_and_packs() or next(self._generations(), None))

    def enforce(self) -> None:
        if not (self.result.over_budget and self._may_destroy):
            return
        self._store.release_space()
        for file, pack in self._archives_and_packs():
            if self._excess() <= 0:
                break
            if pack:
                self._destroy_pack(file, pack)
            else:
                files.remove(self._store.packs.path(file.name))
                self._file_bytes -= file.size
                self.result.removed_files += 1
        generations = self._generations()
        while self._excess() > 0 and (batch := _enough_to_free(generations, self._excess())):
            self._store.drop_generations(batch)
            self._store.release_space()
            self.result.removed_entries += len(batch)
        self.result.total_bytes_after = self._used()
        self.result.freed_bytes = max(0, self.result.total_bytes_before - self._used())

    def _archives_and_packs(self) -> list[tuple[StoreFile, PackInfo | None]]:
        """Oldest first."""
        by_name = {file.name: file for file in self._found}
        archives = _old_archives(self._store, self._found)
        dated: list[tuple[int, StoreFile, PackInfo | None]] = [
            (file.modified_at, file, None) for file, archive in archives if archive.reason != "bak"
        ]
        for pack in self._store.pack_index.packs():
            records = self._store.packs.records(pack.id)
            if pack.name in by_name and any(_is_expendable(self._store, each) for each in records):
                dated.append((pack.newest, by_name[pack.name], pack))
        return [(file, pack) for _, file, pack in sorted(dated, key=lambda each: each[0])]

    def _destroy_pack(self, file: StoreFile, pack: PackInfo) -> None:
        records = self._store.packs.records(pack.id)
        for batch in batched(each for each in records if _is_expendable(self._store, each)):
            self._store.pack_index.forget(batch)
        self._file_bytes += self._store.packs.rewrite([pack]) - file.size
        self._store.release_space()
        self.result.removed_files += 1

    def _generations(self) -> Iterator[Generation]:
        generations = list(self._store.generations())
        return _expendable_generations(self._store, generations, spare_named=True)


def _enough_to_free(generations: Iterator[Generation], excess: int) -> list[Generation]:
    batch = []
    for generation in generations:
        batch.append(generation)
        excess -= generation.stored_bytes
        if excess <= 0:
            break
    return batch
