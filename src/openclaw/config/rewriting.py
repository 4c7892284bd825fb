"""Rewrites config files. That loses their comments, so a copy of each original is kept."""

import json
import os
import shutil
from collections.abc import Callable
from itertools import count
from typing import Any

from openclaw import files
from openclaw.config.document import Document, read_file

Edit = Callable[[dict[str, Any]], dict[str, Any]]


def rewrite(document: Document, edit: Edit) -> list[str]:
    """Apply an edit to each file as if it were the whole config. Return the backups' paths."""
    copies = []
    for source in document.sources:
        before = read_file(source.path)
        for key in reversed(source.mount):
            before = {key: before}
        after: Any = edit(before) if isinstance(before, dict) else before
        if after == before:
            continue
        for key in source.mount:
            after = after.get(key, {})
        copies.append(_keep_copy(source.path))
        with files.publish(os.path.realpath(source.path)) as file:
            text = json.dumps(after, indent=2, ensure_ascii=False) + "\n"
            file.write(text.encode("utf-8", "backslashreplace"))
    return copies


def _keep_copy(path: str) -> str:
    names = (f"{path}.bak.{number}" if number else f"{path}.bak" for number in count())
    name = next(name for name in names if not os.path.lexists(name))
    with open(path, "rb") as original, files.publish(name) as copy:
        shutil.copyfileobj(original, copy)
    return name


def with_store(data: dict[str, Any], store: str) -> dict[str, Any]:
    """Point `session.store` elsewhere, in the file that sets it."""
    session = data.get("session")
    if not isinstance(session, dict) or "store" not in session:
        return data
    return data | {"session": session | {"store": store}}
