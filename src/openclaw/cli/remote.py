"""The flags and the connection of commands that talk to a gateway."""

from contextlib import AbstractContextManager
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from openclaw.cli.options import Command, Count, load_config
from openclaw.client import discovery
from openclaw.client.credentials import Secret
from openclaw.client.discovery import ConnectionOptions, GatewayAddress

if TYPE_CHECKING:
    from openclaw.client.connection import Connection

_CALL_TIMEOUT_MS = 30_000


def connection_options(command: Command) -> Command:
    """Give the command a `connection` in place of the four flags."""

    @click.option("--url", metavar="URL", help="The gateway's address, such as ws://host:18789.")
    @click.option("--token", default="", metavar="SECRET", help="Its token.")
    @click.option("--password", default="", metavar="SECRET", help="Its password.")
    @click.option("--timeout", type=Count(), metavar="MS", help="How long to wait for an answer.")
    @wraps(command)
    def wrapper(url: str | None, token: str, password: str, timeout: int | None, **kw: Any) -> Any:
        return command(connection=ConnectionOptions(url, Secret(token, password), timeout), **kw)

    return wrapper


def connect(
    address: GatewayAddress, timeout_ms: int | None = None
) -> AbstractContextManager["Connection"]:
    from openclaw.client.connection import connected  # It is slow to import.

    return connected(address, timeout_ms)


def call(connection: ConnectionOptions, method: str, **params: Any) -> Any:
    """Make one call to the configured gateway, without the params that are None."""
    address = discovery.configured_gateway(load_config(), connection)
    given = {name: value for name, value in params.items() if value is not None}
    with connect(address, connection.timeout_ms or _CALL_TIMEOUT_MS) as gateway:
        return gateway.call(method, given)
