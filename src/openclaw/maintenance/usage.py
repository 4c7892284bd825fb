"""`sessions usage`: what takes up a store's disk space."""

from msgspec import Struct

from openclaw import clock, files
from openclaw.maintenance import directory
from openclaw.migrate.legacy import file_names
from openclaw.sessions.entry import kind_of
from openclaw.store.contract import Store
from openclaw.store.packs.storage import is_pack_name
from openclaw.store.types import Query

_LARGEST = 10
_AGE_DAYS = (1, 7, 30, 90, 365)


class Share(Struct, rename="camel", omit_defaults=True):
    kind: str
    sessions: int
    events: int
    bytes: int
    key: str | None = None


class DiskBytes(Struct, rename="camel"):
    """The parts add up to the total."""

    entries: int
    bulky_fields: int
    transcripts: int
    earlier_generations: int
    trajectories: int
    indexes: int  # includes everything else in the database file
    free_pages: int
    wal: int
    packs: int
    old_archives: int
    other_files: int
    import_archive: int


class StoreUsage(Struct, rename="camel"):
    agent_id: str
    store_path: str
    sessions: int
    packs: int
    packed_sessions: int
    total_bytes: int
    bytes: DiskBytes
    by_kind: list[Share]
    largest_sessions: list[Share]


def measure(store: Store) -> StoreUsage:
    location = store.location
    with store.snapshot():
        inside, space, packs = store.usage(_LARGEST), store.space(), store.pack_index.packs()
        sessions = store.count(Query())
    found = directory.scan(store)
    pack_bytes = sum(file.size for file in found if is_pack_name(location, file.name))
    archive_bytes = sum(file.size for file in found if file_names.parse_archive(file.name))
    file_bytes = sum(file.size for file in found)
    data = (
        inside.entry_bytes,
        inside.bulky_bytes,
        inside.transcript_bytes,
        inside.earlier_bytes,
        inside.trajectory_bytes,
    )
    parts = DiskBytes(
        *data,
        indexes=max(0, space.database_bytes - space.free_bytes - sum(data)),
        free_pages=space.free_bytes,
        wal=space.wal_bytes,
        packs=pack_bytes,
        old_archives=archive_bytes,
        other_files=file_bytes - pack_bytes - archive_bytes,
        import_archive=files.tree_size(location.import_archive),
    )
    kinds: dict[str, Share] = {}
    for weight in inside.by_flags:
        kind = kind_of(weight.flags)
        share = kinds.setdefault(kind, Share(kind, 0, 0, 0))
        share.sessions += weight.sessions
        share.events += weight.events
        share.bytes += weight.stored_bytes
    return StoreUsage(
        agent_id=location.agent_id,
        store_path=store.path,
        sessions=sessions,
        packs=len(packs),
        packed_sessions=sum(pack.live for pack in packs),
        total_bytes=space.database_bytes + space.wal_bytes + file_bytes + parts.import_archive,
        bytes=parts,
        by_kind=sorted(kinds.values(), key=lambda share: -share.bytes),
        largest_sessions=[
            Share(kind_of(each.flags), 1, each.events, each.stored_bytes, each.key)
            for each in inside.largest
        ],
    )


class Age(Struct, rename="camel"):
    up_to_days: int | None  # None for the oldest group, which has no limit
    sessions: int


def by_age(store: Store, now: int) -> list[Age]:
    ages, younger = [], 0
    with store.snapshot():
        for days in (*_AGE_DAYS, None):
            count = store.count(Query(since=now - days * clock.DAY_MS if days else 0))
            ages.append(Age(days, count - younger))
            younger = count
    return ages
