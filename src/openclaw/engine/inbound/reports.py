"""The answers to the commands that change nothing."""

from itertools import islice
from typing import Any

from openclaw import __version__, clock
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest
from openclaw.sessions.events import parse_event
from openclaw.sessions.models import estimate_tokens
from openclaw.sessions.token_usage import described, spending_of

_STARTED_AT = clock.now_ms()
_USAGE_EVENTS_MAX = 2000
HELP = """\
/new [model] [message] starts a new conversation, as /reset does
/stop stops the answer that is being written
/compact [wishes] summarises the conversation, to make room
/model [name] shows or changes the model
/think [level] shows or changes how hard it reasons
/usage shows tokens and cost
/status and /context show the session and its prompt
/whoami shows your id and this chat's"""


def _context_usage(rules: Rules, draft: SessionDraft, agent_id: str) -> str:
    window = rules.models.window(rules.models.selected(agent_id, draft.entry))
    used = int(draft.entry.total_tokens or 0)
    return f"Context: {used:,}/{window:,} ({round(100 * used / window)}%)"


def status(rules: Rules, draft: SessionDraft, agent_id: str, waiting: int) -> str:
    entry = draft.entry
    age = draft.now - int(entry.session_started_at or draft.updated_at)
    running = "a turn is running, " if entry.status == "running" else ""
    lines = (
        f"OpenClaw {__version__}, up {(draft.now - _STARTED_AT) // clock.MINUTE_MS} min",
        f"Time: {rules.local_time(draft.now)} ({clock.to_iso(draft.now)})",
        f"Model: {'/'.join(rules.models.selected(agent_id, entry))}",
        f"Tokens: {entry.input_tokens or 0:,} in, {entry.output_tokens or 0:,} out",
        _context_usage(rules, draft, agent_id),
        f"Compactions: {entry.compaction_count}",
        f"Session: {draft.key}, {age // clock.MINUTE_MS} min old",
        f"Queue: {rules.turns.messages.queue.mode} ({running}{waiting} waiting)",
    )
    return "\n".join(lines)


def context(rules: Rules, draft: SessionDraft, request: RunRequest) -> str:
    workspace, private = rules.workspace(request.agent_id), request.is_private
    texts = {"System prompt": workspace.system_prompt(is_private=private)}
    texts |= {f"- {name}": text for name, text in workspace.texts(is_private=private).items()}
    sizes = (
        f"{name}: {len(text):,} characters, about {estimate_tokens(text):,} tokens"
        for name, text in texts.items()
    )
    model = rules.models.selected(request.agent_id, draft.entry)
    tools = rules.permissions.offered(request.agent_id, draft.key, draft.flags, draft.entry, model)
    usage = _context_usage(rules, draft, request.agent_id)
    return "\n".join([*sizes, f"Tools: {', '.join(tools) or 'none'}", usage])


def usage(draft: SessionDraft) -> str:
    lines = list(islice(draft.events().lines_backwards(), _USAGE_EVENTS_MAX + 1))
    priced = (line for line in lines[:_USAGE_EVENTS_MAX] if b'"usage"' in line)
    calls = list(filter(None, (spending_of(line, parse_event(line), "", 0, "") for line in priced)))
    scope = "This session"
    if len(lines) > _USAGE_EVENTS_MAX:
        scope = f"The last {_USAGE_EVENTS_MAX:,} events of this session"
    tokens: Any = tuple(sum(call.tokens[kind] for call in calls) for kind in range(4))
    return f"{scope}: {described(tokens, sum(call.cost for call in calls))}"


def whoami(draft: SessionDraft, request: RunRequest) -> str:
    lines = [f"Sender: {request.sender or 'unknown'}"]
    if route := request.route:
        thread = f", thread {route.thread_id}" if route.thread_id else ""
        lines.append(f"Chat: {route.channel} {route.to}{thread}")
    return "\n".join([*lines, f"Agent: {request.agent_id}", f"Session: {draft.key}"])
