"""Reads small tables of Node's databases, which are never written."""

import os
from contextlib import closing
from typing import Any

from openclaw.store.sqlite.connection import connect_untouched, explained

SHARED_DATABASE = "state/openclaw.sqlite"  # within the state directory


def table_rows(path: str, table: str, where: str = "1") -> list[dict[str, Any]]:
    """The rows by column name. There are none if the file or the table is missing."""
    if not os.path.isfile(path):
        return []
    with explained(path), closing(connect_untouched(path)) as db:
        query = "SELECT name FROM pragma_table_info(?)"
        if not (columns := [name for (name,) in db.execute(query, (table,))]):
            return []
        rows = db.execute(f"SELECT * FROM {table} WHERE {where}")
        return [dict(zip(columns, row, strict=True)) for row in rows]
