import sys
from contextlib import ExitStack
from typing import Any

import click

_STEPS = 1000


class ProgressBar(ExitStack):
    """One bar at a time on stderr, when that is a terminal."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None
        self.is_visible = sys.stderr.isatty()

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is None:
            self.finish()
        super().__exit__(*failure)

    def start(self, label: str, total: int) -> None:
        self.finish()
        if total and self.is_visible:
            bar: Any = click.progressbar(
                length=total, label=label, file=sys.stderr, update_min_steps=total // _STEPS + 1
            )
            self._bar = self.enter_context(bar)

    def advance(self, steps: int) -> None:
        if self._bar:
            self._bar.update(steps)

    def set_progress(self, label: str, done: int, total: int) -> None:
        """Show the progress of a job in another process, whose total may be unknown or change."""
        if not self._bar:
            self.start(label, _STEPS - 1)  # With so few steps, each one is drawn.
        if self._bar and total:
            self._bar.update(max(0, self._bar.length * done // total - self._bar.pos))

    def finish(self) -> None:
        if self._bar:
            self._bar.update(self._bar.length)
        self._bar = None
        super().__exit__(None, None, None)
