"""Commands that talk to a gateway: the flags, and handing a job over."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from openclaw.cli import terminal
from openclaw.cli.options import Command, Count
from openclaw.cli.progress import ProgressBar
from openclaw.client import discovery
from openclaw.client.credentials import Secret
from openclaw.client.discovery import ConnectionOptions, GatewayAddress
from openclaw.client.protocol import ProtocolError
from openclaw.config.loading import Config
from openclaw.maintenance import cleanup
from openclaw.maintenance.jobs import CleanupJob, JobContext, PurgeJob, RestoreJob

if TYPE_CHECKING:
    from openclaw.client.connection import Connection

T = TypeVar("T")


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


def _job_steps(gateway: "Connection") -> tuple[int, int]:
    steps = gateway.call("sessions.cleanup.progress", {})
    return steps.get("done", 0), steps.get("total", 0)


def hand_over(
    address: GatewayAddress,
    operation: object,
    result: type[T],
    label: str,
    steps: Callable[["Connection"], tuple[int, int]] = _job_steps,
) -> T:
    """`steps` says how many are done, and of how many."""
    with connect(address) as gateway, ProgressBar() as bar:
        bar.start_watching(label)

        def poll() -> None:
            # A gateway of 0.1.0 has no such method, and one that is stopping refuses it.
            with suppress(ProtocolError):
                if bar.is_seen:
                    bar.reach(*steps(gateway))

        return msgspec.convert(gateway.call_watching("sessions.maintain", operation, poll), result)


def perform_here(
    config: Config, operation: CleanupJob | RestoreJob | PurgeJob, result: type[T], label: str
) -> T:
    with ProgressBar() as bar:
        progress = cleanup.ProgressCallbacks(partial(bar.start, label), bar.advance)
        done = operation.perform(JobContext(config.settings, terminal.warn, progress))
    assert isinstance(done, result)
    return done


def perform(config: Config, operation: RestoreJob | PurgeJob, result: type[T], label: str) -> T:
    """In the gateway that serves the stores, or else here."""
    if address := discovery.local_gateway_serving(config, operation.locations()):
        return hand_over(address, operation, result, label)
    return perform_here(config, operation, result, label)
