"""The secrets that let a client in, and the scopes that each allows."""

import os
from functools import cached_property
from hashlib import pbkdf2_hmac
from hmac import compare_digest

from openclaw import clock, files
from openclaw.client.credentials import Secret, configured_secret
from openclaw.config.gateway import GatewaySettings, reveal
from openclaw.config.loading import Config
from openclaw.errors import ConfigError
from openclaw.gateway.auth import passes

_STRETCHING_ROUNDS = 100_000


Known = tuple[bytes, frozenset[str]]  # a credential, and the scopes that it allows


def token_path(config: Config) -> str:
    return f"{config.paths.state}/gateway.token"


def generated_token(config: Config) -> str:
    path = token_path(config)
    if not files.size_of(path):
        with files.publish(path) as file:
            file.write(os.urandom(24).hex().encode() + b"\n")
    with open(path, encoding="utf-8-sig") as file:
        return file.read().strip()


class Credentials:
    def __init__(
        self, config: Config, settings: GatewaySettings, given: Secret, run_secret: str
    ) -> None:
        """`given` comes from the command line. `run_secret` is for the CLI on this machine."""
        secret = given or configured_secret(config, settings)
        mode = "" if given else settings.auth.mode
        if secret.token and secret.password and not mode:
            raise ConfigError(
                "both a token and a password are set: choose one by gateway.auth.mode"
            )
        self.mode = mode or ("password" if secret.password else "token")
        self.is_generated = self.mode == "token" and not secret.token
        main = generated_token(config) if self.is_generated else getattr(secret, self.mode)
        if not main:
            raise ConfigError(f"gateway.auth.mode is {self.mode}, but that is empty: set it")
        everything = frozenset({"operator.admin"})
        self._main = (main.encode(), everything)
        self._of_this_run = (run_secret.encode(), everything)
        self._tokens: list[Known] = []
        for extra in settings.auth.tokens:
            token = reveal(extra.token, config)
            if not token or token == main:
                raise ConfigError(f"gateway.auth.tokens: {extra.name} needs a token of its own")
            self._tokens.append((token.encode(), frozenset(extra.scopes)))

    def scopes_of(self, offered: Secret) -> frozenset[str] | None:
        """None if it proves nothing."""
        if known := self._proven(offered):
            return known[1]
        if (expires_at := passes.expiry_of(offered.token)) > clock.now_ms():
            for known in (self._main, *self._tokens):
                if compare_digest(offered.token, passes.sign(self._signing_key(known), expires_at)):
                    return known[1]
        return None

    def pass_for(self, offered: Secret, now: int) -> str | None:
        """With the same rights. None for a pass, whose holder could otherwise renew it for ever."""
        known = self._proven(offered)
        return known and passes.sign(self._signing_key(known), now + passes.PASS_MS)

    def _proven(self, offered: Secret) -> Known | None:
        candidates = [(offered.token, each) for each in (self._of_this_run, *self._tokens)]
        candidates.append((getattr(offered, self.mode), self._main))
        proven = [
            known
            for text, known in candidates
            if compare_digest(text.encode(errors="replace"), known[0])
        ]
        return proven[0] if proven else None

    def _signing_key(self, known: Known) -> bytes:
        return known[0] if known in self._tokens else self._main_signing_key

    @cached_property
    def _main_signing_key(self) -> bytes:
        """Stretched, so that a pass is of little help in guessing a password."""
        rounds = _STRETCHING_ROUNDS if self.mode == "password" else 1
        return pbkdf2_hmac("sha256", self._main[0], b"openclaw pass", rounds)
