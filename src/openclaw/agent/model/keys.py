"""Finds a provider's API keys: in the config, in Node's auth profiles, or in a variable."""

import re

from _fastcore.keys import fold
from openclaw.config.providers import KNOWN_PROVIDERS
from openclaw.config.secrets import reveal_setting
from openclaw.engine.rules import Rules
from openclaw.errors import ConfigError
from openclaw.migrate.auth_profiles import AuthProfile, read_profiles

_SUBSCRIPTION_TOKEN = "sk-ant-oat"  # Anthropic takes such a token only from its own programs.
_VARIABLE_NAME = re.compile(r"\$?([A-Z][A-Z0-9_]*_(?:KEY|TOKEN))")


def find_keys(
    rules: Rules, agent_id: str, provider: str, setting: object, *, is_required: bool
) -> list[str]:
    """The keys in the order in which to try them. `setting` is the config's `apiKey`."""
    where, variables = f"models.providers.{provider}.apiKey", rules.config.variables
    written = reveal_setting(setting, rules.config, where)
    if found := _VARIABLE_NAME.fullmatch(written):
        written = variables.substitute(f"${{{found[1]}}}", where).strip()
    keys, logins = [written], []
    if not written or ":" in written:
        profiles = read_profiles(rules.config.paths.state, rules.agent_directories(agent_id))
        if not written or written in profiles or fold(written).startswith(f"{fold(provider)}:"):
            names = [written] if written else _ordered(rules, fold(provider), profiles)
            if written and written not in profiles:
                raise ConfigError(f"{where} names an auth profile that is not stored: give the key")
            logins = [name for name in names if profiles[name].type == "oauth"]
            keys = [
                reveal_setting(profiles[name].secret, rules.config, f"the auth profile {name}")
                for name in names
                if name not in logins
            ]
    known = KNOWN_PROVIDERS.get(fold(provider))
    usual = known.variables if known else ()
    if not written:
        keys += ((variables.get(name) or "").strip() for name in usual)
    usable = [key for key in dict.fromkeys(keys) if key and not key.startswith(_SUBSCRIPTION_TOKEN)]
    if any(not (key.isascii() and key.isprintable()) for key in usable):
        raise ConfigError(f"an API key of {provider} has a line break or a stray character")
    has_login = logins or any(keys) or variables.get(f"{provider.upper()}_OAUTH_TOKEN")
    if usable or not (is_required or has_login):
        return usable or [""]
    cure = f"set {' or '.join([*usual[:1], where])}"
    if has_login:
        raise ConfigError(
            f"{provider} has only a subscription login, which this gateway cannot use: "
            f"get an API key, and {cure}"
        )
    raise ConfigError(f"there is no API key for {provider}: {cure}")


def _ordered(rules: Rules, provider: str, profiles: dict[str, AuthProfile]) -> list[str]:
    """A profile that `auth.order` leaves out is not used."""
    # Node once kept OpenAI's subscription logins under a provider of their own.
    names = (provider, f"{provider}-codex")
    own = [name for name, profile in profiles.items() if profile.provider in names]
    order = rules.turns.auth.order.get(provider)
    return own if order is None else [name for name in order if name in own]
