"""Renames imported sessions whose key has `incognito-`, which here means "never stored"."""

import re
from collections.abc import Sequence
from itertools import count

from _fastcore.keys import normalize
from openclaw.migrate.findings import Findings
from openclaw.sessions import jsontext
from openclaw.sessions.entry import parse_entry
from openclaw.store.contract import Store
from openclaw.store.types import Session


def usual_name(key: str) -> str:
    """The name that a reserved key gets, unless another session has that name."""
    head, _, tail = key.rpartition(":")
    return f"{head}:legacy-{tail}"


def may_become(key: str, name: str) -> bool:
    return bool(re.fullmatch(re.escape(usual_name(key)) + r"(-\d+)?", name))


def rename(sessions: Sequence[Session], store: Store, findings: Findings) -> None:
    """Give each session a key that is unused, or that the store already has for that session."""
    names: dict[str, str] = {}
    for session in sessions:
        keys = (usual_name(session.key) + (f"-{n}" if n else "") for n in count())
        free = (key for key in keys if key not in names.values() and _is_free(store, key, session))
        names[session.key] = names.get(session.key) or next(free)
        findings.add("key_renamed", f"is reserved, and is now {names[session.key]}", session.key)
    for session in sessions:
        entry = parse_entry(session.entry.narrow)
        links = {"parentSessionKey": entry.parent_session_key, "spawnedBy": entry.spawned_by}
        moved = {
            field: names[normalize(key)]
            for field, key in links.items()
            if key and normalize(key) in names
        }
        session.entry.narrow = jsontext.patch(session.entry.narrow, moved)
        session.key = names[session.key]
        session.flags = session.entry.flags(session.key, entry)


def _is_free(store: Store, key: str, session: Session) -> bool:
    return not store.get(key) or key in store.keys_using(session.current.session_id)
