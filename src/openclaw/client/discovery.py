"""Which gateway a command talks to."""

import re
from collections.abc import Sequence

from msgspec import Struct

from openclaw.client import gateway_lock
from openclaw.client.credentials import Secret, configured_secret
from openclaw.config.gateway import gateway_settings, port_of
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.config.secrets import reveal
from openclaw.errors import InvalidInputError, StoreError
from openclaw.store.locating import is_blank, locate


class GatewayAddress(Struct, frozen=True):
    url: str
    secret: Secret
    is_ours_and_local: bool = False

    @property
    def shown(self) -> str:
        """The URL without any part that might be a credential."""
        return re.sub(r"(?<=//)[^/]*@|\?.*", "", self.url)


class ConnectionOptions(Struct, frozen=True):
    """The connection options from the command line."""

    url: str | None = None
    secret: Secret = Secret()
    timeout_ms: int | None = None


def _named_url(config: Config) -> str | None:
    settings = gateway_settings(config)
    remote = settings.remote.url if settings.mode == "remote" else None
    return config.variables.get("OPENCLAW_GATEWAY_URL") or remote


def _address_for(config: Config, url: str, options: ConnectionOptions) -> GatewayAddress:
    if not url.startswith(("ws://", "wss://")):
        raise InvalidInputError("a gateway's address (--url) starts with ws:// or wss://")
    settings, secret = gateway_settings(config), options.secret
    if not secret and settings.mode == "remote":
        remote = settings.remote
        secret = Secret(reveal(remote.token, config), reveal(remote.password, config))
    return GatewayAddress(url, secret or configured_secret(config, settings))


def _local(state: str, options: ConnectionOptions) -> GatewayAddress | None:
    record = gateway_lock.find(state)
    if record is None:
        return None
    if not record.url:
        raise StoreError(f"the gateway on {state} is still starting: try again in a moment")
    return GatewayAddress(record.url, options.secret or Secret(record.secret), True)


def configured_gateway(config: Config, options: ConnectionOptions) -> GatewayAddress:
    """Find the gateway for a command that needs one, whichever store that gateway serves."""
    url = options.url or _named_url(config)
    local = None if url and not options.url else _local(config.paths.state, options)
    if local and url in (None, local.url):
        return local
    port = port_of(config, gateway_settings(config))
    return _address_for(config, url or f"ws://127.0.0.1:{port}", options)


def gateway_serving(
    config: Config, locations: Sequence[Location], options: ConnectionOptions
) -> GatewayAddress | None:
    """The gateway that serves these very stores, if one does.

    The configured port and token are not enough: these stores may be a copy of that gateway's.
    """
    if options.url:
        return configured_gateway(config, options)
    location = locations[0]
    is_configured = location in config.configured_locations()
    if is_configured and (ours := _local(config.paths.state, options)):
        return ours
    if not (location.is_in_files and config.location(location.agent_id).is_in_files):
        return None  # A gateway on this directory serves only the configured store.
    if location.state and (ours := _local(location.state, options)):
        return ours
    if not is_configured or locate(location).exists:
        return None
    from openclaw.migrate import node_state  # It loads OpenSSL, which most commands do not need.

    if node := node_state.running_gateway(config.paths):
        port = node.port or port_of(config, gateway_settings(config))
        return _address_for(config, f"ws://127.0.0.1:{port}", options)
    is_only_a_client = _named_url(config) and all(map(is_blank, locations))
    return configured_gateway(config, options) if is_only_a_client else None


def local_gateway_serving(config: Config, locations: Sequence[Location]) -> GatewayAddress | None:
    """The gateway that serves these stores, if it is ours (not Node's) and on this machine."""
    address = gateway_serving(config, locations, ConnectionOptions())
    return address if address and address.is_ours_and_local else None
