"""Commands that talk to a gateway: the flags, and handing a job over."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click

from openclaw.cli import terminal
from openclaw.cli.options import Command, Count
from openclaw.cli.progress import ProgressBar
from openclaw.client.credentials import Secret
from openclaw.client.discovery import ConnectionOptions, GatewayAddress
from openclaw.client.jobs import run_job
from openclaw.client.protocol import ProtocolError
from openclaw.config.loading import Config
from openclaw.maintenance import cleanup
from openclaw.maintenance.jobs import JobContext, PublicJob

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


def perform(
    config: Config,
    job: PublicJob,
    result: type[T],
    label: str,
    steps: Callable[["Connection"], tuple[int, int]] = _job_steps,
    here: Callable[[cleanup.ProgressCallbacks], T] | None = None,
) -> T:
    """`run_job` with a progress bar. `steps` says how many a gateway has done, and of how many."""
    with ProgressBar() as bar:

        def poll(gateway: "Connection") -> None:
            with suppress(ProtocolError):  # A gateway that is stopping refuses the question.
                if bar.is_seen:
                    bar.reach(label, *steps(gateway))

        progress = cleanup.ProgressCallbacks(partial(bar.start, label), bar.advance)
        context = JobContext(config, terminal.warn, progress)
        return run_job(job, context, result, poll=poll, here=here and partial(here, progress))
