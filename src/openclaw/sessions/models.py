"""Which model a session uses, which others it may use, and how much context they have."""

import re
from functools import cached_property

from _fastcore.keys import fold
from openclaw.config.settings import ModelChoice, ModelParams, Settings
from openclaw.errors import InvalidInputError
from openclaw.sessions.entry import Entry, Number

Model = tuple[str, str]  # the provider's name and the model's id

_DEFAULT_MODEL = ("openai", "gpt-5.6-sol")
_DEFAULT_CONTEXT_TOKENS = 200_000
_NO_PARAMS = ModelParams()

_GUESS_CHARS_MIN = 6
_WIDE = "[\u2e80-\ua4cf\uac00-\ud7af\uf900-\ufaff]+"
# A model that is named without its provider is taken to be its maker's.
_MAKERS = {"claude-": "anthropic", "gemini-": "google"}


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._defaults: dict[str, Model] = {}
        self._providers = {fold(name): name for name in settings.models.providers}
        self._windows = {
            (name, model.id): model.context_window
            for name, provider in settings.models.providers.items()
            for model in provider.models
        }
        self._declared = {fold("/".join(model)): model for model in self._windows}
        self.prices = {
            (name, model.id): model.cost
            for name, provider in settings.models.providers.items()
            for model in provider.models
            if model.cost
        }

    def named(self, name: str) -> Model:
        """The model that a name in the config stands for, be it an alias or lack its provider."""
        listed = self._settings.agents.defaults.models.items()
        aliased = (full for full, each in listed if each.alias and fold(each.alias) == fold(name))
        return self._split(next(aliased, name))

    def _split(self, name: str) -> Model:
        provider, slash, model = name.strip().partition("/")
        if slash:
            named = self._providers.get(fold(provider), fold(provider)), model.strip()
            is_declared = named in self._windows
            return named if is_declared else self._declared.get(fold("/".join(named)), named)
        makers = (maker for start, maker in _MAKERS.items() if provider.startswith(start))
        usual = next(makers, _DEFAULT_MODEL[0]), provider
        return next((each for each in self._windows if each[1] == provider), usual)

    def default(self, agent_id: str) -> Model:
        if agent_id not in self._defaults:
            own, shared = self._choices(agent_id)
            if name := own.primary.strip() or shared.primary.strip():
                self._defaults[agent_id] = self.named(name)
            elif _DEFAULT_MODEL[0] in self._providers:
                self._defaults[agent_id] = _DEFAULT_MODEL
            else:
                self._defaults[agent_id] = next(iter(self._windows), _DEFAULT_MODEL)
        return self._defaults[agent_id]

    def fallbacks(self, agent_id: str) -> list[Model]:
        """An agent with a model of its own takes none of the default's fallbacks."""
        own, shared = self._choices(agent_id)
        names = own.fallbacks if own.primary or own.fallbacks is not None else shared.fallbacks
        return list(map(self.named, names or ()))

    def _choices(self, agent_id: str) -> tuple[ModelChoice, ModelChoice]:
        agent, shared = self._settings.roster.get(agent_id), self._settings.agents.defaults.model
        return _as_choice(agent.model if agent else ""), _as_choice(shared)

    def resolve(self, agent_id: str, entry: Entry) -> Model:
        """The model that a list shows: the user's choice, or else that of the last turn."""
        if entry.model_override:
            provider, model = entry.provider_override, entry.model_override
        elif entry.model:
            provider, model = entry.model_provider, entry.model
        else:
            return self.default(agent_id)
        if provider:
            return provider, model
        provider, slash, rest = model.partition("/")
        return (provider, rest) if slash else (self.default(agent_id)[0], model)

    def selected(self, agent_id: str, entry: Entry) -> Model:
        """The model of the next turn: the user's choice, or else the agent's default."""
        return self.resolve(agent_id, entry) if entry.has_chosen_model else self.default(agent_id)

    @cached_property
    def _params(self) -> dict[Model, ModelParams]:
        listed = self._settings.agents.defaults.models.items()
        return {self._split(name): each.params for name, each in listed if "*" not in name}

    def params(self, model: Model) -> ModelParams:
        return self._params.get(model, _NO_PARAMS)

    @cached_property
    def configured(self) -> list[Model]:
        """The allowed models that the config names."""
        roster, patterns = self._settings.roster, self._patterns("")
        in_use = [
            each for agent in roster for each in (self.default(agent), *self.fallbacks(agent))
        ]
        named = [*self._params, *self._windows, *(self.named(p) for p in patterns if "*" not in p)]
        return list(dict.fromkeys([*filter(self.allows, named), *in_use]))

    @cached_property
    def _by_name(self) -> dict[str, Model]:
        listed, models = self._settings.agents.defaults.models, self.configured
        aliases = {fold(each.alias): self._split(name) for name, each in listed.items()}
        return (
            {fold(model[1]): model for model in reversed(models)}
            | {fold("/".join(model)): model for model in models}
            | {alias: model for alias, model in aliases.items() if alias and model in models}
        )

    def _patterns(self, agent_id: str) -> tuple[str, ...]:
        defaults, agent = self._settings.agents.defaults, self._settings.roster.get(agent_id)
        if policy := (agent and agent.model_policy) or defaults.model_policy:
            return policy.allow
        is_migrated = self._settings.meta.migrations.model_policy_allowlist
        return () if is_migrated else tuple(defaults.models)

    def allows(self, model: Model, agent_id: str = "") -> bool:
        name, patterns = fold("/".join(model)), self._patterns(agent_id)
        return not patterns or any(
            name.startswith(fold(each)[:-1]) if each.endswith("*") else self.named(each) == model
            for each in patterns
        )

    def find(self, name: str) -> Model | None:
        """A configured model by `provider/model`, its own name or its alias."""
        return self._by_name.get(fold(name))

    def guess(self, word: str, *, by_provider: bool = True) -> Model | None:
        """A configured model by its provider, or by a long enough part of its name."""
        word = fold(word)
        for provider, model in self.configured:
            if word == fold(provider):
                return (provider, model) if by_provider else None
            if len(word) >= _GUESS_CHARS_MIN and word in fold(model):
                return provider, model
        return None

    def choose(self, name: str, agent_id: str = "") -> Model:
        """Accept any `provider/model`, unless the config lists the allowed ones."""
        found, agent = self.find(name), self._settings.roster.get(agent_id)
        if found and not (agent and agent.model_policy and found != self.default(agent_id)):
            return found
        model = found or self._split(name)
        is_known = found or (all(name.strip().partition("/")) and self._has_provider(model[0]))
        if is_known and self.allows(model, agent_id):
            return model
        known = ", ".join(map("/".join, self.configured))
        raise InvalidInputError(
            f"the model {name[:100]!r} is unknown or not allowed: choose one of {known}"
        )

    def _has_provider(self, name: str) -> bool:
        from openclaw.config.providers import KNOWN_PROVIDERS  # A list of sessions needs none.

        return name in self._settings.models.providers or name in KNOWN_PROVIDERS

    def window(self, model: Model) -> int:
        configured = self._settings.agents.defaults.context_tokens or self._windows.get(model)
        return configured or _DEFAULT_CONTEXT_TOKENS

    def context_tokens(self, entry: Entry, model: Model) -> Number:
        return entry.context_tokens or self.window(model)


def _as_choice(choice: str | ModelChoice) -> ModelChoice:
    return ModelChoice(choice) if isinstance(choice, str) else choice


def estimate_tokens(text: str) -> int:
    """Four characters to a token, but one in Chinese, Japanese and Korean."""
    wide = 0 if text.isascii() else sum(map(len, re.findall(_WIDE, text)))
    return (len(text) + 3 * wide + 3) // 4
