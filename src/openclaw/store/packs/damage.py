"""Finds packs that are damaged or gone, and saves what they still hold.

The caller holds the lock of the sessions directory.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from openclaw import files, limits
from openclaw.errors import CorruptStoreError
from openclaw.store.contract import Store
from openclaw.store.intact import PartialSession, intact_part
from openclaw.store.packs import reasons
from openclaw.store.packs.checking import PackChecker
from openclaw.store.packs.format import Packed, PackReader
from openclaw.store.packs.pack_store import GONE_SUFFIX
from openclaw.store.packs.storage import open_file, pack_names
from openclaw.store.types import PackInfo

DAMAGED_SUFFIX = ".damaged"
_NAMED_KEYS_MAX = 5

OnLoss = Callable[[str, str | None], None]  # takes a description of a loss, and its key if known


def gone_packs(store: Store) -> list[str]:
    wanted = [pack.name for pack in store.pack_index.packs() if pack.live]
    names = {*wanted, *pack_names(store.location, GONE_SUFFIX)}
    return sorted(names.difference(store.packs.storage.names()))


def damaged_packs(store: Store) -> list[str]:
    """The packs that are cut short, or have a damaged frame."""
    return [name for name in store.packs.storage.names() if not _is_sound(store, name)]


def pack_problems(store: Store) -> list[str]:
    path = store.packs.storage.path
    gone = [f"the pack {path(name)} is gone" for name in gone_packs(store)]
    damaged = (
        f"the pack {path(name)} is cut short or damaged{_affected(store, name)}"
        for name in damaged_packs(store)
    )
    return [*gone, *damaged]


def _is_sound(store: Store, name: str) -> bool:
    checker = PackChecker()
    with store.packs.storage.open(name) as file, suppress(CorruptStoreError):
        reader = PackReader(file)
        for offset in range(0, file.size, limits.MIB):
            checker.feed(reader.read(offset, min(limits.MIB, file.size - offset)))
        return checker.is_sound()
    return False


def _affected(store: Store, name: str) -> str:
    """Name the first few keys whose records are damaged."""
    keys, pack = [], _known(store, name)
    with store.packs:
        for record in store.packs.records(pack.id) if pack else ():
            try:
                store.packs.read_whole(record)
            except CorruptStoreError:
                keys.append(record.key)
    more = f" and {len(keys) - _NAMED_KEYS_MAX} more" if len(keys) > _NAMED_KEYS_MAX else ""
    return f", which affects {', '.join(keys[:_NAMED_KEYS_MAX])}{more}" if keys else ""


def _wanted(
    store: Store, reader: PackReader, pack: PackInfo | None
) -> Iterator[tuple[int, str | None]]:
    """The positions of the records still wanted, with their keys if the index knows the pack."""
    if pack:
        return ((record.position, record.key) for record in store.packs.records(pack.id))
    return ((position, None) for position in range(reader.records))


def salvage(store: Store, name: str, lost: OnLoss) -> str:
    """Copy the intact records to a new pack, rename the damaged pack, and return its new path."""
    path, pack = store.packs.path(name), _known(store, name)
    aside = path + DAMAGED_SUFFIX

    def items(reader: PackReader) -> Iterator[Packed]:
        for position, key in _wanted(store, reader, pack):
            try:
                packed = reader.get(position)
            except CorruptStoreError:
                lost(f"record {position} of {aside} could not be read", key)
                continue
            session = intact_part(packed.session)
            if isinstance(session, PartialSession):
                lost(f"part of it could not be read from {aside}", session.key)
                if packed.reason == reasons.FILE:
                    continue
            yield replace(packed, session=session)
        if reader.is_cut and not pack:
            lost(f"{aside} is cut short, and may have held more than {reader.records}", None)

    with open_file(path) as file:
        store.packs.add(items(PackReader(file)))
    store.packs.close_files()
    os.rename(path, aside)
    files.sync(store.location.directory)
    if pack:
        store.pack_index.drop_pack(pack.id)
    return aside


def forget_lost(store: Store, name: str, lost: OnLoss) -> None:
    """Report the sessions of a missing pack as lost, and remove the pack from the index."""
    problem = f"the pack {store.packs.path(name)} is gone"
    lost(problem, None)
    if pack := _known(store, name):
        for record in store.packs.records(pack.id):
            lost(problem, record.key)
        store.pack_index.drop_pack(pack.id)
    files.remove(store.packs.path(name + GONE_SUFFIX))


def _known(store: Store, name: str) -> PackInfo | None:
    return next((pack for pack in store.pack_index.packs() if pack.name == name), None)
