"""Lets a chat's own session know what a cron job, a heartbeat or a client has sent to that chat."""

from collections.abc import Iterator
from functools import partial

from openclaw import limits
from openclaw.agent.host import Host
from openclaw.agent.run import Run
from openclaw.engine import commands
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunResult
from openclaw.engine.writer import reading_from, result_of
from openclaw.sessions.entry import Route
from openclaw.sessions.people import recipient_id
from openclaw.sessions.routing import Chat, MessageSource
from openclaw.sessions.silence import to_deliver

_GROUP_MARKS = ("-", "#", "group:", "channel:")


async def tell_recipient(host: Host, run: Run, result: RunResult) -> None:
    """Without this, the model would not know what the person's next message answers."""
    route, rules = run.request.route, host.rules
    assert route
    if run.writer.is_incognito or not (text := to_deliver(result.text)):
        return
    when = rules.local_time(result.ended_at)
    note = f"On {when}, you sent this to the chat unasked:\n{text[: limits.NOTICE_CHARS_MAX]}"
    sessions = reading_from([run.writer], lambda: list(_sessions_of(rules, route)))
    for agent_id, key, may_create in await result_of(sessions):
        if key == run.key:
            return
        job = partial(commands.note_sent, key=key, text=note, may_create=may_create)
        if await host.writer(agent_id).write(job, key):
            return


def _sessions_of(rules: Rules, route: Route) -> Iterator[tuple[str, str, bool]]:
    """A route does not say what kind of chat it leads to, so each kind is tried."""
    channel = (route.channel or "").lower()
    is_group = (route.to or "").removeprefix(f"{channel}:").startswith(_GROUP_MARKS)
    peer = recipient_id(channel, route.to or "").removeprefix("group:").removeprefix("channel:")
    for kind in ("group", "channel") if is_group else ("group", "channel", "direct"):
        source = MessageSource(
            channel=channel,
            account_id=route.account_id,
            peer=Chat(kind, peer),
            thread_id=route.thread_id or "",
        )
        routed = rules.router.route(source)
        may_create = kind == "direct" and not rules.admission.has_dropped(route)
        yield routed.agent_id, routed.stored_key, may_create
