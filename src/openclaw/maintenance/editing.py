"""`sessions archive`, `unarchive` and `delete`."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from _fastcore import flags
from openclaw.config.settings import Settings
from openclaw.errors import InvalidInputError
from openclaw.maintenance.restoring import revive
from openclaw.sessions.keys import is_main
from openclaw.store.packs import reasons
from openclaw.store.packs.pack_store import PackStore

Operation = Literal["archive", "unarchive", "delete"]


class EditResult(Struct, omit_defaults=True):
    key: str
    ok: bool
    status: str
    error: str | None = None
    archived: list[str] | None = None  # where a deleted session is now


def not_found(key: str) -> EditResult:
    return EditResult(key, False, "not_found", "no session has this key")


def check_expected(session_id: str | None, expected: str | None) -> None:
    if expected not in (None, session_id):
        raise InvalidInputError(
            "the session has changed: look it up again", reason="session-changed"
        )


def archiving(archived: bool, now: int) -> dict[str, int | None]:
    """The changes to an entry. Archiving unpins."""
    if archived:
        return {"archivedAt": now, "pinnedAt": None}
    return dict.fromkeys(("archivedAt", "archivedBy", "archiveReason"))


def edit(
    shelf: PackStore,
    settings: Settings,
    operation: Operation,
    keys: Sequence[str],
    now: int,
    *,
    dry_run: bool,
) -> list[EditResult]:
    """One outcome a key, in order. A key that fails does not stop the rest."""
    outcomes = [_judge(shelf, settings, operation, key) for key in keys]
    todo = [outcome for outcome in outcomes if outcome.status == f"would_{operation}"]
    if dry_run:
        return outcomes
    store = shelf.store
    with store.transaction():
        for outcome in todo:
            revive(shelf, outcome.key)
            shelf.close_packs()
            if operation != "delete":
                store.patch(
                    outcome.key, {**archiving(operation == "archive", now), "updatedAt": now}
                )
            outcome.status = f"{operation}d"
    shelf.compact()
    if operation == "delete":
        _delete(shelf, todo, now)
    return outcomes


def _judge(shelf: PackStore, settings: Settings, operation: Operation, key: str) -> EditResult:
    row = shelf.store.get(key)
    if row is None and shelf.evicted(key) is None:
        return not_found(key)
    if shelf.store.queues.inbox(key):
        return EditResult(
            key, False, "failed", "messages wait in its inbox: start the gateway once"
        )
    return predict(settings, operation, key, is_archived=bool(row and row.flags & flags.ARCHIVED))


def predict(settings: Settings, operation: Operation, key: str, *, is_archived: bool) -> EditResult:
    """What an operation would do to a session that exists."""
    if operation != "unarchive" and is_main(settings, key):
        return EditResult(key, False, "failed", f"a main session cannot be {operation}d")
    if operation == "archive" and is_archived:
        return EditResult(key, True, "already_archived")
    if operation == "unarchive" and not is_archived:
        return EditResult(key, True, "not_archived")
    return EditResult(key, True, f"would_{operation}")


def _delete(shelf: PackStore, outcomes: Sequence[EditResult], now: int) -> None:
    store = shelf.store
    revision = store.revision()
    ids = sorted({row.id for outcome in outcomes if (row := store.get(outcome.key))})
    shelf.move_to_pack(ids, lambda _: reasons.DELETED, revision=revision, now=now)
    store.release_space()
    names = {pack.id: pack.name for pack in store.pack_index.packs()}
    for outcome in outcomes:
        if store.get(outcome.key):
            outcome.ok, outcome.status = False, "failed"
            outcome.error = "it was written to meanwhile; try again"
        else:
            outcome.archived = [
                shelf.storage.path(names[store.pack_index.of_key(outcome.key)[0].pack])
            ]
