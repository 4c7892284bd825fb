"""Where a session's replies go, whether they may be sent, and who else can read them."""

from _fastcore import flags
from _fastcore.keys import fold, split
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.sessions.authorship import direct_chat
from openclaw.sessions.entry import Entry, Route
from openclaw.sessions.keys import is_main
from openclaw.sessions.send_policy import may_send

_SHARED_FLAGS = flags.PEER_DM | flags.DURABLE | flags.GROUP_KIND | flags.GLOBAL | flags.UNKNOWN
_SHARED_PREFIXES = ("openai", "hook:")


def is_private(rules: Rules, draft: SessionDraft, route: Route | None) -> bool:
    """Whether nobody but the owner reads the session or gets the reply to an operator's turn."""
    if draft.flags & _SHARED_FLAGS or split(draft.key)[1].startswith(_SHARED_PREFIXES):
        return False
    people = rules.router.people
    return route is None or people.is_owner(fold(route.channel or ""), fold(route.to or ""))


def may_reply(rules: Rules, draft: SessionDraft, channel: str | None) -> bool:
    policy, entry = rules.settings.session.send_policy, draft.entry
    return may_send(policy, draft.key, entry.send_policy, channel, entry.chat_type)


def last_route(rules: Rules, draft: SessionDraft | None) -> Route | None:
    """Where a reply goes that answers no message."""
    route = next(iter(own_routes(draft.entry)), None) if draft else None
    if not (draft and route and route.channel and route.to):
        return None
    is_dm = is_main(rules.settings, draft.key) or direct_chat(draft.key)
    return None if is_dm and rules.admission.has_dropped(route) else route


def own_routes(entry: Entry) -> list[Route]:
    routes = entry.docked_route, entry.delivery and entry.delivery.context
    return [route for route in routes if route]
