"""Commands that talk to a gateway: the flags, and handing a job over."""

from contextlib import AbstractContextManager
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from openclaw.cli import terminal
from openclaw.cli.options import Command, Count
from openclaw.config.loading import Config
from openclaw.gateway import finding
from openclaw.gateway.credentials import Secret
from openclaw.gateway.finding import Address, Wish
from openclaw.maintenance.operations import Context, Purge, Restore

if TYPE_CHECKING:
    from openclaw.gateway.client import Connection

T = TypeVar("T")


def connection_options(command: Command) -> Command:
    """Gives the command a `wish` in place of the four flags."""

    @click.option("--url", metavar="URL", help="The gateway's address, such as ws://host:18789.")
    @click.option("--token", default="", metavar="SECRET", help="Its token.")
    @click.option("--password", default="", metavar="SECRET", help="Its password.")
    @click.option("--timeout", type=Count(), metavar="MS", help="How long to wait for an answer.")
    @wraps(command)
    def wrapper(
        *args: Any, url: str | None, token: str, password: str, timeout: int | None, **rest: Any
    ) -> Any:
        return command(*args, wish=Wish(url, Secret(token, password), timeout), **rest)

    return wrapper


def connect(
    address: Address, timeout_ms: int | None = None
) -> AbstractContextManager["Connection"]:
    from openclaw.gateway.client import connected  # only once a gateway is there

    return connected(address, timeout_ms)


def hand_over(address: Address, operation: object, result: type[T]) -> T:
    with connect(address) as gateway:
        return msgspec.convert(gateway.call("sessions.maintain", operation), result)


def perform(config: Config, operation: Restore | Purge, result: type[T]) -> T:
    """In the gateway that serves the stores, or else here."""
    address = finding.serving(config, operation.locations(), Wish())
    if address and address.is_ours_and_local:
        return hand_over(address, operation, result)
    done = operation.perform(Context(config.settings, terminal.warn))
    assert isinstance(done, result)
    return done
