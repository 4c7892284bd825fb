"""The models that may answer a turn, and the step to the next one when one fails."""

import logging
from collections.abc import Callable

from openclaw.agent.model.completion import Completion, TextSink
from openclaw.agent.model.endpoint import Endpoint, UnknownProviderError
from openclaw.agent.model.errors import ContextOverflowError, ModelError
from openclaw.agent.model.prompt import Prompt
from openclaw.agent.model.provider import Provider
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import RunRequest
from openclaw.errors import ConfigError
from openclaw.sessions.entry import Entry
from openclaw.sessions.models import Model

_log = logging.getLogger("openclaw.agent")
_ABOUT_THE_KEY = (401, 402, 403, 429)


class Failover:
    """Once a fallback has answered, it is asked for the rest of the turn."""

    def __init__(
        self, provider: Provider, rules: Rules, agent_id: str, models: list[Model]
    ) -> None:
        self._provider = provider
        self._endpoints: list[Endpoint] = []
        problems = []
        for model in dict.fromkeys(models):
            try:
                self._endpoints += provider.endpoints(rules, agent_id, model)
            except ConfigError as error:
                problems.append(error)
        if not self._endpoints:
            raise problems[0]

    @classmethod
    def for_turn(
        cls, provider: Provider, rules: Rules, request: RunRequest, entry: Entry
    ) -> "Failover":
        """As in Node, nothing stands in for a model that a person has chosen."""
        models, agent = rules.models, request.agent_id
        fallbacks = models.fallbacks(agent)
        if request.model:
            chosen = models.choose(request.model, agent)
            return cls(
                provider, rules, agent, [chosen, *(fallbacks if request.is_background else ())]
            )
        if entry.has_chosen_model:
            try:
                return cls(provider, rules, agent, [models.selected(agent, entry)])
            except UnknownProviderError:  # An imported session may name a runtime of Node's.
                _log.warning("a session of agent %s names a provider that is not set up", agent)
            except ConfigError as error:
                raise ConfigError(f"{error}; or send /model default") from None
        return cls(provider, rules, agent, [models.default(agent), *fallbacks])

    @property
    def endpoint(self) -> Endpoint:
        return self._endpoints[0]

    async def complete(
        self, prompt_for: Callable[[Endpoint], Prompt], sink: TextSink | None = None
    ) -> Completion:
        failures: list[str] = []
        while True:
            endpoint, *rest = self._endpoints
            try:
                completion = await self._provider.complete(
                    endpoint, prompt_for(endpoint), sink, has_fallback=bool(rest)
                )
                rest = [each for each in rest if each.model != endpoint.model]
                if completion.text or completion.calls or completion.finish == "filter" or not rest:
                    return completion
                failures.append(f"{endpoint.name} gave an empty answer")
            except ContextOverflowError:
                raise
            except ModelError as error:
                if error.status not in _ABOUT_THE_KEY:
                    rest = [each for each in rest if each.model != endpoint.model]
                failures.append(str(error))
                if not rest or (sink and not sink.retract_text()):
                    failure = ModelError("; then ".join(failures))
                    failure.status, failure.model = error.status, endpoint.name
                    raise failure from None
            _log.warning("%s has failed, so %s is asked", endpoint.name, rest[0].name)
            self._endpoints = rest
