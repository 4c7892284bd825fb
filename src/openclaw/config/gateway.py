"""The `gateway` section. It is read on use, so that other commands need none of its secrets."""

from typing import Annotated, Literal

from msgspec import Meta, field

from openclaw.config.loading import Config
from openclaw.config.secrets import Secret
from openclaw.config.section import Section, StrictSection, Word
from openclaw.errors import ConfigError

_DEFAULT_PORT = 18789
_DEV_PORT = 19001
Scope = Literal["operator.read", "operator.write", "operator.admin"]
Positive = Annotated[int, Meta(ge=1)]


class ScopedToken(StrictSection, frozen=True):
    name: str
    token: Secret
    scopes: tuple[Scope, ...]


class RateLimit(Section, frozen=True):
    max_attempts: Positive = 10
    window_ms: Positive = 60_000
    lockout_ms: Positive = 300_000
    exempt_loopback: bool = True


class AuthSettings(Section, frozen=True):
    mode: Word = ""
    token: Secret = ""
    password: Secret = ""
    tokens: tuple[ScopedToken, ...] = ()
    rate_limit: RateLimit = field(default_factory=RateLimit)


class RemoteSettings(Section, frozen=True):
    url: str = ""
    token: Secret = ""
    password: Secret = ""


class ControlUiSettings(Section, frozen=True):
    enabled: bool = True
    allowed_origins: tuple[str, ...] = ()


class Switch(Section, frozen=True):
    enabled: bool = False


class Endpoints(Section, frozen=True):
    chat_completions: Switch = field(default_factory=Switch)


class HttpSettings(Section, frozen=True):
    endpoints: Endpoints = field(default_factory=Endpoints)


class GatewaySettings(Section, frozen=True):
    mode: Literal["local", "remote"] = "local"
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    bind: Word = "loopback"
    trusted_proxies: tuple[str, ...] = ()
    auth: AuthSettings = field(default_factory=AuthSettings)
    remote: RemoteSettings = field(default_factory=RemoteSettings)
    control_ui: ControlUiSettings = field(default_factory=ControlUiSettings)
    tls: Switch = field(default_factory=Switch)
    http: HttpSettings = field(default_factory=HttpSettings)


class GatewayRoot(Section, frozen=True):
    gateway: GatewaySettings = field(default_factory=GatewaySettings)


def gateway_settings(config: Config) -> GatewaySettings:
    return config.read(GatewayRoot)[0].gateway


def port_of(config: Config, settings: GatewaySettings) -> int:
    named = config.variables.get("OPENCLAW_GATEWAY_PORT")
    if named is None:
        usual = _DEV_PORT if config.paths.profile == "dev" else _DEFAULT_PORT
        return usual if settings.port is None else settings.port
    if not (named.isascii() and named.isdigit() and len(named) < 6 and int(named) < 65536):
        raise ConfigError(f"OPENCLAW_GATEWAY_PORT is {named!r}, which is no port")
    return int(named)


def unknown_auth_settings(config: Config) -> list[str]:
    ignored = config.read(GatewayRoot)[1]
    harmless = "gateway.auth.allowTailscale", "gateway.auth.identityScopes"  # They only admit more.
    return [key for key in ignored if key.startswith("gateway.auth.") and key not in harmless]
