"""Reads back what an import stored, before any source is moved."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import compress

from openclaw import forking, limits
from openclaw.batching import batched
from openclaw.config.paths import Location
from openclaw.migrate.findings import Findings
from openclaw.store.chunks import EMPTY, Stream
from openclaw.store.opening import open_at
from openclaw.store.types import Session

_PARALLEL_ROWS_MIN = 1000


class Verifier:
    """Keeps only one number per session, so that a million sessions fit in memory."""

    def __init__(self) -> None:
        self._expected = array("q")  # by row id; 0 for a row that the import has not written

    def expect(self, row_id: int, session: Session) -> None:
        if row_id >= len(self._expected):
            self._expected.frombytes(
                bytes(8 * (row_id - len(self._expected) + limits.BATCH_ROWS_MAX))
            )
        self._expected[row_id] = _fingerprint(session, _stated_count)

    def verify(self, location: Location, findings: Findings, *, may_fork: bool) -> None:
        """With `may_fork`, this process must have no connection to the store."""
        for key in self._mismatches(location, may_fork=may_fork):
            if key:
                findings.add("sqlite_entry_mismatch", "does not read back as it was written", key)
            else:
                findings.add("sqlite_entry_missing", "some rows do not read back")

    def _mismatches(self, location: Location, *, may_fork: bool) -> list[str]:
        rows, workers = len(self._expected), forking.worker_count()
        if may_fork and workers and rows >= _PARALLEL_ROWS_MIN:
            size = rows // workers + 1
            parts = [range(start, min(rows, start + size)) for start in range(0, rows, size)]
            with suppress(forking.WorkerError):
                return list(
                    map(bytes.decode, forking.in_workers(partial(self._check, location), parts))
                )
        return list(map(bytes.decode, self._check(location, range(rows))))

    def _check(self, location: Location, ids: range) -> Iterator[bytes]:
        """Yield the key of each row that differs, and b"" if rows are missing.

        Every chunk is decompressed, which also checks its checksum.
        """
        expected = self._expected
        with open_at(location) as store:
            for batch in batched(compress(ids, expected[ids.start : ids.stop])):
                with store.snapshot():
                    sessions = list(store.sessions(batch))
                    wrong = [s for s in sessions if _fingerprint(s, _read_count) != expected[s.id]]
                yield from (session.key.encode() for session in wrong)
                if len(sessions) < len(batch):
                    yield b""


def _stated_count(stream: Stream) -> int:
    return stream.count()


def _read_count(stream: Stream) -> int:
    return sum([block.count(b"\n") for block in stream.blocks()])


def _fingerprint(session: Session, count: Callable[[Stream], int]) -> int:
    facts: list[object] = [session.key, session.current.session_id, session.entry.narrow]
    for field in session.entry.bulky:
        facts.append(field.digest)
    for each in (*session.earlier, session.current):
        facts.append(each.events is not EMPTY and count(each.events))
        facts.append(each.trajectory is not EMPTY and count(each.trajectory))
    return hash(tuple(facts)) | 1
