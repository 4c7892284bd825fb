"""Passes, the expiring tokens that browsers hold, and the sign-in links that deliver them."""

import hmac
import os
import re

from openclaw import clock
from openclaw.errors import InvalidInputError

PASS_MS = clock.DAY_MS
LINK_MS = 2 * clock.MINUTE_MS
_LINKS_MAX = 100
_PASS = re.compile(r"pass\.([0-9]{1,15})\.[0-9a-f]{64}")


def sign(key: bytes, expires_at: int) -> str:
    """The key derives from a credential, so a pass survives a restart but not a new credential."""
    claim = f"pass.{expires_at}"
    return f"{claim}.{hmac.new(key, claim.encode(), 'sha256').hexdigest()}"


def expiry_of(text: str) -> int:
    """Return 0 if the text is not a pass."""
    found = _PASS.fullmatch(text)
    return int(found[1]) if found else 0


class SignInLinks:
    """Other users can see a browser's command line, so a link works once, and not for long."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[int, str]] = {}

    def issue(self, signed_pass: str, now: int) -> str:
        code = os.urandom(24).hex()
        self._waiting[code] = now + LINK_MS, signed_pass
        if len(self._waiting) > _LINKS_MAX:
            del self._waiting[next(iter(self._waiting))]
        return code

    def redeem(self, code: str, now: int) -> str:
        expires_at, signed_pass = self._waiting.pop(code, (0, ""))
        if now >= expires_at:
            raise InvalidInputError(
                "this link is used up or too old: run `openclaw dashboard` for a new one",
                code="AUTH_LINK_EXPIRED",
            )
        return signed_pass
