"""`sessions copy`: copies everything in one store into another. It is safe to run again."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from hashlib import blake2b
from itertools import count
from typing import get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from openclaw.batching import batched
from openclaw.errors import InvalidInputError, StoreError
from openclaw.maintenance.removals import packed_count
from openclaw.store.contract import Store
from openclaw.store.merging import IncomingSession, SessionMerger
from openclaw.store.tombstones import LAST_PERSON
from openclaw.store.transcript_merge import covers
from openclaw.store.types import PackRecord, Query, Session, SideTable

Advance = Callable[[int], None]


class Copied(Struct, rename="camel"):
    agent_id: str
    source: str
    target: str
    sessions: int = 0  # live in the source, and all verified in the target
    copied_sessions: int = 0  # by this run
    packed_sessions: int = 0
    only_in_target: int = 0


def session_count(store: Store) -> int:
    return store.count(Query()) + packed_count(store)


def copy(source: Store, target: Store, advance: Advance) -> Copied:
    """The caller holds the maintenance locks of both stores."""
    result = Copied(source.location.agent_id, source.path, target.path)
    run = _begin(source, target)
    target.packs.compact()  # drops a pack that an interrupted run has left
    ids, restored = source.columns().ids, set(source.restored_since(0))
    target.size_cache_for(len(ids))
    for batch in batched(ids):
        with source.snapshot():
            sessions = list(source.sessions(batch))
            result.copied_sessions += _copy_sessions(sessions, target)
            _verify_sessions(sessions, target)
        for session in (each for each in sessions if each.id in restored):
            target.note_restored(target.live_ids([session.key]), source.restored_at(session.id))
        result.sessions += len(sessions)
        advance(len(batch))
    for pack in source.pack_index.packs():
        _copy_pack(source, pack.id, target, advance)
        result.packed_sessions += pack.live
    for name in get_args(SideTable):
        _copy_side_table(name, source, target)
    if run:
        _drop_removed(source, target)
    target.analyze()
    target.add_marks(_mark(source, run, each) for each in (b"done", _state(target)))
    result.only_in_target = max(0, target.count(Query()) - result.sessions)
    return result


def _same_keys(store: Store, sessions: Sequence[Session]) -> dict[str, Session]:
    ids = store.live_ids([session.key for session in sessions])
    return {stored.key: stored for stored in store.sessions(ids)}


def _outline(session: Session) -> object:
    digests = [field.digest for field in session.entry.bulky]
    parts = [(t.session_id, t.events.count(), t.ended_at) for t in session.transcripts]
    return session.entry.narrow, digests, parts


def _copy_sessions(sessions: Sequence[Session], target: Store) -> int:
    with target.snapshot():
        outlines = {key: _outline(each) for key, each in _same_keys(target, sessions).items()}
    merger = SessionMerger(target)
    for session in sessions:
        if outlines.get(session.key) != _outline(session):
            *earlier, current = (replace(each, ref=None) for each in session.transcripts)
            copied = replace(session, current=current, earlier=earlier)
            merger.add(IncomingSession(copied, partial(_differs_at_same_time, session)))
    merger.flush()
    return merger.entries


def _differs_at_same_time(session: Session, stored: Session) -> bool:
    return stored.updated_at == session.updated_at and stored.entry != session.entry


def _digest(blocks: Iterable[bytes]) -> bytes:
    digest = blake2b()
    for block in blocks:
        digest.update(block)
    return digest.digest()


def _contents(session: Session) -> object:
    streams = [
        (t.session_id, _digest(t.events.blocks()), _digest(t.trajectory.blocks()))
        for t in session.transcripts
    ]
    return session.entry.whole(), streams


def _verify_sessions(sessions: Sequence[Session], target: Store) -> None:
    with target.snapshot():
        copies = _same_keys(target, sessions)
        for session in sessions:
            if session.key not in copies or not _is_copy_of(copies[session.key], session):
                raise _mismatch(session.key, target)


def _is_copy_of(stored: Session, session: Session) -> bool:
    """A copy must match byte for byte or, if two runs were merged in it, have every event."""
    if _contents(stored) == _contents(session):
        return True
    has_entry = stored.updated_at > session.updated_at or stored.entry == session.entry
    return has_entry and covers(stored, session)


def _mismatch(what: str, target: Store) -> StoreError:
    return StoreError(
        f"{what} does not read back from {target.path} as it was sent: keep using the "
        "source, which is unchanged, and copy it to an empty store"
    )


def _copy_pack(source: Store, pack: int, target: Store, advance: Advance) -> None:
    def find_copy(record: PackRecord) -> PackRecord | None:
        same = target.pack_index.of_key(record.key)
        return next((each for each in same if _identity(each) == _identity(record)), None)

    missing = (record for record in source.packs.records(pack) if not find_copy(record))
    target.packs.add(map(source.packs.read, missing))
    for batch in batched(source.packs.records(pack)):
        for record in batch:
            original, copied = source.packs.read(record).session, find_copy(record)
            if not copied or _contents(target.packs.read(copied).session) != _contents(original):
                raise _mismatch(f"the packed {record.key}", target)
        advance(len(batch))
    source.packs.close_files()
    target.packs.close_files()


def _identity(record: PackRecord) -> object:
    return record.session_id, record.reason, record.removed_at, record.updated_at, record.events


def _copy_side_table(name: SideTable, source: Store, target: Store) -> None:
    with source.snapshot():
        target.set_side_table(name, source.side_table(name))
        if name != "marks" and _table_digest(source, name) != _table_digest(target, name):
            raise _mismatch(f"the {name.replace('_', ' ')}", target)


def _table_digest(store: Store, name: SideTable) -> bytes:
    return _digest(map(msgspec.msgpack.encode, store.side_table(name)))


def _state(store: Store) -> bytes:
    """A digest that changes whenever the store is used."""
    with store.snapshot():
        columns = store.columns()
        tables = [_table_digest(store, name) for name in get_args(SideTable) if name != "marks"]
        packed = packed_count(store)
    return _digest([bytes(columns.updated_at), bytes(columns.flags), *tables, b"%d" % packed])


def _mark(source: Store, run: int, state: bytes) -> bytes:
    return _digest([f"copy {run} of {source.path} ".encode(), state])[:16]


def _begin(source: Store, target: Store) -> int:
    """Return the number of this run, counting from 0.

    A used target is refused, because sessions that it has removed would come back or be lost.
    """
    run = next(run for run in count() if not target.has_mark(_mark(source, run, b"begun")))
    if run:
        is_unfinished = not target.has_mark(_mark(source, run - 1, b"done"))
        is_unused = is_unfinished or target.has_mark(_mark(source, run - 1, _state(target)))
    else:
        has_queued = any(next(target.side_table(name), None) for name in ("outbox", "cron_jobs"))
        is_unused = not (session_count(target) or has_queued)
    # A repeated copy only adds events, so it would keep the messages of a person purged since.
    last_purge = source.state(LAST_PERSON)
    purge_mark = _mark(source, 0, b"purged %b" % (last_purge or b""))
    if run and last_purge and not target.has_mark(purge_mark):
        raise InvalidInputError(
            f"{target.path} still holds a person whom the source has purged: copy to an empty store"
        )
    if not is_unused:
        raise InvalidInputError(
            f"{target.path} has been in use: copy to an empty store, or move that one aside with "
            "its packs"
        )
    target.add_marks([_mark(source, run, b"begun"), purge_mark])
    return run


def _drop_removed(source: Store, target: Store) -> None:
    """Remove from the target the sessions that the source has packed since an earlier run."""
    for ids, keys in list(target.key_batches()):
        live = source.known(keys, [], packed=False)
        gone = [row_id for row_id, key in zip(ids, keys, strict=True) if key not in live]
        for batch in batched(gone):
            with target.transaction():
                packed = [each.id for each in target.sessions(batch) if target.packs.holds(each)]
                target.remove(packed, None)
