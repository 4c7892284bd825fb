"""Carries out the slash command in a message, or queues the message for a turn."""

from msgspec.structs import replace

from _fastcore import flags
from openclaw.engine import commands, queue
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.inbound import preferences, reports
from openclaw.engine.notifications import StopChildren
from openclaw.engine.run_requests import RunRequest
from openclaw.sessions import lifecycle
from openclaw.sessions.slash_commands import Command, NamedCommand, ResetCommand, SendCommand
from openclaw.sessions.thinking import thinking_level
from openclaw.store.types import Query

_SEND_SETTINGS = {"on": "allow", "off": "deny", "inherit": None}
_PREFERENCES = {
    "model": preferences.model,
    "think": preferences.think,
    "usage": preferences.usage,
    "activation": preferences.activation,
}


def changes_model(command: Command | None) -> bool:
    if not (isinstance(command, NamedCommand) and command.name == "model"):
        return False
    return preferences.changes_model(command.argument)


def leaves_message(command: Command) -> bool:
    """Whether there is a message behind the command, which attachments can belong to."""
    if isinstance(command, NamedCommand):
        return command.is_bare or bool(_thinking_and_text(command))
    return isinstance(command, ResetCommand) and bool(command.first_message)


def _thinking_and_text(command: NamedCommand) -> tuple[str, str] | None:
    word, *rest = command.argument.split(None, 1) or [""]
    is_inline = command.name == "think" and rest and not thinking_level(command.argument)
    return (level, rest[0]) if is_inline and (level := thinking_level(word)) else None


def is_export(command: Command | None) -> bool:
    return isinstance(command, NamedCommand) and command.name == "export-trajectory"


def is_for_the_owner(command: Command) -> bool:
    is_activation = isinstance(command, NamedCommand) and command.name == "activation"
    return is_activation or isinstance(command, SendCommand) or is_export(command)


def execute_or_queue(
    batch: WriteBatch,
    draft: SessionDraft,
    request: RunRequest,
    command: ResetCommand | SendCommand | NamedCommand | None,
) -> str | None:
    """Execute the command, or queue the message. Return the reply, unless a run is to give it."""
    if isinstance(command, NamedCommand) and command.is_bare and not draft.is_running:
        command = None
    if isinstance(command, ResetCommand) and command.first_message and not draft.is_locked:
        _reset(batch, draft, command, request.sender)
        request, command = replace(request, text=command.first_message, is_new=True), None
    if isinstance(command, NamedCommand) and (inline := _thinking_and_text(command)):
        request, command = replace(request, thinking=inline[0], text=inline[1]), None
    if command is None:
        queue.submit(batch, draft, request)
        return None
    note_command(draft, request)
    if isinstance(command, ResetCommand):
        return _reset(batch, draft, command, request.sender)
    if isinstance(command, SendCommand):
        return _set_send_policy(draft, command)
    return _execute_named(batch, draft, request, command)


def note_command(draft: SessionDraft, request: RunRequest) -> None:
    """A command is kept like any message, but as an event that no model sees."""
    draft.add_event(
        "custom", customType="command", data={"text": request.text}, sender=request.sender
    )


def _reset(batch: WriteBatch, draft: SessionDraft, command: ResetCommand, sender: str) -> str:
    if draft.is_locked:
        return "This session's model is locked, so it cannot be reset."
    if draft.head or draft.messages:  # A session that this message created needs no reset.
        reason = "reset" if command.trigger == "/reset" else "new"
        commands.reset(batch, draft.key, reason, stop_turn=True, by=sender)
    if command.model:
        draft.touch(**lifecycle.with_model(command.model))
    if command.trigger == "/reset":
        return "✅ Session reset."
    model = f" Model: {'/'.join(command.model)}" if command.model else ""
    return f"✅ New session started.{model}"


def _set_send_policy(draft: SessionDraft, command: SendCommand) -> str:
    if command.setting not in _SEND_SETTINGS:
        return "Write /send on, /send off or /send inherit."
    draft.touch(sendPolicy=_SEND_SETTINGS[command.setting])
    return f"Send policy set to {command.setting}."


def _execute_named(
    batch: WriteBatch, draft: SessionDraft, request: RunRequest, command: NamedCommand
) -> str | None:
    if preference := _PREFERENCES.get(command.name):
        return preference(batch, draft, request, command.argument)
    if command.name == "help":
        return reports.HELP
    if command.name == "whoami":
        return reports.whoami(draft, request)
    if command.name == "status":
        return reports.status(batch.rules, draft, request.agent_id, len(batch.waiting(draft)))
    if command.name == "context":
        return reports.context(batch.rules, draft, request)
    if is_export(command):
        if draft.flags & (flags.INCOGNITO | flags.GROUP_KIND):
            return "A trajectory is not exported from a group or an incognito session."
        queue.submit(batch, draft, replace(request, kind="export", text=command.argument))
        return None
    queue.stop(batch, draft)
    if command.name == "stop":
        batch.notifications.append(StopChildren(draft.key))
        children = Query(parent=draft.key, with_flags=flags.RUNNING | flags.SPAWNED)
        has_stopped = draft.is_running or batch.store.count(children)
        return "Stopped." if has_stopped else "Nothing is running."
    queue.submit(batch, draft, replace(request, kind="compact", text=command.argument))
    return None
