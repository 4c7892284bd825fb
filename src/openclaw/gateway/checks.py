"""What would keep a gateway from starting, or a turn from running. `doctor` asks the same."""

from collections.abc import Callable, Iterator

from openclaw.agent.model.endpoint import problem_of
from openclaw.client.credentials import Secret
from openclaw.config.gateway import gateway_settings, port_of, refuse_unsupported_access
from openclaw.config.loading import Config
from openclaw.engine.rules import Rules
from openclaw.errors import ConfigError, OpenClawError
from openclaw.gateway.auth.authenticator import Authenticator
from openclaw.gateway.auth.credentials import Credentials
from openclaw.gateway.auth.lockout import Lockout

_HOSTS = {"loopback": "127.0.0.1", "auto": "127.0.0.1", "lan": "0.0.0.0"}


def host_to_bind(config: Config, bind: str | None) -> str:
    settings = gateway_settings(config)
    if settings.mode == "remote":
        raise ConfigError("gateway.mode is remote, so this machine is a client: set it to local")
    if (host := _HOSTS.get(bind or settings.bind)) is None:
        raise ConfigError(f"gateway.bind {settings.bind!r} cannot be honoured: use loopback or lan")
    return host


def refuse_shared_hooks_token(rules: Rules, credentials: Credentials) -> None:
    token = rules.turns.hooks.token.strip()
    if rules.turns.hooks.enabled and credentials.scopes_of(Secret(token, token)):
        raise ConfigError("hooks.token must differ from the gateway's own credentials")


def blockers(config: Config) -> list[str]:
    """Every reason for which `openclaw gateway` would refuse this config. Nothing is written."""
    rules = Rules(config)

    def credentials() -> Credentials:
        return Credentials(config, gateway_settings(config), Secret(), "\0", is_trial=True)

    checks: list[Callable[[], object]] = [
        lambda: host_to_bind(config, None),
        lambda: port_of(config, gateway_settings(config)),
        lambda: refuse_unsupported_access(config, gateway_settings(config)),
        lambda: Authenticator(gateway_settings(config), credentials(), Lockout()),
        lambda: rules.tools,
        rules.checked,
        lambda: refuse_shared_hooks_token(rules, credentials()),
    ]
    found = []
    for check in checks:
        try:
            check()
        except OpenClawError as error:
            found.append(str(error).removeprefix(f"{config.paths.config}: "))
    return list(dict.fromkeys(found))


def model_warnings(rules: Rules) -> Iterator[str]:
    """A line for each model in use that cannot be asked."""
    models, compaction = rules.models, rules.turns.agents.defaults.compaction
    seen: set[str] = set()
    for agent in rules.settings.roster:
        others = compaction.model, compaction.memory_flush.model, rules.heartbeat(agent).model
        named = map(models.named, filter(None, others))
        for model in dict.fromkeys([models.default(agent), *models.fallbacks(agent), *named]):
            if (problem := problem_of(rules, agent, model)) and problem not in seen:
                seen.add(problem)
                yield f"agent {agent} cannot use {'/'.join(model)}: {problem}"
