"""Which model a session uses, and how much context that has."""

import re
from functools import cached_property

from _fastcore.keys import fold
from openclaw.config.settings import ModelChoice, Settings
from openclaw.errors import InvalidInputError
from openclaw.sessions.entry import Entry, Number

_DEFAULT_PROVIDER = "openai"
_DEFAULT_MODEL = "gpt-5.6-sol"
_DEFAULT_CONTEXT_TOKENS = 200_000

_GUESS_CHARS_MIN = 6
_WIDE = "[\u2e80-\ua4cf\uac00-\ud7af\uf900-\ufaff]+"


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._defaults: dict[str, tuple[str, str]] = {}
        self._windows = {
            (name, model.id): model.context_window
            for name, provider in settings.models.providers.items()
            for model in provider.models
        }
        self.prices = {
            (name, model.id): model.cost
            for name, provider in settings.models.providers.items()
            for model in provider.models
            if model.cost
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

    def selected(self, agent_id: str, entry: Entry) -> tuple[str, str]:
        """The model of the next turn: the user's choice, or else the agent's default."""
        return self.resolve(agent_id, entry) if entry.model_override else self.default(agent_id)

    @cached_property
    def _allowed(self) -> dict[str, tuple[str, str]]:
        """The allowed models by folded name, `provider/model` and alias."""
        listed = self._settings.agents.defaults.models
        named = {name: _split_model(name, _DEFAULT_PROVIDER) for name in listed}
        models = [*(named.values() or self._windows), *map(self.default, self._settings.roster)]
        return (
            {fold(model[1]): model for model in reversed(models)}
            | {fold("/".join(model)): model for model in models}
            | {fold(each.alias): named[name] for name, each in listed.items() if each.alias}
        )

    def find(self, name: str) -> tuple[str, str] | None:
        """An allowed model by `provider/model`, its own name or its alias."""
        return self._allowed.get(fold(name))

    def guess(self, word: str) -> tuple[str, str] | None:
        """An allowed model by its provider, or by a long enough part of its name."""
        word = fold(word)
        for provider, model in self._allowed.values():
            if word == fold(provider) or (len(word) >= _GUESS_CHARS_MIN and word in fold(model)):
                return provider, model
        return None

    def choose(self, name: str) -> tuple[str, str]:
        """Accept any `provider/model`, unless the config lists the allowed ones."""
        if model := self.find(name):
            return model
        if self._settings.agents.defaults.models or not all(name.strip().partition("/")):
            known = ", ".join(dict.fromkeys(map("/".join, self._allowed.values())))
            raise InvalidInputError(f"the model {name!r} is not one of {known}")
        return _split_model(name.strip(), _DEFAULT_PROVIDER)

    def window(self, model: tuple[str, str]) -> int:
        configured = self._settings.agents.defaults.context_tokens or self._windows.get(model)
        return configured or _DEFAULT_CONTEXT_TOKENS

    def context_tokens(self, entry: Entry, model: tuple[str, str]) -> Number:
        return entry.context_tokens or self.window(model)


def _primary(choice: str | ModelChoice) -> str:
    return (choice if isinstance(choice, str) else choice.primary).strip()


def _split_model(name: str, default_provider: str) -> tuple[str, str]:
    provider, slash, model = name.partition("/")
    return (provider, model) if slash else (default_provider, name)


def estimate_tokens(text: str) -> int:
    """Four characters to a token, but one in Chinese, Japanese and Korean."""
    wide = 0 if text.isascii() else sum(map(len, re.findall(_WIDE, text)))
    return (len(text) + 3 * wide + 3) // 4
