"""The commands that show a setting of the session, or change it."""

from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch
from openclaw.engine.draft import SessionDraft
from openclaw.engine.inbound import reports
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest
from openclaw.errors import InvalidInputError
from openclaw.sessions.events import LOCAL_SENDER
from openclaw.sessions.thinking import LEVELS, thinking_level

_DEFAULT = ("default", "reset", "inherit", "clear")
_SHOWING = ("", "list", "status")
_MODELS_LISTED_MAX = 40


def changes_model(argument: str) -> bool:
    return argument.lower() not in _SHOWING


def model(batch: WriteBatch, draft: SessionDraft, request: RunRequest, argument: str) -> str:
    models, agent = batch.rules.models, request.agent_id
    if not changes_model(argument):
        names = ["/".join(each) for each in models.configured if models.allows(each, agent)]
        current = f"Model: {'/'.join(models.selected(agent, draft.entry))}"
        others = (f"- {name}" for name in names[:_MODELS_LISTED_MAX])
        return "\n".join([current, "Change it with /model NAME, or /model default.", *others])
    name, *rest = argument.split()
    if set(rest) - {"-s", "--session"}:
        return "Write /model NAME and nothing else. It changes only this session."
    # Anyone but the owner and the operator may choose only among the models that the config names.
    is_trusted = request.is_private or request.sender == LOCAL_SENDER
    found = models.find(name) or (None if "/" in name else models.guess(name))
    try:
        if name.lower() in _DEFAULT:
            chosen = None
        elif found or is_trusted:
            chosen = models.choose("/".join(found) if found else name, agent)
        else:
            return "No such model is set up here. /model lists those that are."
        commands.set_model(batch, draft.key, None if chosen == models.default(agent) else chosen)
    except InvalidInputError as error:
        return f"⚠️ {error}"
    return f"Model set to {'/'.join(models.selected(agent, draft.entry))}."


def think(batch: WriteBatch, draft: SessionDraft, request: RunRequest, argument: str) -> str:
    level, rules = thinking_level(argument), batch.rules
    if level or argument.lower() in _DEFAULT:
        draft.touch(thinkingLevel=level or None)
    selected = rules.models.selected(request.agent_id, draft.entry)
    current = rules.thinking(request.agent_id, draft.entry, selected) or "the model's own default"
    if level or argument.lower() in _DEFAULT:
        return f"Thinking level set to {current}."
    return f"Thinking level: {current}. Write /think with one of {', '.join(LEVELS)} or default."


def usage(batch: WriteBatch, draft: SessionDraft, _request: RunRequest, argument: str) -> str:
    mode = {"on": "tokens"}.get(argument.lower(), argument.lower())
    if mode in ("off", "tokens", "full", *_DEFAULT):
        draft.touch(responseUsage=None if mode in _DEFAULT else mode)
        return f"Usage footer: {usage_mode(batch.rules, draft)}."
    hint = "Write /usage tokens, full or off for a line under each reply."
    return f"{reports.usage(draft)}\n{hint}"


def activation(_batch: WriteBatch, draft: SessionDraft, _request: RunRequest, argument: str) -> str:
    if draft.entry.chat_type not in ("group", "channel"):
        return "/activation is for groups."
    if (mode := argument.lower()) in ("mention", "always", *_DEFAULT):
        draft.touch(groupActivation=None if mode in _DEFAULT else mode)
    current = draft.entry.group_activation or "as in the config"
    return f"Group activation: {current}. Write /activation mention, always or default."


def usage_mode(rules: Rules, draft: SessionDraft) -> str:
    setting = rules.turns.messages.response_usage
    if isinstance(setting, dict):
        setting = setting.get(draft.entry.channel or "") or setting.get("default", "off")
    return draft.entry.response_usage or setting
