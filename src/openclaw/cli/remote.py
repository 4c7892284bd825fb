"""Commands that talk to a gateway: the flags, and connecting."""

from contextlib import AbstractContextManager
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from openclaw.cli.options import Command, Count
from openclaw.client.credentials import Secret
from openclaw.client.discovery import ConnectionOptions, GatewayAddress

if TYPE_CHECKING:
    from openclaw.client.connection import Connection


def connection_options(command: Command) -> Command:
    """Gives the command a `gateway_options` in place of the four flags."""

    @click.option("--url", metavar="URL", help="The gateway's address, such as ws://host:18789.")
    @click.option("--token", default="", metavar="SECRET", help="Its token.")
    @click.option("--password", default="", metavar="SECRET", help="Its password.")
    @click.option("--timeout", type=Count(), metavar="MS", help="How long to wait for an answer.")
    @wraps(command)
    def wrapper(
        *args: Any, url: str | None, token: str, password: str, timeout: int | None, **rest: Any
    ) -> Any:
        return command(
            *args, gateway_options=ConnectionOptions(url, Secret(token, password), timeout), **rest
        )

    return wrapper


def connect(
    address: GatewayAddress, timeout_ms: int | None = None
) -> AbstractContextManager["Connection"]:
    from openclaw.client.connection import connected  # only once a gateway is there

    return connected(address, timeout_ms)
