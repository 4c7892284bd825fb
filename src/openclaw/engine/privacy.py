"""Where the owner's memory may be read and written."""

from _fastcore import flags
from _fastcore.keys import fold, split
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.sessions.entry import Route

_OF_OTHERS = flags.PEER_DM | flags.DURABLE | flags.GROUP_KIND | flags.GLOBAL | flags.UNKNOWN
_FOR_OTHERS = ("openai", "hook:")


def is_private(rules: Rules, draft: SessionDraft, route: Route | None) -> bool:
    """For a turn that the operator asks for: nobody else reads the session, or gets the reply."""
    if draft.flags & _OF_OTHERS or split(draft.key)[1].startswith(_FOR_OTHERS):
        return False
    return route is None or rules.router.people.is_owner(
        fold(route.channel or ""), fold(route.to or "")
    )
