"""`sessions usage`: what takes up a store's disk space."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from msgspec import Struct
from msgspec.structs import astuple

from openclaw import clock, files
from openclaw.config.paths import Location
from openclaw.maintenance import directory
from openclaw.migrate import in_place_usage
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.leftovers import has_directory_alone
from openclaw.migrate.node_database import NodeDatabase
from openclaw.migrate.sources import open_sources
from openclaw.sessions.entry import kind_of
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.packs.storage import is_pack_name
from openclaw.store.types import Query, Usage

_LARGEST = 10
_FILES = ("", "-wal")
_FOLDERS = ("cold", file_names.PROMPTS_DIRECTORY)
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
    indexes: int  # the search index's files, and everything else in the database file
    free_pages: int
    wal: int
    packs: int
    old_archives: int
    other_files: int
    import_archive: int
    media: int = 0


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
    data, media = _data(inside), store.media.size_bytes()
    parts = DiskBytes(
        *data,
        indexes=max(0, space.database_bytes - space.free_bytes - sum(data) - media)
        + store.search.file_bytes(),
        free_pages=space.free_bytes,
        wal=space.wal_bytes,
        packs=pack_bytes,
        media=media,
        old_archives=archive_bytes,
        other_files=file_bytes - pack_bytes - archive_bytes,
        import_archive=files.tree_size(location.import_archive),
    )
    packed = sum(pack.live for pack in packs)
    return _report(location, store.path, sessions, parts, inside, (len(packs), packed))


def measure_in_place(location: Location, findings: Findings) -> StoreUsage | None:
    """Measure Node's files as they are on disk, or return None if there are none."""
    with open_sources(location, locate(location), findings) as sources:
        if not sources:
            return None
        inside = in_place_usage.measure(sources, _LARGEST)
        databases = [each for each in sources if isinstance(each, NodeDatabase)]
        free = sum(each.free_bytes() for each in databases)
    database, wal = (sum(files.size_of(each.path + end) for each in databases) for end in _FILES)
    beside = list(_files_beside(location)) if has_directory_alone(location) else []
    archives = sum(size for name, size in beside if file_names.parse_archive(name))
    # What no session accounts for is indexes and other tables in a database, or else stray files.
    data, others = sum(_data(inside)), sum(size for _, size in beside) - archives
    is_legacy = len(sources) > len(databases)
    data_in_files = min(data, others) if is_legacy else 0
    parts = DiskBytes(
        *_data(inside),
        indexes=max(0, database - free - data + data_in_files),
        free_pages=free,
        wal=wal,
        packs=0,
        old_archives=archives,
        other_files=others - data_in_files,
        import_archive=files.tree_size(location.import_archive),
    )
    sessions = sum(each.sessions for each in inside.by_flags)
    return _report(location, sources[-1].path, sessions, parts, inside)


def _files_beside(location: Location) -> Iterator[tuple[str, int]]:
    """The names and sizes of Node's files, apart from its database."""
    below = (files.walk(f"{location.directory}/{name}") for name in _FOLDERS)
    for entry in chain(files.scan(location.directory), *below):
        if entry.is_file(follow_symlinks=False) and not entry.path.startswith(location.database):
            with suppress(FileNotFoundError):
                yield entry.name, entry.stat().st_size


def _data(inside: Usage) -> tuple[int, int, int, int, int]:
    return (
        inside.entry_bytes,
        inside.bulky_bytes,
        inside.transcript_bytes,
        inside.earlier_bytes,
        inside.trajectory_bytes,
    )


def _report(
    location: Location,
    path: str,
    sessions: int,
    parts: DiskBytes,
    inside: Usage,
    packs: tuple[int, int] = (0, 0),  # their number, and that of the sessions in them
) -> StoreUsage:
    kinds: dict[str, Share] = {}
    for weight in inside.by_flags:
        kind = kind_of(weight.flags)
        share = kinds.setdefault(kind, Share(kind, 0, 0, 0))
        share.sessions += weight.sessions
        share.events += weight.events
        share.bytes += weight.stored_bytes
    return StoreUsage(
        agent_id=location.agent_id,
        store_path=path,
        sessions=sessions,
        packs=packs[0],
        packed_sessions=packs[1],
        total_bytes=sum(astuple(parts)),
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
