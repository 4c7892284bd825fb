"""`openclaw sessions restore`."""

import sys
from collections.abc import Iterator
from itertools import chain, starmap
from typing import Any

import click

from openclaw import clock
from openclaw.cli import cells, options, terminal
from openclaw.cli.fitted_table import fitted
from openclaw.cli.jobs import perform
from openclaw.cli.options import Selection, flag
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.maintenance import restoring
from openclaw.maintenance.jobs import RestoreJob
from openclaw.maintenance.removals import cleanup_time, describe
from openclaw.plurals import counted
from openclaw.store.matching import KeyPattern
from openclaw.store.types import PackRecord

_LAYOUT = "{:18} {:9} {:18} {:>7} {:36} {}".format


@click.command()
@options.keys_argument
@options.selection_options
@flag("--last", help="Undo your latest cleanup.")
@click.option("--cleanup", "cleanup_id", metavar="ID", help="Undo the cleanup with this id.")
@flag("--list", "lists", help="Show what can be restored.")
@options.match_option
@options.json_option
def restore(
    selection: Selection,
    keys: tuple[str, ...],
    last: bool,
    cleanup_id: str | None,
    lists: bool,
    match: str | None,
    as_json: bool,
) -> None:
    """Bring back removed sessions, by key or session id.

    A live session is never overwritten: what comes back under its key becomes an earlier
    generation.

    \b
    Examples:
      openclaw sessions restore --last
      openclaw sessions restore --list --match '*:cron:*'
    """
    modes = last + lists + (cleanup_id is not None)
    if modes > 1 or bool(keys) == bool(modes or match is not None):
        raise click.UsageError("give keys, or one of --last, --cleanup, --list and --match")
    pattern = "*" if match is None else match
    if lists:
        _list(selection.locations(), KeyPattern(pattern), as_json)
        return
    named = list(selection.by_store(keys).items())
    job = RestoreJob(named, [] if keys else selection.locations(), pattern, last, cleanup_id)
    result = perform(selection.config, job, restoring.Restored, "Restoring")
    problems = [
        f"the file {name} stays in its pack: move the one that has its name away"
        for name in result.blocked_files
    ] + [
        f"no pack holds {typed}; `openclaw sessions restore --list` shows what they do"
        for typed in result.not_found
    ]
    terminal.print_result(as_json, {"ok": not problems, "restored": result}, _summary(result))
    options.exit_on_problems(problems)


def _summary(result: restoring.Restored) -> Iterator[str]:
    yield f"Restored {counted(result.sessions, 'session')}."
    if result.cleanup_id:
        at = clock.to_iso(cleanup_time(result.cleanup_id))
        yield f"That undoes the cleanup {result.cleanup_id}, of {at}."
    if result.earlier_generations:
        what = counted(result.earlier_generations, "earlier generation")
        yield f"Added {what} to live sessions: see `openclaw sessions show KEY --generation 1`."
    if result.files:
        yield f"Put back {counted(result.files, 'file')}."
    if result.sessions:
        yield (
            "The gateway leaves them alone for pruneAfter, but `sessions cleanup` does not: "
            "to keep them, archive them or change the retention."
        )


def _list(locations: list[Location], pattern: KeyPattern, as_json: bool) -> None:
    def found() -> Iterator[tuple[str, PackRecord]]:
        for location in locations:
            with opening.for_reading(location, terminal.warn) as opened:
                if opened.awaits_import and not opened.exists:
                    terminal.warn(f"old archives show after `{opening.import_command(location)}`")
                for record in opened.store.pack_index.newest_first():
                    if pattern.matches(record.key):
                        yield location.agent_id, record

    records = found()
    first = next(records, None)  # Open the first store here, so that its error precedes output.
    records = chain([first], records) if first else iter(())
    if as_json:
        terminal.print_json_with_list({}, "sessions", (describe(*each) for each in records))
        return
    now, heads = clock.now_ms(), ("Reason", "Removed", "Cleanup", "Events", "Id", "Key")
    rows = (_cells(describe(*each), now) for each in records)
    if not first:
        terminal.print_lines(["Nothing."])
    elif sys.stdout.isatty():
        terminal.print_lines(fitted(heads, rows, ("Events", "Id")))
    else:
        terminal.print_lines(starmap(_LAYOUT, chain([heads], rows)))


def _cells(row: dict[str, Any], now: int) -> tuple[str, ...]:
    cleanup = f"{row['cleanupId'] or ''}{' (auto)' if row['background'] else ''}"
    age = cells.age(now - row["removedAt"])
    return row["reason"], age, cleanup, str(row["events"]), row["sessionId"], row["key"]
