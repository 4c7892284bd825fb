"""What happens to a session when someone writes in it, from a chat network or a client."""

from _fastcore import flags
from openclaw import limits
from openclaw.agent.draft import Draft
from openclaw.agent.news import Changed
from openclaw.agent.rules import Rules
from openclaw.agent.work import Work
from openclaw.errors import InvalidInputError
from openclaw.sessions import freshness
from openclaw.sessions.commands import Reset, Send

_SEND_SETTINGS = {"on": "allow", "off": "deny", "inherit": None}


def refuse_if_archived(draft: Draft) -> None:
    if draft.is_archived:
        raise InvalidInputError(f"{draft.key} is archived: unarchive it first")


def open_fresh(work: Work, rules: Rules, key: str, kind: str, channel: str) -> tuple[Draft, bool]:
    """The session for a person's message, and whether that message starts it."""
    draft = work.find(key)
    if draft is None:
        draft = work.create(key)
        work.news.append(Changed(draft.row(), "create"))
        return draft, True
    refuse_if_archived(draft)
    if draft.flags & flags.LOCKED:
        return draft, False
    policy = rules.reset_policy(kind, channel)
    if freshness.judge(policy, draft.entry, draft.updated_at, work.now).fresh:
        return draft, False
    restart(work, draft, "reset")
    return draft, True


def restart(work: Work, draft: Draft, reason: str) -> None:
    draft.restart()
    work.news.append(Changed(draft.row(), reason))


def add_user_message(draft: Draft, text: str, **fields: object) -> None:
    draft.add_message({"role": "user", "content": text, "timestamp": draft.now, **fields})


def take(
    work: Work, draft: Draft, text: str, command: Reset | Send | None
) -> tuple[str | None, str]:
    """Obey a message's command. Gives the answer, and the words that are left for the model."""
    if command is None:
        return None, text
    if isinstance(command, Reset) and command.first_message:
        return _obey_reset(work, draft, command), command.first_message
    note_command(draft, text)
    if isinstance(command, Reset):
        return _obey_reset(work, draft, command), ""
    return _obey_send(draft, command), ""


def note_command(draft: Draft, text: str) -> None:
    """A command is kept like any message, but as an event that no model sees."""
    draft.add_event("custom", customType="command", data={"text": text})


def _obey_reset(work: Work, draft: Draft, command: Reset) -> str | None:
    if draft.flags & flags.LOCKED:
        return "This session's model is locked, so it cannot be reset."
    if draft.head or draft.messages:  # one that has only just begun needs no second start
        restart(work, draft, "reset" if command.trigger == "/reset" else "new")
    if command.model:
        draft.touch(providerOverride=command.model[0], modelOverride=command.model[1])
    if command.first_message:
        return None
    if command.trigger == "/reset":
        return "✅ Session reset."
    return "✅ New session started." + (
        f" Model: {'/'.join(command.model)}" if command.model else ""
    )


def _obey_send(draft: Draft, command: Send) -> str:
    if command.setting not in _SEND_SETTINGS:
        return "Write /send on, /send off or /send inherit."
    draft.touch(sendPolicy=_SEND_SETTINGS[command.setting])
    return f"Send policy set to {command.setting}."


def queue_notice(draft: Draft, text: str) -> None:
    """For the next turn. It is no interaction, so it keeps no session fresh."""
    refuse_if_archived(draft)
    notices = draft.entry.pending_notices
    if notices[-1:] != (text,):
        notices = (*notices, text)[-limits.NOTICES_MAX :]
    draft.touch(pendingNotices=notices)
