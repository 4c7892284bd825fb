"""A session as lists show it."""

from operator import attrgetter
from typing import Any

from _fastcore import flags
from _fastcore.keys import split
from openclaw.config import ids
from openclaw.config.settings import ModelChoice, Settings
from openclaw.sessions.entry import Entry, Number, Row, kind_of, parse_entry

_DEFAULT_PROVIDER = "openai"
_DEFAULT_MODEL = "gpt-5.6-sol"
_DEFAULT_CONTEXT_TOKENS = 200_000

_COPIED = (
    "label",
    "status",
    "sessionStartedAt",
    "lastInteractionAt",
    "inputTokens",
    "outputTokens",
    "providerOverride",
    "modelOverride",
    "systemSent",
    "abortedLastRun",
    "thinkingLevel",
    "verboseLevel",
    "traceLevel",
    "reasoningLevel",
    "elevatedLevel",
    "responseUsage",
    "groupActivation",
    "spawnedBy",
    "spawnedWorkspaceDir",
    "spawnedCwd",
    "parentSessionKey",
    "forkedFromParent",
    "spawnDepth",
    "subagentRole",
    "subagentControlScope",
)
_ATTRIBUTES = dict(zip(Entry.__struct_encode_fields__, Entry.__struct_fields__, strict=True))
_copied_values = attrgetter(*(_ATTRIBUTES[name] for name in _COPIED))


class Models:
    """Which model a session uses, and how much context that has."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._defaults: dict[str, tuple[str, str]] = {}
        self._windows = {
            (name, model.id): model.context_window
            for name, provider in settings.models.providers.items()
            for model in provider.models
        }

    def default(self, agent_id: str) -> tuple[str, str]:
        if agent_id not in self._defaults:
            agent = self._settings.roster.get(agent_id)
            name = _primary(agent.model if agent else "")
            name = name or _primary(self._settings.agents.defaults.model) or _DEFAULT_MODEL
            self._defaults[agent_id] = _split_model(name, _DEFAULT_PROVIDER)
        return self._defaults[agent_id]

    def resolve(self, agent_id: str, entry: Entry) -> tuple[str, str]:
        """The provider and the model."""
        if entry.model_override:
            provider, model = entry.provider_override, entry.model_override
        elif entry.model:
            provider, model = entry.model_provider, entry.model
        else:
            return self.default(agent_id)
        return (provider, model) if provider else _split_model(model, self.default(agent_id)[0])

    def context_tokens(self, entry: Entry, model: tuple[str, str]) -> Number:
        return (
            entry.context_tokens
            or self._settings.agents.defaults.context_tokens
            or self._windows.get(model)
            or _DEFAULT_CONTEXT_TOKENS
        )


def _primary(choice: str | ModelChoice) -> str:
    return (choice if isinstance(choice, str) else choice.primary).strip()


def _split_model(name: str, default_provider: str) -> tuple[str, str]:
    provider, slash, model = name.partition("/")
    return (provider, model) if slash else (default_provider, name)


def agent_of(key: str, store_agent: str) -> str:
    named = split(key)[0]
    return store_agent if named in (None, store_agent) else ids.agent_id(named)


def summarize(stored: Row, agent_id: str, models: Models, now: int) -> dict[str, Any]:
    """A row of `sessions --json`."""
    entry, bits = parse_entry(stored.entry), stored.flags
    model = models.resolve(agent_id, entry)
    row = {
        "key": stored.key,
        "agentId": agent_id,
        "sessionId": entry.session_id,
        "updatedAt": stored.updated_at,
        "ageMs": now - stored.updated_at,
        "kind": kind_of(bits),
        "totalTokens": entry.total_tokens,
        "totalTokensFresh": entry.total_tokens is not None
        and entry.total_tokens_fresh is not False,
        "modelProvider": model[0],
        "model": model[1],
        "contextTokens": models.context_tokens(entry, model),
        "acpRuntime": bool(bits & flags.ACP),
        "agentRuntime": {"id": "acp" if bits & flags.ACP else "auto", "source": "implicit"},
    }
    copied = zip(_COPIED, _copied_values(entry), strict=True)
    return row | {name: value for name, value in copied if value is not None}
