"""Finds packs that are damaged or gone, and saves what they still hold.

The caller holds the lock of the sessions directory.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from openclaw import files
from openclaw.errors import CorruptStoreError
from openclaw.store.intact import intact_part
from openclaw.store.packs.format import Packed, PackReader
from openclaw.store.packs.pack_store import GONE_SUFFIX, PackStore
from openclaw.store.packs.storage import open_file, pack_names
from openclaw.store.types import PackInfo

DAMAGED_SUFFIX = ".damaged"

OnLoss = Callable[[str, str | None], None]  # hears what was lost, and the key if that is known


def gone_packs(shelf: PackStore) -> list[str]:
    wanted = [pack.name for pack in shelf.store.pack_index.packs() if pack.live]
    names = {*wanted, *pack_names(shelf.location, GONE_SUFFIX)}
    return sorted(names.difference(shelf.storage.names()))


def damaged_packs(shelf: PackStore, *, thoroughly: bool) -> list[str]:
    """Those that are cut short; `thoroughly`, also those with a damaged frame."""
    known = {pack.name: pack for pack in shelf.store.pack_index.packs()}
    return [
        name
        for name in shelf.storage.names()
        if not _is_sound(shelf, name, known.get(name), thoroughly=thoroughly)
    ]


def pack_problems(shelf: PackStore, *, thoroughly: bool) -> list[str]:
    damaged = damaged_packs(shelf, thoroughly=thoroughly)
    return [
        *(f"the pack {shelf.storage.path(name)} is gone" for name in gone_packs(shelf)),
        *(f"the pack {shelf.storage.path(name)} is cut short or damaged" for name in damaged),
    ]


def _is_sound(shelf: PackStore, name: str, pack: PackInfo | None, *, thoroughly: bool) -> bool:
    with shelf.storage.open(name) as file, suppress(CorruptStoreError):
        reader = PackReader(file)
        for position, _ in _wanted(shelf, reader, pack) if thoroughly else ():
            session = reader.get(position).session
            session.entry.whole()
            for each in session.transcripts:
                sum(map(len, chain(each.events.blocks(), each.trajectory.blocks())))
        return not reader.is_cut
    return False


def _wanted(
    shelf: PackStore, reader: PackReader, pack: PackInfo | None
) -> Iterator[tuple[int, str | None]]:
    """Positions, with their keys if the index knows the pack."""
    if pack:
        return ((record.position, record.key) for record in shelf.records(pack.id))
    return ((position, None) for position in range(reader.records))


def salvage(shelf: PackStore, name: str, lost: OnLoss) -> str:
    """Move what is intact to a new pack, and give the path that the damaged one has now."""
    path, pack = shelf.path(name), _known(shelf, name)
    aside = path + DAMAGED_SUFFIX

    def items(reader: PackReader) -> Iterator[Packed]:
        for position, key in _wanted(shelf, reader, pack):
            try:
                packed = reader.get(position)
                session, is_whole = intact_part(packed.session)
            except CorruptStoreError:
                lost(f"record {position} of {aside} could not be read", key)
                continue
            if not is_whole:
                lost(f"part of it could not be read from {aside}", session.key)
            yield replace(packed, session=session)
        if reader.is_cut and not pack:
            lost(f"{aside} is cut short, and may have held more than {reader.records}", None)

    with open_file(path) as file:
        shelf.add(items(PackReader(file)))
    shelf.close_packs()
    os.rename(path, aside)
    files.sync(shelf.location.directory)
    if pack:
        shelf.store.pack_index.drop_pack(pack.id)
    return aside


def forget_lost(shelf: PackStore, name: str, lost: OnLoss) -> None:
    """Stop waiting for a pack that is gone."""
    problem = f"the pack {shelf.path(name)} is gone"
    lost(problem, None)
    if pack := _known(shelf, name):
        for record in shelf.records(pack.id):
            lost(problem, record.key)
        shelf.store.pack_index.drop_pack(pack.id)
    files.remove(shelf.path(name + GONE_SUFFIX))


def _known(shelf: PackStore, name: str) -> PackInfo | None:
    return next((pack for pack in shelf.store.pack_index.packs() if pack.name == name), None)
