"""Where a session's replies go, whether they may be sent, and who else can read them."""

from _fastcore import flags
from _fastcore.keys import fold, split
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.sessions.entry import Entry, Route
from openclaw.sessions.send_policy import may_send

_OF_OTHERS = flags.PEER_DM | flags.DURABLE | flags.GROUP_KIND | flags.GLOBAL | flags.UNKNOWN
_FOR_OTHERS = ("openai", "hook:")


def is_private(rules: Rules, draft: SessionDraft, route: Route | None) -> bool:
    """For a turn that the operator asks for: nobody else reads the session, or gets the reply."""
    if draft.flags & _OF_OTHERS or split(draft.key)[1].startswith(_FOR_OTHERS):
        return False
    return route is None or rules.router.people.is_owner(
        fold(route.channel or ""), fold(route.to or "")
    )


def may_reply(rules: Rules, draft: SessionDraft, channel: str | None) -> bool:
    policy, entry = rules.settings.session.send_policy, draft.entry
    return may_send(policy, draft.key, entry.send_policy, channel, entry.chat_type)


def last_route(draft: SessionDraft | None) -> Route | None:
    """Where a reply goes that answers no message."""
    route = next(iter(own_routes(draft.entry)), None) if draft else None
    return route if route and route.channel and route.to else None


def own_routes(entry: Entry) -> list[Route]:
    return [
        each for each in (entry.docked_route, entry.delivery and entry.delivery.context) if each
    ]
