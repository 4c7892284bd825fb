"""Trajectories, within their bounds of size and age."""

from collections.abc import Iterator, Sequence

from openclaw import limits
from openclaw.batching import batched
from openclaw.store.chunks import Chunk
from openclaw.store.sql.db import SPAN
from openclaw.store.sql.writing import SqlTables

_ADD = f"""INSERT INTO trajectories (id, events, messages, size, frame) VALUES (coalesce(
    (SELECT id + events FROM trajectories WHERE {SPAN} ORDER BY id DESC LIMIT 1), ?1 << 32
), ?2, 0, ?3, ?4)"""
_ACCOUNT = """UPDATE transcripts SET trajectory_bytes = trajectory_bytes + ?,
    trajectory_size = trajectory_size + ? WHERE id = ? RETURNING trajectory_size"""


class SqlTrajectoryStore(SqlTables):
    def add(self, ref: int, chunk: Chunk) -> None:
        with self._store.atomic():
            self._db.execute(_ADD, (ref, chunk.events, chunk.size, chunk.frame))
            size = self._db.execute(_ACCOUNT, (len(chunk.frame), chunk.size, ref)).get
            if (excess := size - limits.TRACE_SESSION_BYTES_MAX) > 0:
                oldest = f"SELECT id, size FROM trajectories WHERE {SPAN} ORDER BY id"
                self._drop(_ids_to_free(self._db.scan(oldest, (ref,)), excess))

    def expire(self, before: int) -> None:
        with self._store.snapshot():
            query = "SELECT sum(size), sum(size) FILTER (WHERE at < ?) FROM trajectories"
            total, old = self._db.execute(query, (before,)).get
            excess = max(old or 0, (total or 0) - limits.TRACE_STORE_BYTES_MAX)
            oldest = "SELECT id, size FROM trajectories ORDER BY at, size, id"
            ids = _ids_to_free(self._db.scan(oldest), excess) if excess else []
        for batch in batched(ids, limits.SLICE_ROWS_MAX):
            with self._store.transaction():
                self._drop(batch)

    def _drop(self, ids: Sequence[int]) -> None:
        query = """DELETE FROM trajectories WHERE id IN carray(?)
            RETURNING -length(frame), -size, id >> 32"""
        for change in self._db.execute(query, (self._db.numbers(ids),)).fetchall():
            self._db.execute(_ACCOUNT, change).fetchall()


def _ids_to_free(rows: Iterator[tuple[int, int]], excess: float) -> list[int]:
    ids = []
    for row_id, size in rows:
        if excess <= 0:
            break
        ids.append(row_id)
        excess -= size
    return ids
