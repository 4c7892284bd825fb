"""The answers to `/status` and `/context`."""

from openclaw import __version__, clock
from openclaw.engine.draft import SessionDraft
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest
from openclaw.sessions.models import estimate_tokens

_STARTED_AT = clock.now_ms()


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
        f"Time: {clock.to_iso(draft.now)}",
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
