"""Long jobs, with a progress bar."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from openclaw.cli import terminal
from openclaw.cli.progress import ProgressBar
from openclaw.client.jobs import run_job
from openclaw.client.protocol import ProtocolError
from openclaw.config.loading import Config
from openclaw.maintenance import cleanup
from openclaw.maintenance.jobs import JobContext, PublicJob

if TYPE_CHECKING:
    from openclaw.client.connection import Connection

T = TypeVar("T")


def _job_steps(gateway: "Connection") -> tuple[int, int]:
    steps = gateway.call("sessions.cleanup.progress", {})
    return steps.get("done", 0), steps.get("total", 0)


def perform(
    config: Config,
    job: PublicJob,
    result: type[T],
    label: str,
    steps: Callable[["Connection"], tuple[int, int]] = _job_steps,
    run_locally: Callable[[cleanup.ProgressCallbacks], T] | None = None,
) -> T:
    """Call `run_job` with a progress bar. `steps` gives a gateway's finished and total steps."""
    with ProgressBar() as bar:

        def poll(gateway: "Connection") -> None:
            with suppress(ProtocolError):  # A gateway that is stopping refuses the call.
                if bar.is_visible:
                    bar.set_progress(label, *steps(gateway))

        progress = cleanup.ProgressCallbacks(partial(bar.start, label), bar.advance)
        context = JobContext(config, terminal.warn, progress)
        return run_job(
            job,
            context,
            result,
            poll=poll,
            run_locally=run_locally and partial(run_locally, progress),
        )
