"""Where a session's replies go, whether they may be sent, and who else can read them."""

from msgspec.structs import replace

from _fastcore import flags
from _fastcore.keys import fold, split
from openclaw.config import ids
from openclaw.config.channels import NOT_CHANNELS
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import CLIENT_CHANNEL
from openclaw.sessions.authorship import direct_chat
from openclaw.sessions.entry import Entry, Route
from openclaw.sessions.keys import is_main
from openclaw.sessions.send_policy import may_send
from openclaw.sessions.targets import channel_named_in, plain_route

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
    if not (draft and route and route.channel and route.to) or route.channel == CLIENT_CHANNEL:
        return None
    is_dm = bool(is_main(rules.settings, draft.key) or direct_chat(draft.key))
    route = plain_route(route, is_dm=is_dm)
    return None if is_dm and rules.admission.has_dropped(route) else route


def completed(rules: Rules, wanted: Route, draft: SessionDraft | None) -> Route | None:
    """Fill in what a target leaves out from the session's last chat, unless that contradicts it."""
    to, last = (wanted.to or "").strip(), last_route(rules, draft)
    channel = fold(wanted.channel or "last")
    channel = channel_named_in(to) if channel == "last" else channel
    if channel and to:
        return plain_route(replace(wanted, channel=channel, to=to))
    if last is None or channel not in ("", last.channel):
        configured = [name for name in rules.settings.channels if name not in NOT_CHANNELS]
        is_clear = to and not last and len(configured) == 1
        return plain_route(replace(wanted, channel=fold(configured[0]))) if is_clear else None
    account = wanted.account_id or last.account_id
    if to:
        return plain_route(Route(last.channel, to, account, wanted.thread_id))
    if ids.account_id(account) != ids.account_id(last.account_id):
        return None
    return replace(last, thread_id=wanted.thread_id or last.thread_id)


def own_routes(entry: Entry) -> list[Route]:
    routes = entry.docked_route, entry.last_chat
    return [route for route in routes if route]
