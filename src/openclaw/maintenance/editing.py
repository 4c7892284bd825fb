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
from openclaw.store.packs.pack_store import Shelf

Operation = Literal["archive", "unarchive", "delete"]


class Outcome(Struct, omit_defaults=True):
    key: str
    ok: bool
    status: str
    error: str | None = None
    archived: list[str] | None = None  # where a deleted session is now


def not_found(key: str) -> Outcome:
    return Outcome(key, False, "not_found", "no session has this key")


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
    shelf: Shelf,
    settings: Settings,
    operation: Operation,
    keys: Sequence[str],
    now: int,
    *,
    dry_run: bool,
) -> list[Outcome]:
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
    shelf.tidy()
    if operation == "delete":
        _delete(shelf, todo, now)
    return outcomes


def _judge(shelf: Shelf, settings: Settings, operation: Operation, key: str) -> Outcome:
    row = shelf.store.get(key)
    if row is None and shelf.dormant(key) is None:
        return not_found(key)
    if shelf.store.mail.inbox(key):
        return Outcome(key, False, "failed", "messages wait in its inbox: start the gateway once")
    return foresee(settings, operation, key, is_archived=bool(row and row.flags & flags.ARCHIVED))


def foresee(settings: Settings, operation: Operation, key: str, *, is_archived: bool) -> Outcome:
    """What an operation would do to a session that exists."""
    if operation != "unarchive" and is_main(settings, key):
        return Outcome(key, False, "failed", f"a main session cannot be {operation}d")
    if operation == "archive" and is_archived:
        return Outcome(key, True, "already_archived")
    if operation == "unarchive" and not is_archived:
        return Outcome(key, True, "not_archived")
    return Outcome(key, True, f"would_{operation}")


def _delete(shelf: Shelf, outcomes: Sequence[Outcome], now: int) -> None:
    store = shelf.store
    revision = store.revision()
    ids = sorted({row.id for outcome in outcomes if (row := store.get(outcome.key))})
    shelf.put_away(ids, lambda _: reasons.DELETED, revision=revision, now=now)
    store.release_space()
    names = {pack.id: pack.name for pack in store.removed.packs()}
    for outcome in outcomes:
        if store.get(outcome.key):
            outcome.ok, outcome.status = False, "failed"
            outcome.error = "it was written to meanwhile; try again"
        else:
            outcome.archived = [shelf.rack.path(names[store.removed.of_key(outcome.key)[0].pack])]
