"""The secret that a client offers to a gateway."""

from msgspec import Struct

from openclaw.config.gateway import GatewaySettings
from openclaw.config.loading import Config
from openclaw.config.secrets import reveal


class Secret(Struct, frozen=True):
    token: str = ""
    password: str = ""

    def __bool__(self) -> bool:
        return bool(self.token or self.password)

    def __repr__(self) -> str:
        return "Secret(...)"


def configured_secret(config: Config, settings: GatewaySettings) -> Secret:
    """Read the secret from the environment, or else from the config."""
    get, auth = config.variables.get, settings.auth
    return Secret(
        (get("OPENCLAW_GATEWAY_TOKEN") or reveal(auth.token, config)).strip(),
        (get("OPENCLAW_GATEWAY_PASSWORD") or reveal(auth.password, config)).strip(),
    )
