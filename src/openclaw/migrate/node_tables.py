"""Reads small tables of Node's databases, which are never written."""

import os
from collections.abc import Collection
from contextlib import closing
from typing import Any

from openclaw.errors import StoreError
from openclaw.store.sqlite.connection import connect_untouched, explained

SHARED_DATABASE = "state/openclaw.sqlite"  # within the state directory


def table_rows(
    path: str, table: str, where: str = "1", needed: Collection[str] = ()
) -> list[dict[str, Any]]:
    """The rows by column name. There are none if the file or the table is missing."""
    if not os.path.isfile(path):
        return []
    with explained(path), closing(connect_untouched(path)) as db:
        query = "SELECT name FROM pragma_table_info(?)"
        if not (columns := [name for (name,) in db.execute(query, (table,))]):
            return []
        if missing := sorted(set(needed).difference(columns)):
            raise StoreError(f"{path} lacks the column {missing[0]}, which every known release has")
        rows = db.execute(f"SELECT * FROM {table} WHERE {where}")
        return [dict(zip(columns, row, strict=True)) for row in rows]
