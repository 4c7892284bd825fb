"""Reads back what an import stored, before any source is moved."""

from array import array

from openclaw import limits
from openclaw.migrate.findings import Findings
from openclaw.store.chunks import Stream
from openclaw.store.contract import Store
from openclaw.store.types import Session


class Verifier:
    """Keeps only two numbers per session, so that a million sessions fit in memory."""

    def __init__(self) -> None:
        self._ids = array("q")
        self._expected = array("q")

    def expect(self, row_id: int, session: Session) -> None:
        self._ids.append(row_id)
        self._expected.append(_fingerprint(session, [each.count() for each in _streams(session)]))

    def verify(self, store: Store, findings: Findings) -> None:
        """Every chunk is decompressed, which also checks its checksum."""
        done = bytearray(max(self._ids, default=0) + 1)
        # The loop runs backwards, because only the last write to a row can be read back.
        for stop in range(len(self._ids), 0, -limits.BATCH_ROWS_MAX):
            part = slice(max(0, stop - limits.BATCH_ROWS_MAX), stop)
            batch = zip(self._ids[part], self._expected[part], strict=True)
            expected = {row_id: value for row_id, value in batch if not done[row_id]}
            with store.snapshot():
                for session in store.sessions(list(expected)):
                    done[session.id] = True
                    counts = [count_lines(each) for each in _streams(session)]
                    if _fingerprint(session, counts) != expected.pop(session.id):
                        problem = "does not read back as it was written"
                        findings.add("sqlite_entry_mismatch", problem, session.key)
            if expected:
                findings.add("sqlite_entry_missing", f"{len(expected)} rows do not read back")


def _streams(session: Session) -> list[Stream]:
    return [stream for each in session.transcripts for stream in (each.events, each.trajectory)]


def count_lines(stream: Stream) -> int:
    """Count by reading the data, where `Stream.count` may return a stored number."""
    return sum([block.count(b"\n") for block in stream.blocks()])


def _fingerprint(session: Session, counts: list[int]) -> int:
    digests = [field.digest for field in session.entry.bulky]
    return hash((session.key, session.current.session_id, session.entry.narrow, *digests, *counts))
