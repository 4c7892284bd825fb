"""The secrets that let a client in, and the scopes that each allows."""

import os
from functools import cached_property
from hashlib import pbkdf2_hmac
from hmac import compare_digest

from openclaw import clock, files
from openclaw.client.credentials import Secret, configured_secret
from openclaw.config.gateway import GatewaySettings
from openclaw.config.loading import Config
from openclaw.config.secrets import reveal
from openclaw.errors import ConfigError
from openclaw.gateway.auth import passes

_STRETCHING_ROUNDS = 100_000

Grant = tuple[bytes, frozenset[str]]  # a credential, and the scopes that it allows


def token_path(config: Config) -> str:
    return f"{config.paths.state}/gateway.token"


def generated_token(config: Config) -> str:
    path = token_path(config)
    if not files.size_of(path):
        with files.publish(path) as file:
            file.write(os.urandom(24).hex().encode() + b"\n")
    with open(path, encoding="utf-8-sig") as file:
        return file.read().strip()


def is_same_secret(offered: str, secret: bytes) -> bool:
    return compare_digest(offered.encode(errors="replace"), secret)


class Credentials:
    def __init__(
        self,
        config: Config,
        settings: GatewaySettings,
        cli_secret: Secret,
        run_secret: str,
        *,
        is_trial: bool = False,
    ) -> None:
        """`run_secret` is for the CLI on this machine, and lasts until the gateway stops.

        A trial only checks the settings, and writes no token.
        """
        secret = cli_secret or configured_secret(config, settings)
        mode = "" if cli_secret else settings.auth.mode
        if secret.token and secret.password and not mode:
            problem = "both a token and a password are set: choose one by gateway.auth.mode"
            raise ConfigError(problem)
        self.mode = mode or ("password" if secret.password else "token")
        self.is_generated = self.mode != "password" and not secret.token
        main = secret.password if self.mode == "password" else secret.token
        if self.is_generated:
            main = run_secret if is_trial else generated_token(config)
        if not main:
            raise ConfigError(f"gateway.auth.mode is {self.mode}, but that is empty: set it")
        everything = frozenset({"operator.admin"})
        self._main = (main.encode(), everything)
        self._run_grant = (run_secret.encode(), everything)
        self._tokens: list[Grant] = []
        for extra in settings.auth.tokens:
            token = reveal(extra.token, config)
            if not token or token == main:
                raise ConfigError(f"gateway.auth.tokens: {extra.name} needs a token of its own")
            self._tokens.append((token.encode(), frozenset(extra.scopes)))

    def scopes_of(self, offered: Secret) -> frozenset[str] | None:
        """Return None if the secret is neither a known credential nor a valid pass."""
        if grant := self._find_grant(offered):
            return grant[1]
        if (expires_at := passes.expiry_of(offered.token)) > clock.now_ms():
            for grant in (self._main, *self._tokens):
                if compare_digest(offered.token, passes.sign(self._signing_key(grant), expires_at)):
                    return grant[1]
        return None

    def pass_for(self, offered: Secret, now: int) -> str | None:
        """Sign a pass with the same scopes. A pass gets None, or it could be renewed for ever."""
        grant = self._find_grant(offered)
        return grant and passes.sign(self._signing_key(grant), now + passes.PASS_MS)

    def _find_grant(self, offered: Secret) -> Grant | None:
        candidates = [(offered.token, each) for each in (self._run_grant, *self._tokens)]
        candidates.append((getattr(offered, self.mode), self._main))
        matching = [grant for text, grant in candidates if is_same_secret(text, grant[0])]
        return matching[0] if matching else None

    def _signing_key(self, grant: Grant) -> bytes:
        return grant[0] if grant in self._tokens else self._main_signing_key

    @cached_property
    def _main_signing_key(self) -> bytes:
        """The key is stretched, so that a pass is of little help in guessing a password."""
        rounds = _STRETCHING_ROUNDS if self.mode == "password" else 1
        return pbkdf2_hmac("sha256", self._main[0], b"openclaw pass", rounds)
