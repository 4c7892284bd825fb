"""Reads a store of Node's that has not been imported, and changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from openclaw.config.paths import Location
from openclaw.migrate.findings import Findings
from openclaw.migrate.sources import open_sources
from openclaw.store.chunks import Sealed, Stream
from openclaw.store.contract import Store
from openclaw.store.entries import StoredEntry
from openclaw.store.locating import Databases
from openclaw.store.merging import IncomingSession, SessionMerger
from openclaw.store.packs import reasons
from openclaw.store.sqlite.store import scratch_store
from openclaw.store.types import Session, Transcript


@contextmanager
def view(
    location: Location, databases: Databases, findings: Findings, *, probe_messages: bool = False
) -> Iterator[tuple[Store, bool]]:
    """Yield a scratch store with Node's entries, and whether any source exists.

    With `probe_messages`, each session has enough of its transcript to tell if it has a message,
    and an empty stand-in for each earlier generation.
    """
    with open_sources(location, databases, findings) as sources:
        with scratch_store(sources[-1].path if sources else databases.ours, location) as store:
            merger = SessionMerger(store)
            for source in sources:
                for incoming in source.entries():
                    session = incoming.session
                    if probe_messages:
                        source.attach(session)
                        opening = _up_to_a_message(session.current.events)
                        session.current = Transcript(session.current.session_id, opening)
                        session.earlier = [
                            Transcript(each.session_id, ended_at=each.ended_at)
                            for each in session.earlier
                        ]
                    session.entry = StoredEntry(session.entry.narrow)
                    merger.add(incoming)
            merger.flush()
            yield store, bool(sources)


def _up_to_a_message(events: Stream) -> Stream:
    return Sealed(next(([chunk] for chunk in events.chunks() if chunk.messages), []))


@contextmanager
def full_view(
    location: Location, databases: Databases, findings: Findings, *, with_leftovers: bool = False
) -> Iterator[Store]:
    """Yield a scratch store with Node's whole sessions, as an import would leave them.

    With `with_leftovers`, the archives and orphans that an import would pack are sessions too.
    """
    with open_sources(location, databases, findings, lambda _: None) as sources:
        with scratch_store(databases.ours, location) as store:
            merger = SessionMerger(store)
            for source in sources:
                for incoming in source.entries():
                    source.attach(incoming.session)
                    merger.add(incoming)
                for packed in source.leftovers() if with_leftovers else ():
                    if packed.reason != reasons.FILE:
                        merger.add(IncomingSession(packed.session))
            merger.flush()
            yield store


@contextmanager
def find(
    location: Location, databases: Databases, findings: Findings, keys: Sequence[str]
) -> Iterator[Session | None]:
    """Yield the session of the first key that exists."""
    with open_sources(location, databases, findings) as sources:
        found: dict[str, Session] = {}
        for source in sources:
            for incoming in source.entries():
                key = incoming.session.key
                if key in keys and (key not in found or incoming.replaces(found[key])):
                    found[key] = incoming.session
                    source.attach(incoming.session)
        yield next((found[key] for key in keys if key in found), None)
