"""What takes up the space in a store of Node's that has not been imported."""

from collections.abc import Sequence
from heapq import nlargest

from openclaw.migrate.source import ImportSource
from openclaw.store.types import StoredSize, Usage


def measure(sources: Sequence[ImportSource], largest: int) -> Usage:
    """Node keeps entries whole, so no bytes count as bulky fields."""
    usage = Usage(sum(source.entry_bytes() for source in sources), 0, 0, 0, 0, [], [])
    sizes: dict[str, StoredSize] = {}
    for source in sources:
        counted: set[str] = set()  # Two keys may share a transcript, which is on disk only once.
        for incoming in source.entries():
            source.attach(session := incoming.session)
            size = sizes.setdefault(session.key, StoredSize(session.key, session.flags, 1, 0, 0))
            for transcript in session.transcripts:
                events, trajectory = source.stored_bytes(transcript)
                size.events += transcript.events.count()
                size.stored_bytes += events + trajectory
                if transcript.session_id in counted:
                    continue
                counted.add(transcript.session_id)
                usage.trajectory_bytes += trajectory
                if transcript is session.current:
                    usage.transcript_bytes += events
                else:
                    usage.earlier_bytes += events
    usage.by_flags = list(sizes.values())
    usage.largest = nlargest(largest, usage.by_flags, key=lambda each: each.stored_bytes)
    return usage
