"""Copies the readable rows of a damaged database into a sound one, table by table."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import apsw

from openclaw.store.sqlite.pages import Pages

DAMAGE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, apsw.TooBigError, ValueError)
_MISFIT = (apsw.ConstraintError, apsw.MismatchError, OverflowError)
# Indexes that have what matters of a table's rows, as the columns to fill and the query.
_FROM_INDEXES = {
    "keys": ("id, key", "SELECT id, key FROM keys INDEXED BY sqlite_autoindex_keys_1 ORDER BY key"),
    "sessions": (
        "id, updated_at, flags, revision, transcript",
        """WITH timed AS MATERIALIZED (
            SELECT id, updated_at, flags FROM sessions INDEXED BY sessions_by_time
        ), linked AS MATERIALIZED (
            SELECT id, transcript FROM sessions INDEXED BY sessions_by_transcript
        ) SELECT id, updated_at, flags, 0, transcript FROM timed JOIN linked USING (id)""",
    ),
    "generations": (
        "session, position, transcript, ended_at, is_archive",
        """SELECT session, position, transcript, 0, 0 FROM generations
        INDEXED BY generations_by_transcript ORDER BY transcript""",
    ),
    "entry_bulky": (
        "session, position, bulky",
        """SELECT session, position, bulky FROM entry_bulky
        INDEXED BY entry_bulky_by_bulky ORDER BY bulky""",
    ),
}


class TableCopier:
    def __init__(self, source: apsw.Connection, pages: Pages, target: apsw.Connection) -> None:
        self._source, self._pages, self._target = source, pages, target

    def read(self, query: str, *arguments: Any) -> Iterator[Any]:
        """The rows of a query on the damaged database, up to the first bad page."""
        with suppress(*DAMAGE):
            yield from self._source.execute(query, arguments)

    def copy(self, table: str) -> int | None:
        """Return the number of rows that are lost, or None if nothing tells that."""
        described = list(self.read("SELECT name, type, pk FROM pragma_table_info(?)", table))
        if not described:
            return 0  # The database is of an older version, or has lost its schema.
        names = [name for name, _, _ in described]
        self._target.execute(f"DELETE FROM {table}")
        with suppress(*DAMAGE):
            # Without its own index named, a WITHOUT ROWID table may be read from another.
            order = ", ".join(self._stored_order(table)[:1]) or "rowid"
            query = f"SELECT {', '.join(names)} FROM {table} NOT INDEXED ORDER BY {order}"
            fits = self._insert(table, ", ".join(names), self._source.execute(query))
            if fits and self._count(table) >= (self._indexed_count(table) or 0):
                return 0
        self._copy_from_pages(table, described)
        if table in _FROM_INDEXES:
            columns, query = _FROM_INDEXES[table]
            self._insert(table, columns, self.read(query))
        expected = self._indexed_count(table)
        return None if expected is None else max(0, expected - self._count(table))

    def _stored_order(self, table: str) -> list[str]:
        """The columns of a WITHOUT ROWID table as they are stored; none for any other table."""
        return [name for (name,) in self.read("SELECT name FROM pragma_index_xinfo(?)", table)]

    def _copy_from_pages(self, table: str, described: Sequence[tuple[str, str, int]]) -> None:
        names = self._stored_order(table) or [name for name, _, _ in described]
        is_rowid_first = described[0][1:] == ("INTEGER", 1)
        for (root,) in self.read("SELECT rootpage FROM sqlite_schema WHERE name = ?", table):
            for rowid, values in self._pages.records(root):
                if values and len(values) <= len(names):
                    if rowid is not None and is_rowid_first:
                        values[0] = rowid
                    self._insert(table, ", ".join(names[: len(values)]), [values])

    def _insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> bool:
        """Return False if a row did not fit the table."""
        values = ", ".join("?" for _ in columns.split(","))
        query = f"INSERT INTO {table} ({columns}) VALUES ({values}) ON CONFLICT DO NOTHING"
        fits = True
        for row in rows:
            try:
                self._target.execute(query, row)
            except _MISFIT:
                fits = False
        return fits

    def _count(self, table: str) -> int:
        return int(self._target.execute(f"SELECT count(*) FROM {table}").get)

    def _indexed_count(self, table: str) -> int | None:
        """The number of rows, according to the first full index that can be read."""
        indexes = """SELECT l.name, c.name FROM pragma_index_list(?) l, pragma_index_info(l.name) c
            WHERE NOT partial AND seqno = 0"""
        for index, column in list(self.read(indexes, table)):
            for (count,) in self.read(f"SELECT count({column}) FROM {table} INDEXED BY {index}"):
                return int(count)
        return None
