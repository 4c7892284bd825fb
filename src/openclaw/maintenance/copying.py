"""`sessions copy`: all that one store holds, into another. It only adds, so it can be rerun."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import blake2b
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import replace

from openclaw import limits
from openclaw.batching import batched
from openclaw.errors import StoreError
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.merging import Arrival, Intake, covers
from openclaw.store.pack_format import Packed
from openclaw.store.shelf import Shelf
from openclaw.store.types import Ledger, Query, Removed, Session

Advance = Callable[[int], None]
_WITH_OWN_IDS = ("receipts", "cron_jobs", "marks")


class Copied(Struct, rename="camel"):
    agent_id: str
    source: str
    target: str
    sessions: int = 0  # live in the source, and all verified in the target
    copied_sessions: int = 0  # by this run
    packed_sessions: int = 0
    only_in_target: int = 0


def steps(store: Store) -> int:
    return store.count(Query()) + sum(pack.live for pack in store.removed.packs())


def copy(source: Shelf, target: Shelf, advance: Advance) -> Copied:
    """The caller holds the maintenance locks of both."""
    result = Copied(source.location.agent_id, source.store.path, target.store.path)
    target.tidy()  # drops a pack that an interrupted run has left
    ids = source.store.columns().ids
    target.store.expect(len(ids))
    for batch in batched(ids):
        with source.store.snapshot():
            sessions = list(source.store.sessions(batch))
            result.copied_sessions += _copy_sessions(sessions, target)
            _verify_sessions(sessions, target)
        result.sessions += len(sessions)
        advance(len(batch))
    for pack in source.store.removed.packs():
        _copy_pack(source, pack.id, target, advance)
        result.packed_sessions += pack.live
    for name in get_args(Ledger):
        _copy_ledger(name, source.store, target.store)
    result.only_in_target = max(0, target.store.count(Query()) - result.sessions)
    return result


def _twins(store: Store, sessions: Sequence[Session]) -> dict[str, Session]:
    ids = store.live_ids([session.key for session in sessions])
    return {twin.key: twin for twin in store.sessions(ids)}


def _outline(session: Session) -> object:
    digests = [field.digest for field in session.entry.bulky]
    parts = [(t.session_id, t.events.count(), t.ended_at) for t in session.transcripts]
    return session.entry.narrow, digests, parts


def _copy_sessions(sessions: Sequence[Session], target: Shelf) -> int:
    with target.store.snapshot():
        outlines = {key: _outline(twin) for key, twin in _twins(target.store, sessions).items()}
    intake = Intake(target.store, is_packed=target.holds)
    for session in sessions:
        if outlines.get(session.key) != _outline(session):
            *earlier, current = (replace(each, ref=None) for each in session.transcripts)
            arriving = replace(session, current=current, earlier=earlier)
            intake.add(Arrival(arriving, partial(_is_no_newer, session)))
    intake.flush()
    return intake.entries


def _is_no_newer(session: Session, stored: Session) -> bool:
    return stored.updated_at == session.updated_at and stored.entry != session.entry


def _digest(stream: Stream) -> bytes:
    digest = blake2b()
    for block in stream.blocks():
        digest.update(block)
    return digest.digest()


def _contents(session: Session) -> object:
    streams = [
        (t.session_id, _digest(t.events), _digest(t.trajectory)) for t in session.transcripts
    ]
    return session.entry.whole(), streams


def _verify_sessions(sessions: Sequence[Session], target: Shelf) -> None:
    """Byte for byte; a session that has gone on in the target must still have every event."""
    with target.store.snapshot():
        twins = _twins(target.store, sessions)
        for session in sessions:
            twin = twins.get(session.key)
            if twin is None:
                is_there = target.holds(session)
            elif _contents(twin) == _contents(session):
                is_there = True
            else:
                has_entry = twin.updated_at > session.updated_at or twin.entry == session.entry
                is_there = has_entry and covers(twin, session)
            if not is_there:
                raise _mismatch(session.key, target)


def _mismatch(what: str, target: Shelf) -> StoreError:
    return StoreError(
        f"{what} does not read back from {target.store.path} as it was sent: keep using the "
        "source, which is unchanged, and copy it to an empty store"
    )


def _copy_pack(source: Shelf, pack: int, target: Shelf, advance: Advance) -> None:
    def twin_of(record: Removed) -> Removed | None:
        same = target.store.removed.of_key(record.key)
        return next((each for each in same if _identity(each) == _identity(record)), None)

    def is_restored(packed: Packed) -> bool:
        live = target.store.session(packed.session.key)
        return bool(live and not source.store.get(live.key) and covers(live, packed.session))

    def missing() -> Iterator[Packed]:
        for record in source.records(pack):
            if not (twin_of(record) or is_restored(packed := source.read(record))):
                yield packed

    target.add(missing())
    for batch in batched(source.records(pack)):
        for record in batch:
            packed, twin = source.read(record), twin_of(record)
            is_same = twin and _contents(target.read(twin).session) == _contents(packed.session)
            if not (is_same or is_restored(packed)):
                raise _mismatch(f"the packed {record.key}", target)
        advance(len(batch))
    source.close_packs()
    target.close_packs()


def _identity(record: Removed) -> object:
    return record.session_id, record.reason, record.removed_at, record.updated_at, record.events


def _copy_ledger(name: Ledger, source: Store, target: Store) -> None:
    there: Counter[tuple[Any, ...]] = Counter(() if name in _WITH_OWN_IDS else target.ledger(name))

    def is_new(row: tuple[Any, ...]) -> bool:
        if is_there := there[row] > 0:
            there[row] -= 1
        return not is_there

    with source.snapshot():
        for batch in batched(filter(is_new, source.ledger(name)), limits.BATCH_ROWS_MAX):
            target.add_to_ledger(name, batch)
