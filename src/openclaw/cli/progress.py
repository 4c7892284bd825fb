import sys
from contextlib import ExitStack
from typing import Any

import click

_STEPS = 1000


class Progress(ExitStack):
    """One bar at a time on stderr, when that is a terminal."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None

    def start(self, label: str, total: int) -> None:
        self.finish()
        if total and sys.stderr.isatty():
            bar: Any = click.progressbar(
                length=total, label=label, file=sys.stderr, update_min_steps=total // _STEPS + 1
            )
            self._bar = self.enter_context(bar)

    def advance(self, steps: int) -> None:
        if self._bar:
            self._bar.update(steps)

    def finish(self) -> None:
        if self._bar:
            self._bar.update(self._bar.length)
        self._bar = None
        self.close()
