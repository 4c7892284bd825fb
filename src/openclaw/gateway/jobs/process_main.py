"""The helper process. `helper.py` is the gateway's side of it."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from openclaw import limits
from openclaw.client.protocol import Failure, failure_of
from openclaw.config import loading
from openclaw.config.paths import Location, Paths
from openclaw.maintenance.cleanup import Progress
from openclaw.maintenance.jobs import Context, Operation
from openclaw.maintenance.preview import Foresee
from openclaw.store.types import Pace


class TurnWanted(Struct, tag=True):
    location: Location


class TurnOver(Struct, tag=True):
    pass


class Note(Struct, tag=True):
    text: str


class Steps(Struct, tag=True):
    total: int = 0
    done: int = 0


class Failed(Struct, tag=True):
    failure: Failure


class Done(Struct, tag=True):
    result: Any


Job = Operation | Foresee
Said = TurnWanted | TurnOver | Note | Steps | Failed | Done


def _say(said: Said) -> None:
    try:
        sys.stdout.buffer.write(msgspec.json.encode(said) + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        os._exit(1)  # the gateway is gone


class _Turns:
    def __init__(self) -> None:
        self._is_held = False

    @contextmanager
    def take(self, location: Location) -> Iterator[None]:
        if self._is_held:
            yield
            return
        _say(TurnWanted(location))
        if not sys.stdin.buffer.readline():
            os._exit(1)
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            _say(TurnOver())

    def pace(self, location: Location) -> Pace:
        # A database server has the writers take turns itself.
        turn = nullcontext if location.url else partial(self.take, location)
        return Pace(limits.SLICE_ROWS_MAX, limits.SLICE_PAGES_MAX, turn)


def _progress() -> Progress:
    steps = Steps()

    def start(total: int) -> None:
        steps.total, steps.done = total, 0
        _say(steps)

    def advance(count: int) -> None:
        steps.done += count
        _say(steps)

    return Progress(start, advance)


def main() -> None:
    # Ctrl-C and service managers signal the whole group, and the gateway decides when this ends.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    paths, turns = msgspec.json.decode(sys.argv[1], type=Paths), _Turns()
    operations = msgspec.json.Decoder(tuple[dict[str, Any], Job])
    while line := sys.stdin.buffer.readline():
        try:
            config, operation = operations.decode(line)  # the config that the gateway accepted
            settings = loading.from_data(config, paths, os.environ).settings
            context = Context(settings, lambda text: _say(Note(text)), _progress(), turns.pace)
            _say(Done(operation.perform(context)))
        except Exception as error:
            _say(Failed(failure_of(error)))


if __name__ == "__main__":
    main()
