"""The gateway's credentials. No finding quotes one."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from openclaw.client.credentials import configured_secret
from openclaw.config.gateway import GatewaySettings, gateway_settings
from openclaw.config.loading import Config
from openclaw.config.secrets import reveal
from openclaw.errors import ConfigError
from openclaw.gateway.auth.credentials import token_path
from openclaw.gateway.checks import refuse_unsupported_access
from openclaw.gateway.security.findings import Finding, Path, name_of, setting

_SECRET_CHARS_MIN = 24
_NEW_SECRET = "<new secret>"
_HOW = ", with what openssl rand -hex 24 prints."


def check(config: Config) -> Iterator[Finding]:
    try:
        settings = gateway_settings(config)
        if settings.auth.mode == "none":
            yield _no_auth(settings)
            settings = replace(settings, auth=replace(settings.auth, mode="token"))
        yield from _short_secrets(config, settings)
        refuse_unsupported_access(config, settings)
    except ConfigError as error:
        yield Finding(
            "gateway.settings_refused",
            "warn",
            "The gateway would not start, and not all of its access settings could be checked",
            f"{error}.",
            "Correct that, and run the audit again.",
        )


def _no_auth(settings: GatewaySettings) -> Finding:
    is_local = settings.bind in ("loopback", "auto")
    return Finding(
        "gateway.loopback_no_auth" if is_local else "gateway.bind_no_auth",
        "critical",
        "The config asks for a gateway without a credential",
        "gateway.auth.mode none would let in "
        f"{'every program on this machine' if is_local else 'anyone on the network'}, "
        "so the gateway refuses to start.",
        setting((("gateway", "auth", "mode"), "token")) + "; a token is generated if none is set.",
    )


def _short_secrets(config: Config, settings: GatewaySettings) -> Iterator[Finding]:
    secret = configured_secret(config, settings)
    is_password = settings.auth.mode == "password" or (secret.password and not settings.auth.mode)
    kind = "password" if is_password else "token"
    variable, main = f"OPENCLAW_GATEWAY_{kind.upper()}", getattr(secret, kind)
    if config.variables.get(variable):
        yield from _if_short(kind, main, variable, f"Set `{variable}={_NEW_SECRET}`{_HOW}")
    elif main:
        yield from _if_short_setting(kind, main, ("gateway", "auth", kind))
    elif not is_password:
        path = token_path(config)
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
            fix = f"Run `rm {shlex.quote(path)}` and restart the gateway, which makes a new one."
            yield from _if_short(kind, file.read().strip(), path, fix)
    for number, scoped in enumerate(settings.auth.tokens):
        where = "gateway", "auth", "tokens", number, "token"
        yield from _if_short_setting("token", reveal(scoped.token, config), where)


def _if_short_setting(kind: str, secret: str, path: Path) -> Iterator[Finding]:
    return _if_short(kind, secret, name_of(path), setting((path, _NEW_SECRET)) + _HOW)


def _if_short(kind: str, secret: str, where: str, remediation: str) -> Iterator[Finding]:
    if 0 < len(secret) < _SECRET_CHARS_MIN:
        yield Finding(
            f"gateway.{kind}_too_short",
            "warn",
            f"A gateway {kind} is short",
            f"The {kind} in {where} has under {_SECRET_CHARS_MIN} characters, so it is easier "
            "to guess.",
            remediation,
        )
