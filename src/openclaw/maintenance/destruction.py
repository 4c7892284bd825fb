"""Plans what `eraseAfter`, `resetArchiveRetention` and an explicit `maxDiskBytes` destroy.

A preview and a real run make the same plan, and the run destroys nothing beyond it. None of the
three touches any generation of an archived session.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from _fastcore import flags
from openclaw import files
from openclaw.batching import batched
from openclaw.clock import to_iso
from openclaw.config.loading import Config
from openclaw.config.retention import Retention
from openclaw.config.settings import Settings
from openclaw.maintenance.clock_jumps import Clock
from openclaw.maintenance.directory import StoreFile, scan
from openclaw.maintenance.plan import Plan, PlanRequest, kept_for_ever, make_plan
from openclaw.maintenance.purge.target import UNFINISHED, Copy, PurgeTarget
from openclaw.migrate import staleness
from openclaw.migrate.legacy.file_names import Archive, parse_archive, session_id_of
from openclaw.sessions.entry import parse_lineage
from openclaw.store.contract import Store
from openclaw.store.packs import reasons
from openclaw.store.types import Generation, PackRecord, Query

_INDEX_BYTES = 100  # The pack index takes about this much for a record.
_COMPRESSION = 3  # A pack is taken to make text this many times smaller.


class Destroyed(Struct, rename="camel"):
    """What no restore can bring back."""

    sessions: int = 0
    generations: int = 0
    files: int = 0

    def __bool__(self) -> bool:
        return bool(self.sessions or self.generations or self.files)

    def described(self) -> str:
        counts = {
            "session": self.sessions,
            "earlier generation": self.generations,
            "file": self.files,
        }
        shown = (each for each in counts.items() if each[1] or each[0] == "session")
        return ", ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in shown)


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


class Destruction:
    """Call `plan_erasure`, `plan_expiry` and `plan_budget` in that order, and then `run`."""

    def __init__(self, store: Store, plan: Plan, found: list[StoreFile], clock: Clock) -> None:
        self._store, self._plan, self._found, self.clock = store, plan, found, clock
        self._erased, self._erased_before = PurgeTarget(revision=plan.revision), 0
        self._erased_records: list[PackRecord] = []
        self._records: list[PackRecord] = []
        self._moved_keys: list[str] = []  # These are destroyed once this cleanup has packed them.
        self._files: list[StoreFile] = []
        self._generations: list[Generation] = []
        self.expired = Expired()
        self.warnings: list[str] = []
        self.budget: DiskBudget | None = None
        self.remains: list[str] = []  # the places where erased data could not be overwritten

    def counts(self) -> Destroyed:
        records = [*self._erased_records, *self._records]
        packed_files = sum(record.reason == reasons.FILE for record in records)
        sessions = len(self._plan.erased_ids) + len(self._moved_keys) + len(records) - packed_files
        return Destroyed(sessions, len(self._generations), len(self._files) + packed_files)

    def keys(self) -> list[str]:
        """The key of each session that is to be destroyed."""
        records = (r for r in (*self._erased_records, *self._records) if r.reason != reasons.FILE)
        live = _keys(self._store, self._plan.erased_ids)
        return [*live, *self._moved_keys, *(record.key for record in records)]

    @property
    def moved_and_destroyed(self) -> int:
        return len(self._moved_keys)

    def plan_erasure(self, retention: Retention, before: int) -> None:
        store, is_kept = self._store, kept_for_ever(retention)
        old = self._candidates(r for r in store.pack_index.newest_first() if r.updated_at < before)
        self._erased_records = [r for r in old if _is_expendable(store, r) and not is_kept(r.key)]
        copies = {Copy.of(record.key, record) for record in self._erased_records}
        copies.update(map(Copy, _keys(store, self._plan.erased_ids)))
        for key in {copy.key for copy in copies}:
            stored = {Copy.of(key, record) for record in store.pack_index.of_key(key)}
            stored |= {Copy(key)} if store.get(key) else set()
            if stored <= copies:
                self._erased.keys.add(key)
            else:
                self._erased.copies |= stored & copies
        self._erased_before = before

    def plan_expiry(self, before: int) -> None:
        self._files = [file for file, archive in self._archives() if archive.at < before]
        self._records = self._candidates(packed_before(self._store, before))
        ended = (g for g in self._store.generations() if g.is_archive and g.ended_at < before)
        self._generations = list(self._expendable(ended, spare_named=False))
        self.expired = Expired(len(self._files), len(self._records) + len(self._generations))

    def plan_budget(self, retention: Retention, *, may_destroy: bool) -> None:
        assert retention.max_disk_bytes and retention.high_water_bytes
        limit, high_water = retention.max_disk_bytes, retention.high_water_bytes
        before = used = used_bytes(self._store, self._found, limit)
        if used > limit:
            used -= self._bytes_freed_so_far()
        self.budget = DiskBudget(before, used, 0, 0, 0, limit, high_water, used > limit)
        if used > limit and may_destroy and retention.budget_is_set:
            planned = self.counts()
            for size in self._plan_oldest():
                self.budget.freed_bytes += size
                if used - self.budget.freed_bytes <= high_water:
                    break
            counts = self.counts()
            self.budget.total_bytes_after = max(0, used - self.budget.freed_bytes)
            self.budget.removed_files = counts.files - planned.files
            self.budget.removed_entries = counts.sessions - planned.sessions
            self.budget.removed_entries += counts.generations - planned.generations

    def _bytes_freed_so_far(self) -> int:
        """An estimate, since nothing has been packed or destroyed yet."""
        moved, erased = map(
            self._store.row_bytes, (self._plan.removed_ids(), self._plan.erased_ids)
        )
        size_of = _RecordSizes(self._store)
        return (
            moved.plain
            - moved.plain // _COMPRESSION
            + erased.plain
            + erased.compressed
            + sum(map(size_of, [*self._erased_records, *self._records]))
            + sum(file.size for file in self._files)
            + sum(generation.stored_bytes for generation in self._generations)
        )

    def _plan_oldest(self) -> Iterator[int]:
        """Add one item to the plan at each step, and yield the bytes that it frees."""
        store, size_of = self._store, _RecordSizes(self._store)
        planned = {file.name for file in self._files}
        archives = (file for file, archive in self._archives() if archive.reason != "bak")
        dated: list[tuple[tuple[int, int], StoreFile | PackRecord]] = [
            ((file.modified_at, 0), file) for file in archives if file.name not in planned
        ]
        # Sessions that were packed during a jump of the clock may be new, so they are spared.
        records = self._candidates(packed_before(store, self.clock.trusted_now + 1))
        dated += (((record.removed_at, record.updated_at), record) for record in records)
        for _, item in sorted(dated, key=itemgetter(0)):
            if isinstance(item, StoreFile):
                self._files.append(item)
                yield item.size
            else:
                self._records.append(item)
                yield size_of(item)
        ids = array(
            "q", () if self.clock.jumped_at else set(self._plan.removed_ids()) - self._plan.restored
        )
        moved = [(row.id, row.key) for row in store.rows(Query(ids=ids))] if ids else []
        for row_id, key in reversed(moved):
            self._moved_keys.append(key)
            size = store.row_bytes([row_id])
            yield size.compressed + size.plain // _COMPRESSION + _INDEX_BYTES
        refs = {(each.row_id, each.ref) for each in self._generations}
        others = (each for each in store.generations() if (each.row_id, each.ref) not in refs)
        for generation in self._expendable(others, spare_named=True):
            self._generations.append(generation)
            yield generation.stored_bytes

    def _candidates(self, records: Iterable[PackRecord]) -> list[PackRecord]:
        """Those of the records that are not in the plan yet, and were not recently restored."""
        planned = {(each.pack, each.position) for each in (*self._erased_records, *self._records)}
        unplanned = (each for each in records if (each.pack, each.position) not in planned)
        return [record for record in unplanned if record.row_id not in self._plan.restored]

    def _archives(self) -> Iterator[tuple[StoreFile, Archive]]:
        for file in self._found:
            if file.name.isprintable() and (archive := parse_archive(file.name)):
                keys = self._store.keys_using(session_id_of(file.name))
                if not any(_is_archived(self._store, key) for key in keys):
                    yield file, archive

    def _expendable(
        self, generations: Iterable[Generation], *, spare_named: bool
    ) -> Iterator[Generation]:
        """A session that leaves takes its generations along, and a restored one keeps them."""
        plan = self._plan
        staying = [g for g in generations if plan.keeps(g.row_id) and g.row_id not in plan.restored]
        for batch in batched(staying):
            sessions = {s.id: s for s in self._store.sessions([each.row_id for each in batch])}
            for generation in batch:
                session = sessions.get(generation.row_id)
                if session is None or session.flags & flags.ARCHIVED:
                    continue
                lineage = parse_lineage(session.entry.whole())
                named = [ref.session_id for ref in lineage.checkpoints()]
                if generation.session_id not in (lineage.session_ids() if spare_named else named):
                    yield generation

    def run(self, config: Config) -> None:
        """Destroy what was planned, once its rows are packed."""
        store, now = self._store, self.clock.seen_at
        self.clock.save(store)
        if not (self.counts() or store.state(UNFINISHED)):
            return
        from openclaw.maintenance.purge import erasing, purging  # Few cleanups need them.
        from openclaw.store import media_use
        from openclaw.store.search import indexing

        moved = (r for key in self._moved_keys for r in store.pack_index.of_key(key))
        records = [*self._records, *(r for r in moved if r.removed_at == now)]
        shortened = store.search.key_names([each.row_id for each in self._generations])
        store.media.doubt([*shortened.values(), *(record.key for record in records)])
        for batch in batched(records):
            store.pack_index.forget(batch)
        for file in self._files:
            files.remove(store.packs.path(file.name))
        for generations in batched(self._generations):
            store.drop_generations(generations)
        if self._erased.keys or self._erased.copies:
            self.remains = purging.expire(store, config, self._erased, self._erased_before)
        store.packs.compact(thoroughly=True)
        self.remains += erasing.finish(store)
        indexing.forget_destroyed(store)
        media_use.drop_unused(store)

    def measure_again(self) -> None:
        """Replace the budget's estimates by the sizes that the cleanup has left."""
        if budget := self.budget:
            budget.total_bytes_after = used_bytes(self._store, scan(self._store), budget.max_bytes)
            freed = max(0, budget.total_bytes_before - budget.total_bytes_after)
            budget.freed_bytes = freed if budget.freed_bytes else 0


def plan_cleanup(
    store: Store, settings: Settings, request: PlanRequest, found: list[StoreFile] | None
) -> tuple[Plan, Destruction]:
    """Without the `found` files, nothing is to be destroyed and the budget is not measured."""
    retention = settings.session.maintenance.retention
    may_destroy = request.prunes and found is not None
    periods = [retention.erase_after_ms, retention.archive_retention_ms]
    periods.append(retention.prune_after_ms if retention.budget_is_set else None)
    clock = Clock.advanced(store, request.now, min(filter(None, periods), default=None))
    erase_after = retention.erase_after_ms if may_destroy else None
    # Node may have continued a session that looks old here.
    is_stale = erase_after and staleness.changed_database(store)
    erase_before = clock.trusted_now - erase_after if erase_after and not is_stale else 0
    plan = make_plan(store, settings, replace(request, erase_before=erase_before))
    destruction = Destruction(store, plan, found or [], clock)
    if erase_before:
        destruction.plan_erasure(retention, erase_before)
    if may_destroy and retention.archive_retention_ms:
        destruction.plan_expiry(clock.trusted_now - retention.archive_retention_ms)
    if found is not None and retention.max_disk_bytes:
        destruction.plan_budget(retention, may_destroy=may_destroy)
    if is_stale:
        destruction.warnings.append("eraseAfter waits until Node's later writes are imported")
    if may_destroy and clock.jumped_at:
        destruction.warnings.append(
            f"the clock may have jumped since the cleanup at {to_iso(clock.trusted_now)}, so only "
            "what was due by then is destroyed. If it is right, a later cleanup does the rest"
        )
    return plan, destruction


def used_bytes(store: Store, found: list[StoreFile], limit: int) -> int:
    """The bytes that count: not the WAL, free pages or the unwanted records of a pack."""
    live_share = {pack.name: pack.live / pack.records for pack in store.pack_index.packs()}
    used = store.used_bytes() + sum(int(f.size * live_share.get(f.name, 1)) for f in found)
    # History is never erased to make room for the search index, which is slow to measure.
    return used - store.search.size_bytes() if used > limit else used


def packed_before(store: Store, before: int) -> list[PackRecord]:
    """The records that were packed before a time, except those of archived sessions."""
    return [r for r in list(store.pack_index.newest_first(before)) if _is_expendable(store, r)]


class _RecordSizes:
    """Estimates a record's bytes as its share of its pack's events."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._packs = {pack.id: pack for pack in store.pack_index.packs()}
        self._per_event: dict[int, float] = {}

    def __call__(self, record: PackRecord) -> int:
        if record.pack not in self._per_event:
            pack, packs = self._packs[record.pack], self._store.packs
            events = sum(each.events + 1 for each in packs.records(pack.id))
            size = packs.storage.size(pack.name) * pack.live / pack.records
            self._per_event[pack.id] = size / max(1, events)
        return int(self._per_event[record.pack] * (record.events + 1)) + _INDEX_BYTES


def _keys(store: Store, ids: Sequence[int]) -> list[str]:
    return [row.key for row in store.rows(Query(ids=array("q", ids)))] if ids else []


def _is_archived(store: Store, key: str) -> bool:
    row = store.get(key)
    return bool(row and row.flags & flags.ARCHIVED)


def _is_expendable(store: Store, record: PackRecord) -> bool:
    return not record.archived and not _is_archived(store, record.key)
