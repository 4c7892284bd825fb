"""`sessions copy`: all that one store holds, into another. A run may be repeated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from hashlib import blake2b
from itertools import count
from typing import get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from openclaw.batching import batched
from openclaw.errors import InvalidInputError, StoreError
from openclaw.store.contract import Store
from openclaw.store.merging import IncomingSession, SessionMerger
from openclaw.store.packs.format import Packed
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


def steps(store: Store) -> int:
    return store.count(Query()) + sum(pack.live for pack in store.pack_index.packs())


def copy(source: Store, target: Store, advance: Advance) -> Copied:
    """The caller holds the maintenance locks of both."""
    result = Copied(source.location.agent_id, source.path, target.path)
    run = _begin(source, target)
    target.packs.compact()  # drops a pack that an interrupted run has left
    ids = source.columns().ids
    target.size_cache_for(len(ids))
    for batch in batched(ids):
        with source.snapshot():
            sessions = list(source.sessions(batch))
            result.copied_sessions += _copy_sessions(sessions, target)
            _verify_sessions(sessions, target)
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


def _twins(store: Store, sessions: Sequence[Session]) -> dict[str, Session]:
    ids = store.live_ids([session.key for session in sessions])
    return {twin.key: twin for twin in store.sessions(ids)}


def _outline(session: Session) -> object:
    digests = [field.digest for field in session.entry.bulky]
    parts = [(t.session_id, t.events.count(), t.ended_at) for t in session.transcripts]
    return session.entry.narrow, digests, parts


def _copy_sessions(sessions: Sequence[Session], target: Store) -> int:
    with target.snapshot():
        outlines = {key: _outline(twin) for key, twin in _twins(target, sessions).items()}
    merger = SessionMerger(target)
    for session in sessions:
        if outlines.get(session.key) != _outline(session):
            *earlier, current = (replace(each, ref=None) for each in session.transcripts)
            copied = replace(session, current=current, earlier=earlier)
            merger.add(IncomingSession(copied, partial(_is_no_newer, session)))
    merger.flush()
    return merger.entries


def _is_no_newer(session: Session, stored: Session) -> bool:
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
    """Byte for byte; one that two runs have woven together must have every event."""
    with target.snapshot():
        twins = _twins(target, sessions)
        for session in sessions:
            twin = twins.get(session.key)
            if twin is None:
                is_there = False
            elif _contents(twin) == _contents(session):
                is_there = True
            else:
                has_entry = twin.updated_at > session.updated_at or twin.entry == session.entry
                is_there = has_entry and covers(twin, session)
            if not is_there:
                raise _mismatch(session.key, target)


def _mismatch(what: str, target: Store) -> StoreError:
    return StoreError(
        f"{what} does not read back from {target.path} as it was sent: keep using the "
        "source, which is unchanged, and copy it to an empty store"
    )


def _copy_pack(source: Store, pack: int, target: Store, advance: Advance) -> None:
    def twin_of(record: PackRecord) -> PackRecord | None:
        same = target.pack_index.of_key(record.key)
        return next((each for each in same if _identity(each) == _identity(record)), None)

    def missing() -> Iterator[Packed]:
        for record in source.packs.records(pack):
            if not twin_of(record):
                yield source.packs.read(record)

    target.packs.add(missing())
    for batch in batched(source.packs.records(pack)):
        for record in batch:
            packed, twin = source.packs.read(record), twin_of(record)
            is_same = twin and _contents(target.packs.read(twin).session) == _contents(
                packed.session
            )
            if not is_same:
                raise _mismatch(f"the packed {record.key}", target)
        advance(len(batch))
    source.packs.close_files()
    target.packs.close_files()


def _identity(record: PackRecord) -> object:
    return record.session_id, record.reason, record.removed_at, record.updated_at, record.events


def _copy_side_table(name: SideTable, source: Store, target: Store) -> None:
    with source.snapshot():
        target.set_side_table(name, source.side_table(name))
        if name != "marks" and _digest_of(source.side_table(name)) != _digest_of(
            target.side_table(name)
        ):
            raise _mismatch(f"the {name.replace('_', ' ')}", target)


def _digest_of(rows: Iterable[object]) -> bytes:
    return _digest(map(msgspec.msgpack.encode, rows))


def _state(store: Store) -> bytes:
    """It changes with any use of the store."""
    with store.snapshot():
        columns = store.columns()
        side_tables = [
            _digest_of(store.side_table(name)) for name in get_args(SideTable) if name != "marks"
        ]
        packed = sum(pack.live for pack in store.pack_index.packs())
    return _digest([bytes(columns.updated_at), bytes(columns.flags), *side_tables, b"%d" % packed])


def _mark(source: Store, run: int, state: bytes) -> bytes:
    return _digest([f"copy {run} of {source.path} ".encode(), state])[:16]


def _begin(source: Store, target: Store) -> int:
    """Gives the number of this run. What a used store has removed would come back, or be lost."""
    store = target
    run = next(run for run in count() if not store.has_mark(_mark(source, run, b"begun")))
    if run:
        is_unfinished = not store.has_mark(_mark(source, run - 1, b"done"))
        is_free = is_unfinished or store.has_mark(_mark(source, run - 1, _state(store)))
    else:
        has_mail = any(next(store.side_table(name), None) for name in ("outbox", "cron_jobs"))
        is_free = not (steps(store) or has_mail)
    if not is_free:
        raise InvalidInputError(
            f"{store.path} has been in use: copy to an empty store, or move that one aside with "
            "its packs"
        )
    store.add_marks([_mark(source, run, b"begun")])
    return run


def _drop_removed(source: Store, target: Store) -> None:
    """What the source has moved into a pack since an earlier run."""
    for ids, keys in list(target.key_batches()):
        live = source.known(keys, [], packed=False)
        gone = [row_id for row_id, key in zip(ids, keys, strict=True) if key not in live]
        for batch in batched(gone):
            with target.transaction():
                packed = [each.id for each in target.sessions(batch) if target.packs.holds(each)]
                target.remove(packed, None)
