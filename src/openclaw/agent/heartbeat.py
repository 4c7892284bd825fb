"""A heartbeat is an unprompted turn. It runs in its own session, beside the one it watches."""

import re
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from _fastcore.ids import new_id
from _fastcore.keys import fold
from openclaw import clock
from openclaw.agent.model.endpoint import problem_of
from openclaw.config.turns import Heartbeat, zone_named
from openclaw.engine import commands, delivery, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest
from openclaw.sessions.access.lists import is_qualified
from openclaw.sessions.entry import Route
from openclaw.store.contract import Store

_PROMPT = "This is a heartbeat. Write HEARTBEAT_OK if nothing here needs the person's attention."
# Front matter, comments, headings, fences, rules and list items without text.
_SCAFFOLDING = re.compile(
    r"\A---\n.*?\n---$|<!--.*?(?:-->|\Z)"
    r"|^[ \t]*(?:#[^\n]*|```[\w-]*|[-*+_ \t]*(?:\[[ xX]?\])?)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)


class HeartbeatRecord(Struct):
    """It is in the agent's store, so that it outlasts a restart."""

    beat_at: int = 0
    alert: str = ""  # a hash of the latest alert
    alert_at: int = 0


def read_record(store: Store, agent_id: str) -> HeartbeatRecord:
    return msgspec.json.decode(store.state(f"heartbeat {agent_id}") or b"{}", type=HeartbeatRecord)


def change_record(batch: WriteBatch, agent_id: str, **changes: Any) -> None:
    batch.claim(name := f"heartbeat {agent_id}")
    record = replace(read_record(batch.store, agent_id), **changes)
    batch.store.set_state(name, msgspec.json.encode(record))


def is_repeated_alert(batch: WriteBatch, agent_id: str, text: str) -> bool:
    """Whether the same text was sent within a day. If not, it is noted as sent now."""
    record, alert = read_record(batch.store, agent_id), sha256(text.encode()).hexdigest()
    if record.alert == alert and abs(batch.now - record.alert_at) < clock.DAY_MS:
        return True
    change_record(batch, agent_id, alert=alert, alert_at=batch.now)
    return False


def is_active(rules: Rules, agent_id: str, now: int) -> bool:
    if (hours := rules.heartbeat(agent_id).active_hours) is None:
        return True
    zones = {"user": rules.zone, "local": None}
    name = hours.timezone.lower()
    zone = zones[name] if name in zones else zone_named(hours.timezone, "")
    start, end = hours.start.zfill(5), hours.end.zfill(5)
    time = f"{datetime.fromtimestamp(now // 1000, zone):%H:%M}"
    return start <= time < end if start <= end else not end <= time < start


def checklist(rules: Rules, agent_id: str) -> str:
    """The text of HEARTBEAT.md, or nothing if it is only a template, which needs no model call."""
    text = rules.workspace(agent_id).read("HEARTBEAT.md")
    return text if _SCAFFOLDING.sub("", text).strip() else ""


def submit_heartbeat(batch: WriteBatch, key: str, agent_id: str) -> None:
    rules = batch.rules
    settings, watched = rules.heartbeat(agent_id), batch.peek(key)
    route, tasks = _route(batch.rules, settings, watched), checklist(rules, agent_id)
    # Without a route for the reply, notices wait for the watched session's next turn.
    has_notices = bool(route and watched and watched.entry.pending_notices)
    if not ((has_notices or tasks or settings.prompt) and _has_model(rules, agent_id)):
        return
    own, _ = commands.open_session(batch, f"{key}:heartbeat")
    if own.is_running and (batch.waiting(own) or not has_notices):
        return
    is_private = delivery.is_private(rules, watched or own, route)
    # The checklist is private to the owner, unless the config names a recipient.
    shown_tasks = tasks if is_private or settings.to else ""
    request = RunRequest(
        run_id=new_id(),
        agent_id=agent_id,
        text=f"{settings.prompt or _PROMPT}\n\n{shown_tasks}".strip(),
        is_private=is_private,
        is_isolated=True,
        is_background=True,
        model=settings.model,
        route=route,
        watched=key if route else "",
    )
    queue.submit(batch, own, request)


def _has_model(rules: Rules, agent_id: str) -> bool:
    """With no model, each beat would only add a failed turn."""
    named, models = rules.heartbeat(agent_id).model, rules.models
    first = models.named(named) if named else models.default(agent_id)
    return not all(
        problem_of(rules, agent_id, each) for each in (first, *models.fallbacks(agent_id))
    )


def _route(rules: Rules, settings: Heartbeat, watched: SessionDraft | None) -> Route | None:
    if settings.target == "none":
        return None
    if settings.target != "owner":
        wanted = Route(settings.target, settings.to, settings.account_id or None)
        return delivery.completed(rules, wanted, watched)
    people, last = rules.router.people, delivery.last_route(rules, watched)
    named = (each.partition(":") for each in sorted(people.owner_ids) if is_qualified(each))
    routes = [*filter(None, [last]), *(Route(channel, peer) for channel, _, peer in named)]
    for route in routes:
        is_owners = people.is_owner(fold(route.channel or ""), fold(route.to or ""))
        if is_owners and not rules.admission.has_dropped(route):
            return route
    return None
