"""A heartbeat is an unprompted turn. It runs in its own session, beside the one it watches."""

from _fastcore.ids import new_id
from openclaw.agent.model.endpoint import problem_of
from openclaw.config.turns import Heartbeat
from openclaw.engine import commands, delivery, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest
from openclaw.sessions.entry import Route

_PROMPT = "This is a heartbeat. Write HEARTBEAT_OK if nothing here needs the person's attention."


def checklist(rules: Rules, agent_id: str) -> str:
    """The text of HEARTBEAT.md, or nothing if it has only headings, which need no model call."""
    text = rules.workspace(agent_id).read("HEARTBEAT.md")
    return text if any(line.strip(" -*[]") and line[0] != "#" for line in text.splitlines()) else ""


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
    if settings.to and settings.target != "last":
        return Route(settings.target, settings.to, settings.account_id or None)
    last = delivery.last_route(rules, watched)
    return last if last and settings.target in ("last", last.channel) else None
