"""Brings single sessions back from a backup's store. Nothing that is live is overwritten."""

from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from openclaw import clock
from openclaw.engine.unpacking import prepare_for_unpack
from openclaw.maintenance import restoring
from openclaw.store import media_use
from openclaw.store.contract import Store
from openclaw.store.merging import IncomingSession, SessionMerger
from openclaw.store.tombstones import Tombstones
from openclaw.store.types import MediaFile, Query, Session


class Recovered(Struct, rename="camel"):
    """Each list has keys as they were typed."""

    restored: list[str] = []
    earlier_generations: list[str] = []  # The key was live, and has gained an earlier generation.
    unchanged: list[str] = []
    purged: list[str] = []
    not_found: list[str] = []


def recover(
    source: Store, store: Store, spellings: dict[str, list[str]], result: Recovered
) -> None:
    tombstones = Tombstones(store)
    for typed, keys in spellings.items():
        with source.snapshot(), source.packs:
            found = next(filter(None, (_in_backup(source, key) for key in keys)), None)
            if found is None:
                result.not_found.append(typed)
            elif not (session := tombstones.screen(found)):
                result.purged.append(typed)
            else:
                was_live = bool(store.get(session.key))
                if not was_live:  # What a pack has of this key is newer than the backup.
                    packed = restoring.best_first(store.pack_index.of_key(session.key))
                    restoring.restore(store, packed, restoring.Restored())
                is_changed = _merge(session, source, store)
                if_live = result.earlier_generations if is_changed else result.unchanged
                (if_live if was_live else result.restored).append(typed)


def _in_backup(source: Store, key: str) -> Session | None:
    packed = restoring.best_first(source.pack_index.of_key(key))
    return source.session(key) or (source.packs.read(packed[0]).session if packed else None)


def _merge(session: Session, source: Store, store: Store) -> bool:
    """Return whether the store has gained anything."""
    key, merger = session.key, SessionMerger(store, restoring=True)
    *earlier, current = (replace(each, ref=None) for each in session.transcripts)
    blocks = (block for each in session.transcripts for block in each.events.blocks())
    with store.transaction():
        for name in set(media_use.names_in(blocks)):
            if (data := source.media.read(key, name)) is not None:
                store.media.add(key, [MediaFile(name, sha256(data).hexdigest(), data)])
        session = prepare_for_unpack(
            replace(session, current=current, earlier=earlier),
            lambda label: any(store.rows(Query(label=label), 1)),
        )
        merger.add(IncomingSession(session))
        merger.flush()
        store.note_restored(store.live_ids([key]), clock.now_ms())
    return bool(merger.entries)
