"""What would keep a gateway from starting, or a turn from running. `doctor` asks the same."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

from openclaw.agent.model.endpoint import problem_of
from openclaw.client.bridging import missing_extra
from openclaw.client.credentials import Secret
from openclaw.config import ids
from openclaw.config.bridges import BridgeSpec, bridge_specs
from openclaw.config.gateway import (
    GatewaySettings,
    gateway_settings,
    port_of,
    unknown_auth_settings,
)
from openclaw.config.loading import Config
from openclaw.config.settings import Settings
from openclaw.engine.rules import Rules
from openclaw.errors import ConfigError, OpenClawError
from openclaw.gateway.auth.authenticator import Authenticator
from openclaw.gateway.auth.credentials import Credentials
from openclaw.gateway.auth.lockout import Lockout
from openclaw.sessions.access.admission import Admission
from openclaw.sessions.access.review import AccessReview

_HOSTS = {"loopback": "127.0.0.1", "auto": "127.0.0.1", "lan": "0.0.0.0"}
_RESTRICTIONS = (
    "allowFrom",
    "groupAllowFrom",
    "users",
    "roles",
    "groupPolicy",
    "dmPolicy",
    "groups",
    "guilds",
    "channels",
    "topics",
)


def host_to_bind(config: Config, bind: str | None) -> str:
    settings = gateway_settings(config)
    if settings.mode == "remote":
        raise ConfigError("gateway.mode is remote, so this machine is a client: set it to local")
    if (host := _HOSTS.get(bind or settings.bind)) is None:
        raise ConfigError(f"gateway.bind {settings.bind!r} cannot be honoured: use loopback or lan")
    return host


def refuse_unsupported_access(config: Config, settings: GatewaySettings) -> None:
    """Refuse unsupported access settings: ignoring one would admit someone meant to be kept out."""
    problems = unknown_auth_settings(config) + AccessReview(config.settings).blockers
    if settings.auth.mode not in ("", "token", "password"):
        problems.append(f"gateway.auth.mode {settings.auth.mode!r} (use token or password)")
    if settings.tls.enabled:
        problems.append("gateway.tls (put a proxy in front for TLS)")
    for key in config.ignored:
        if key.startswith("channels.") and key.rpartition(".")[2] in _RESTRICTIONS:
            problems.append(f"{key} (it has no meaning in that place)")
    if problems:
        raise ConfigError(
            f"{config.paths.config} has access settings that this gateway cannot honour: "
            + "; ".join(problems)
        )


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
        lambda: configured_bridges(config),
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


def configured_bridges(config: Config) -> list[BridgeSpec]:
    return list(bridge_specs(config, Admission(config.settings).default_account))


def wanted_bridges(config: Config) -> list[BridgeSpec]:
    is_skipped = config.variables.get("OPENCLAW_SKIP_CHANNELS") in ("1", "true", "yes", "on")
    return [] if is_skipped else configured_bridges(config)


def bridge_warnings(config: Config) -> Iterator[str]:
    """A running gateway logs these as its bridges meet them."""
    for spec in wanted_bridges(config):
        if problem := spec.problem or missing_extra(spec.channel):
            yield f"the {spec.channel} bridge of account {spec.account} cannot start: {problem}"


def warnings(rules: Rules) -> list[str]:
    """What the gateway starts with, but cannot do as the config says."""
    settings = rules.settings
    return [*AccessReview(settings).warnings, *_routing_warnings(settings), *_model_warnings(rules)]


def _routing_warnings(settings: Settings) -> Iterator[str]:
    for name in dict.fromkeys(each.agent_id for each in settings.bindings):
        if name and ids.agent_id(name) not in settings.roster:
            yield (
                f"a binding names the agent {name!r}, which is not in agents.entries, "
                f"so its messages go to {settings.default_agent}"
            )
    linked = settings.session.identity_links.values()
    for each in chain(settings.commands.owner_allow_from, *linked):
        if re.search(r"\s:|:\s", str(each)):
            yield f"the id {each!r} matches nobody: remove the space beside its colon"


def _model_warnings(rules: Rules) -> Iterator[str]:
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
