"""What the commands that need the search index have in common."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import click

from openclaw import clock, limits
from openclaw.cli import terminal
from openclaw.config.loading import Config
from openclaw.config.paths import Location
from openclaw.config.quantities import parse_duration
from openclaw.engine import opening
from openclaw.errors import CorruptStoreError, StoreError
from openclaw.store.contract import Store
from openclaw.store.opening import T, read_indexed


class Moment(click.ParamType[int]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value).strip()
        try:
            if text[-1:].lower() in ("d", "h", "m", "s"):
                return max(0, clock.now_ms() - parse_duration(text))
            return max(0, round(datetime.fromisoformat(text.upper()).timestamp() * 1000))
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is no time: write 7d, 12h, 2026-03-01 or 2026-03-01T09:30", param)


since_option = click.option(
    "--since", type=Moment(), help="From then on: an age such as 7d, or a local time."
)
until_option = click.option("--until", type=Moment(), help="Before then.")


def period(since: int | None, until: int | None) -> tuple[int, int]:
    """The first and the last millisecond that --since and --until admit."""
    return since or 0, limits.TIME_MS_MAX if until is None else until - 1


def read(
    config: Config, location: Location, job: Callable[[Store], T], *, with_leftovers: bool = False
) -> T:
    with opening.with_transcripts(location, terminal.warn, with_leftovers=with_leftovers) as store:
        return read_indexed(store, job, partial(_catch_up, config, store))


def _catch_up(config: Config, store: Store) -> None:
    from openclaw.cli.jobs import perform  # Most searches have nothing to index.
    from openclaw.maintenance.cleanup import ProgressCallbacks
    from openclaw.maintenance.jobs import IndexJob
    from openclaw.store.search import indexing

    def steps(_: object) -> tuple[int, int]:
        return due - store.search.count_due(), due

    def run_locally(progress: ProgressCallbacks) -> None:
        progress.start(due)
        indexing.catch_up(store, progress.advance)

    label, due = f"Indexing {store.location.agent_id}", store.search.count_due()
    try:
        perform(config, IndexJob(store.location), type(None), label, steps, run_locally)
    except CorruptStoreError:
        raise
    except StoreError as error:
        terminal.warn(f"some messages are left out, since {error}")
