"""`sessions purge`: erases sessions irreversibly, wherever the store has a copy."""

import os
from collections.abc import Callable, Iterator

from msgspec import Struct

from openclaw import files
from openclaw.errors import StoreError
from openclaw.maintenance import expiry
from openclaw.maintenance.removals import session_records
from openclaw.migrate.legacy import file_names, import_archive
from openclaw.migrate.legacy.erasure import LegacyCopies
from openclaw.migrate.losses import unknown_runs
from openclaw.sessions.entry import Entry, parse_entry
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.packs import reasons
from openclaw.store.packs.damage import DAMAGED_SUFFIX, pack_problems
from openclaw.store.packs.storage import pack_names
from openclaw.store.types import PackRecord, Query

KEY_STEPS = 5  # the number of progress steps that `purge_keys` reports


class Purged(Struct, rename="camel"):
    purged: list[str] = []
    not_found: list[str] = []
    packed_sessions: int = 0
    freed_bytes: int = 0
    may_still_hold: list[str] = []


def purge_keys(
    store: Store, keys: list[str], result: Purged, advance: Callable[[int], None], *, dry_run: bool
) -> None:
    """Erase every copy of these sessions. After an interruption, a second run finishes the job."""
    copies = LegacyCopies(store.location, set(keys))
    live = list(filter(None, map(store.session, keys)))
    records = [record for key in keys for record in store.pack_index.of_key(key)]
    found = copies.keys | {each.key for each in live} | {each.key for each in records}
    result.purged += [key for key in keys if key in found]
    result.not_found += [key for key in keys if key not in found]
    session_ids = {each.session_id for session in live for each in session.transcripts}
    session_ids.update(record.session_id for record in records)
    stems = {stem: session_id for session_id, each in copies.stems.items() for stem in each}
    stems.update(_file_of(parse_entry(session.entry.narrow)) for session in live)
    for _, packed in store.packs.readable(records):
        session_ids.update(each.session_id for each in packed.session.transcripts)
        stems.update([_file_of(parse_entry(packed.session.entry.narrow))])
        store.packs.close_files()
    session_ids.update(copies.stems)
    advance(1)
    strays, sharers = _other_uses_of_ids(store, session_ids, set(keys))
    users, children = _relatives(store, stems, set(keys))
    sharers |= users
    result.may_still_hold += [f"the session {key}, a sub-agent or fork of it" for key in children]
    result.may_still_hold += [f"the session {key}, which shares a transcript" for key in sharers]
    result.may_still_hold += [f"{path}, which is damaged" for path in copies.damaged]
    result.may_still_hold += _other_copies(store)
    advance(1)
    if dry_run:
        return
    # The files go first, because a second run needs the store to know which files to look for.
    copies.erase(session_ids - set(sharers.values()))
    outside = dict.fromkeys(copies.outside)
    result.may_still_hold += [f"{path}, which a link or pointer names" for path in outside]
    advance(1)
    with store.transaction():
        ids = store.live_ids(keys)  # a gateway may have written or revived one meanwhile
        store.remove(ids, None)
        store.queues.erase(keys)
        store.pack_index.forget(records + strays)
        store.pack_index.release_keys(ids)
    store.packs.compact(thoroughly=True)
    result.may_still_hold += _not_rewritten(store)
    advance(1)
    result.may_still_hold += store.compact()
    advance(1)


def _not_rewritten(store: Store) -> list[str]:
    packs = (pack for pack in store.pack_index.packs() if pack.live < pack.records)
    return [f"{store.packs.storage.path(pack.name)}, which is damaged" for pack in packs]


def _other_uses_of_ids(
    store: Store, session_ids: set[str], keys: set[str]
) -> tuple[list[PackRecord], dict[str, str]]:
    """The packed copies of these ids that have no real key, and other keys that use an id."""
    strays = []
    sharers: dict[str, str] = {}
    for session_id in session_ids:
        sharers |= {key: session_id for key in store.keys_using(session_id) if key not in keys}
    for record in store.pack_index.of_session_ids(list(session_ids)):
        if record.key in keys:
            continue
        if record.reason == reasons.FILE or ":recovered:" in record.key:
            strays.append(record)
        else:
            sharers[record.key] = record.session_id
    return strays, sharers


def _file_of(entry: Entry) -> tuple[str, str]:
    """The stem of the file that Node kept a session in, and the session's id."""
    name = file_names.base_name(entry.session_file or entry.session_id + file_names.TRANSCRIPT)
    return file_names.stem_of(name), entry.session_id


def _relatives(
    store: Store, stems: dict[str, str], keys: set[str]
) -> tuple[dict[str, str], list[str]]:
    """Other keys that use a file in `stems`, with its session id, and the children of `keys`."""
    users: dict[str, str] = {}
    children: dict[str, None] = {}
    for key, narrow in _entries(store):
        if key in keys:
            continue
        entry = parse_entry(narrow)
        stem, session_id = _file_of(entry)
        if stems.get(stem, session_id) != session_id and ":recovered:" not in key:
            users[key] = stems[stem]
        if not keys.isdisjoint(entry.parents):
            children[key] = None
    return users, list(children)


def _entries(store: Store) -> Iterator[tuple[str, bytes]]:
    yield from ((row.key, row.entry) for row in store.rows(Query()))
    for pack in store.pack_index.packs():
        for record, packed in store.packs.readable(session_records(store, pack.id)):
            yield record.key, packed.session.entry.narrow
        store.packs.close_files()


def _other_copies(store: Store) -> Iterator[str]:
    location = store.location
    databases = locate(location)
    if foreign := databases.foreign:
        yield f"Node's database {foreign} and its cold archives, which are never written to"
    if os.path.exists(location.index):
        yield f"the legacy store {location.index}, which is not imported"
    for entry in files.scan(os.path.dirname(location.database)):
        if ".sqlite.corrupt-" in entry.name:
            yield entry.path
    if databases.superseded:
        yield f"the SQLite store {databases.superseded}, and its packs"
    known = {pack.name for pack in store.pack_index.packs()}
    names = [name for name in store.packs.storage.names() if name not in known]
    names += [name + DAMAGED_SUFFIX for name in pack_names(location, DAMAGED_SUFFIX)]
    yield from (f"{store.packs.path(name)}, which is damaged" for name in names)


def purge_packs(store: Store, before: int, result: Purged, *, dry_run: bool) -> None:
    size = store.packs.size_bytes()
    count = expiry.forget_packed(store, before, dry_run=dry_run)
    if count and not dry_run:
        result.may_still_hold += store.compact() + _not_rewritten(store)
    result.packed_sessions += count
    result.freed_bytes += size - store.packs.size_bytes()


def purge_import_archive(store: Store, result: Purged, *, dry_run: bool) -> None:
    runs = import_archive.runs(store.location)
    if runs and (unknown_runs(store.location, store) or store.check() != "ok"):
        raise StoreError(
            f"{store.location.import_archive} may be the only copy, since {store.path} is damaged "
            "or is not the database that it went into: run `openclaw doctor --session-sqlite "
            "recover`, or `restore` to get the files back and import them again"
        )
    if runs and (problems := pack_problems(store, thoroughly=True)):
        raise StoreError(
            f"{store.location.import_archive} may be the only copy, since {problems[0]}: put a "
            "good copy there, or run `openclaw doctor --session-sqlite recover`"
        )
    for run in runs:
        result.freed_bytes += files.tree_size(run)
        if not dry_run:
            import_archive.discard(run)
