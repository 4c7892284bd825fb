"""The API's changes to a session, as jobs for a commit."""

from collections.abc import Sequence

from msgspec import Raw

from _fastcore import flags
from openclaw.engine import conversation, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.errors import BusyError, InvalidInputError
from openclaw.library.types import Address


def refuse_unless_free(draft: SessionDraft) -> None:
    """A turn's answer must follow its question, and only its gateway can stop it."""
    conversation.refuse_if_archived(draft)
    if queue.is_running(draft):
        raise busy(draft.key)


def busy(key: str) -> BusyError:
    return BusyError(
        f"a turn is running in {key}: try again when it has ended, or, if its gateway has "
        "crashed, when that has started again"
    )


def add(
    batch: WriteBatch,
    address: Address,
    messages: Sequence[Raw],
    *,
    is_interaction: bool,
    rules: Rules | None,
) -> str:
    """With `rules`, a session that is over starts anew. Gives the session's id."""
    if rules:
        draft, _ = conversation.open_fresh(batch, rules, address.key, address.kind, address.channel)
    else:
        draft, _ = conversation.open_as_is(batch, address.key)
    refuse_unless_free(draft)
    draft.add_messages(messages)
    draft.touch(**{"lastInteractionAt": batch.now} if is_interaction else {})
    return draft.entry.session_id


def restart(batch: WriteBatch, draft: SessionDraft) -> None:
    refuse_unless_free(draft)
    if draft.flags & flags.LOCKED:
        raise InvalidInputError(f"the model of {draft.key} is locked, so it cannot be reset")
    conversation.restart(batch, draft, "reset")
