"""Detects a lost database from the packs and the import archive that it left behind.

The caller holds the lock of the sessions directory, since an import makes its database last.
"""

import os

from openclaw.config.paths import Location
from openclaw.migrate.legacy import import_archive
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.opening import open_at
from openclaw.store.packs.storage import pack_names


def unknown_runs(location: Location, store: Store) -> list[str]:
    """The archived imports that went into a database other than this store's."""
    runs = import_archive.runs(location)
    return [run for run in runs if not store.has_mark(os.fsencode(os.path.basename(run)))]


def lost_database(location: Location) -> str | None:
    """Describe the evidence that the database is lost, or return None."""
    databases = locate(location)
    if databases.exists:
        with open_at(location) as store:
            runs = unknown_runs(location, store)
        return f"{databases.ours} is not the database that {runs[0]} went into" if runs else None
    # After a rollback the store is Node's again, so packs beside it do not indicate a loss.
    is_nodes = databases.foreign or os.path.exists(location.index)
    if import_archive.runs(location) or (not is_nodes and pack_names(location)):
        return f"{databases.ours} is empty or gone, but its packs or its import archive are there"
    return None
