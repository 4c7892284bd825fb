"""Runs a long job in the gateway that serves its stores, or else in this process."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import msgspec

from openclaw import __version__
from openclaw.client import discovery
from openclaw.client.protocol import ProtocolError
from openclaw.errors import OpenClawError
from openclaw.maintenance.jobs import JobContext, PublicJob

if TYPE_CHECKING:
    from openclaw.client.connection import Connection

T = TypeVar("T")


def run_job(
    job: PublicJob,
    context: JobContext,
    result: type[T],
    *,
    poll: Callable[["Connection"], None] = lambda _: None,
    run_locally: Callable[[], T] | None = None,
) -> T:
    """Run the job, and raise the same errors whether a gateway or this process runs it.

    While a gateway works, `poll` is called several times a second. With no gateway,
    `run_locally` replaces the job, for a caller that has the store open already.
    """
    address = discovery.local_gateway_serving(context.config, job.locations())
    if address is None:
        return msgspec.convert(run_locally() if run_locally else job.perform(context), result)
    from openclaw.client.connection import connected  # It is slow to import.

    try:
        with connected(address) as gateway:
            if gateway.version != __version__:  # It would ignore the fields that it does not know.
                raise OpenClawError(
                    f"the gateway runs openclaw {gateway.version}, and this is {__version__}: "
                    "restart it, so that both are the same"
                )
            poll(gateway)
            answer = gateway.call_watching("sessions.maintain", job, partial(poll, gateway))
    except ProtocolError as error:
        raise error.original() from None
    return msgspec.convert(answer, result)
