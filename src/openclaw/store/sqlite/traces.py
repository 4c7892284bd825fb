"""Trajectories, within their bounds of size and age."""

from collections.abc import Sequence

import apsw

from openclaw import limits
from openclaw.batching import batched
from openclaw.store.chunks import Chunk
from openclaw.store.sqlite.connection import bound
from openclaw.store.sqlite.streams import SPAN
from openclaw.store.sqlite.writing import SqliteWriter

_ADD = f"""INSERT INTO trajectories (id, events, messages, size, frame) VALUES (
    ifnull((SELECT id + events FROM trajectories WHERE {SPAN} ORDER BY id DESC LIMIT 1), ?1 << 32),
    ?2, 0, ?3, ?4)"""
_ACCOUNT = """UPDATE transcripts SET trajectory_bytes = trajectory_bytes + ?,
    trajectory_size = trajectory_size + ? WHERE id = ? RETURNING trajectory_size"""


class SqliteTraces:
    def __init__(self, db: apsw.Connection, store: SqliteWriter) -> None:
        self._db, self._store = db, store

    def add(self, ref: int, chunk: Chunk) -> None:
        with self._store.whole():
            self._db.execute(_ADD, (ref, chunk.events, chunk.size, chunk.frame))
            size = self._db.execute(_ACCOUNT, (len(chunk.frame), chunk.size, ref)).get
            if (excess := size - limits.TRACE_SESSION_BYTES_MAX) > 0:
                oldest = self._db.execute(f"SELECT id, size FROM trajectories WHERE {SPAN}", (ref,))
                self._drop(_enough(oldest, excess))

    def expire(self, before: int) -> None:
        with self._store.snapshot():
            total, old = self._db.execute(
                "SELECT total(size), total(size) FILTER (WHERE at < ?) FROM trajectories", (before,)
            ).get
            oldest = self._db.execute("SELECT id, size FROM trajectories ORDER BY at")
            ids = _enough(oldest, max(old, total - limits.TRACE_STORE_BYTES_MAX))
        for batch in batched(ids, limits.SLICE_ROWS_MAX):
            with self._store.transaction():
                self._drop(batch)

    def _drop(self, ids: Sequence[int]) -> None:
        gone = self._db.execute(
            """DELETE FROM trajectories WHERE id IN carray(?)
            RETURNING -length(frame), -size, id >> 32""",
            (bound(ids),),
        ).fetchall()
        self._db.executemany(_ACCOUNT, gone).fetchall()


def _enough(rows: apsw.Cursor, excess: float) -> list[int]:
    ids = []
    for row_id, size in rows:
        if excess <= 0:
            break
        ids.append(row_id)
        excess -= size
    rows.close()
    return ids
