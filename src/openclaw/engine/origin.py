"""Whether a store is still where it was served, or is a copy that must not act for the original."""

import os

from openclaw import files
from openclaw.store.contract import Store

RESTORED_MARK = "restored-from-backup"  # A file in the state directory, until it is confirmed.
NODE_STATE = "node state"  # A store has here the other state directory that it was imported from.
_PLACE = "place"


def has_place(store: Store) -> bool:
    """A store that was moved to the other kind of database has none there yet."""
    return (store.state(_PLACE) or b"").split()[:1] == store.place().encode().split()[:1]


def is_copy(store: Store) -> bool:
    return has_place(store) and store.state(_PLACE) != store.place().encode()


def record_place(store: Store) -> None:
    store.set_state(_PLACE, store.place().encode())


def mark_as_restored(state: str) -> None:
    """A new directory may get the id of a deleted one, so a restore does not rely on that."""
    with files.publish(f"{state}/{RESTORED_MARK}") as file:
        file.write(b"`openclaw gateway confirm` removes this file.\n")


def is_restored(state: str) -> bool:
    return os.path.exists(f"{state}/{RESTORED_MARK}")
