"""The job process. `process.py` is the gateway's side of it."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from openclaw.client.protocol import Failure, failure_of_job
from openclaw.config import loading
from openclaw.config.paths import Location, Paths
from openclaw.maintenance.cleanup import ProgressCallbacks
from openclaw.maintenance.export.archives import PersonArchive, SessionArchive
from openclaw.maintenance.jobs import Job, JobContext
from openclaw.maintenance.preview import PreviewCleanup
from openclaw.store.types import WriteLease


class LeaseWanted(Struct, tag=True):
    location: Location


class LeaseReturned(Struct, tag=True):
    pass


class JobWarning(Struct, tag=True):
    text: str


class Steps(Struct, tag=True):
    total: int = 0
    done: int = 0


class Failed(Struct, tag=True):
    failure: Failure


class Done(Struct, tag=True):
    result: Any


ProcessJob = Job | PreviewCleanup | SessionArchive | PersonArchive
ProcessMessage = LeaseWanted | LeaseReturned | JobWarning | Steps | Failed | Done


def _send(message: ProcessMessage) -> None:
    try:
        sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(1)  # The gateway is gone.


class _Leases:
    def __init__(self) -> None:
        self._is_held = False

    @contextmanager
    def take(self, location: Location) -> Iterator[None]:
        if self._is_held:
            yield
            return
        _send(LeaseWanted(location))
        if not sys.stdin.buffer.readline():
            os._exit(1)
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            _send(LeaseReturned())

    def lease_for(self, location: Location) -> WriteLease:
        return partial(self.take, location)


def _progress() -> ProgressCallbacks:
    steps = Steps()

    def start(total: int) -> None:
        steps.total, steps.done = total, 0
        _send(steps)

    def advance(count: int) -> None:
        steps.done += count
        _send(steps)

    return ProgressCallbacks(start, advance)


def main() -> None:
    # Ctrl-C and service managers signal the whole group, but only the gateway may end this process.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    paths, leases = msgspec.json.decode(sys.argv[1], type=Paths), _Leases()
    decoder = msgspec.json.Decoder(tuple[dict[str, Any], ProcessJob])
    while line := sys.stdin.buffer.readline():
        try:
            data, job = decoder.decode(line)  # `data` is the config that the gateway accepted.
            config = loading.from_data(data, paths, os.environ)
            context = JobContext(
                config, lambda text: _send(JobWarning(text)), _progress(), leases.lease_for
            )
            _send(Done(job.perform(context)))
        except Exception as error:
            _send(Failed(failure_of_job(error)))


if __name__ == "__main__":
    main()
