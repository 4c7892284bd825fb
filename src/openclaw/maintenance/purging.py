"""`sessions purge`: the one command that destroys."""

import os
from collections.abc import Iterator, Sequence

from msgspec import Struct

from openclaw import files
from openclaw.errors import StoreError
from openclaw.maintenance import expiry
from openclaw.migrate import import_archive
from openclaw.migrate.erasure import Traces
from openclaw.store import reasons
from openclaw.store.locating import locate
from openclaw.store.shelf import Shelf, is_pack_name
from openclaw.store.types import Removed


class Purged(Struct, rename="camel"):
    purged: list[str] = []
    not_found: list[str] = []
    packed_sessions: int = 0
    freed_bytes: int = 0
    may_still_hold: list[str] = []


def purge_keys(shelf: Shelf, keys: Sequence[str], result: Purged, *, dry_run: bool) -> None:
    """Run again after an interruption, it finishes the job."""
    store = shelf.store
    traces = Traces(shelf.location, set(keys))
    live = list(filter(None, map(store.session, keys)))
    records = [record for key in keys for record in store.removed.of_key(key)]
    found = traces.keys | {each.key for each in live} | {each.key for each in records}
    result.purged += [key for key in keys if key in found]
    result.not_found += [key for key in keys if key not in found]
    session_ids = {each.session_id for session in live for each in session.transcripts}
    for record in records:
        session_ids.update(each.session_id for each in shelf.read(record).session.transcripts)
        shelf.close_packs()
    session_ids.update(traces.stems)
    strays, sharers = _namesakes(shelf, session_ids, set(keys))
    result.may_still_hold += [f"the session {key}, which shares a transcript" for key in sharers]
    result.may_still_hold += [f"{path}, which is damaged" for path in traces.damaged]
    result.may_still_hold += _other_copies(shelf)
    if dry_run:
        return
    # The files first: the store is what tells a second run which of them to look for.
    traces.erase(session_ids - set(sharers.values()))
    with store.transaction():
        store.remove([session.id for session in live], store.revision())
        store.mail.erase(keys)
        store.removed.forget(records + strays)
        store.removed.release_keys([session.id for session in live])
    shelf.tidy(thoroughly=True)
    store.compact()


def _namesakes(
    shelf: Shelf, session_ids: set[str], keys: set[str]
) -> tuple[list[Removed], dict[str, str]]:
    """Packed copies of these ids that have no key of their own, and other keys that use one."""
    store, strays = shelf.store, []
    sharers: dict[str, str] = {}
    for session_id in session_ids:
        sharers |= {key: session_id for key in store.keys_using(session_id) if key not in keys}
    for record in store.removed.of_session_ids(list(session_ids)):
        if record.key in keys:
            continue
        if record.reason == reasons.FILE or ":recovered:" in record.key:
            strays.append(record)
        else:
            sharers[record.key] = record.session_id
    return strays, sharers


def _other_copies(shelf: Shelf) -> Iterator[str]:
    location = shelf.location
    if foreign := locate(location).foreign:
        yield f"Node's database {foreign} and its cold archives, which are never written to"
    if os.path.exists(location.index):
        yield f"the legacy store {location.index}, which is not imported"
    for entry in files.scan(os.path.dirname(location.database)):
        if ".sqlite.corrupt-" in entry.name:
            yield entry.path
    known = {pack.name for pack in shelf.store.removed.packs()}
    for entry in files.scan(location.directory):
        if is_pack_name(location, entry.name) and entry.name not in known:
            yield f"{entry.path}, which is damaged"


def purge_packs(shelf: Shelf, before: int, result: Purged, *, dry_run: bool) -> None:
    size = shelf.size_bytes()
    count = expiry.forget_packed(shelf, before, dry_run=dry_run)
    if count and not dry_run:
        shelf.store.compact()  # its pages may still hold what was deleted from them
    result.packed_sessions += count
    result.freed_bytes += size - shelf.size_bytes()


def purge_import_archive(shelf: Shelf, result: Purged, *, dry_run: bool) -> None:
    store, runs = shelf.store, import_archive.runs(shelf.location)
    is_imported = all(store.has_mark(os.fsencode(os.path.basename(run))) for run in runs)
    if runs and not (is_imported and store.check() == "ok"):
        raise StoreError(
            f"{shelf.location.import_archive} may be the only copy, since {store.path} is damaged "
            "or is not the database that it went into: run `openclaw doctor --session-sqlite "
            "recover`, or `restore` to get the files back and import them again"
        )
    for run in runs:
        result.freed_bytes += files.tree_size(run)
        if not dry_run:
            import_archive.discard(run)
