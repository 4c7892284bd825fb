"""Which of Node's stores are at a location."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from openclaw import files
from openclaw.config.paths import Location
from openclaw.migrate.findings import Findings
from openclaw.migrate.legacy import file_names
from openclaw.migrate.legacy.source import LegacySource, index_copies
from openclaw.migrate.node_database import open_node_database
from openclaw.migrate.source import Advance, ImportSource
from openclaw.store.locating import Databases


@contextmanager
def open_sources(
    location: Location, databases: Databases, findings: Findings, advance: Advance | None = None
) -> Iterator[list[ImportSource]]:
    """Open Node's database, then a legacy store. Pass `advance` only to read everything."""
    with ExitStack() as stack:
        sources: list[ImportSource] = []
        if databases.foreign:
            opened = open_node_database(databases.foreign, location, findings, advance)
            if database := stack.enter_context(opened):
                sources.append(database)
        # A directory without an index counts as a store only if no database has replaced it.
        is_vacant = not sources and not databases.exists
        if os.path.exists(location.index) or (is_vacant and _has_remains(location, bool(advance))):
            sources.append(LegacySource(location, findings, advance))
        yield sources


def _has_remains(location: Location, accept_transcripts: bool) -> bool:
    if index_copies(location):
        return True
    names = (entry.name for entry in files.scan(location.directory))
    return accept_transcripts and location.standard and any(map(file_names.is_session_file, names))
