"""`openclaw sessions restore`."""

from collections.abc import Iterator
from itertools import chain

import click

from openclaw import clock
from openclaw.cli import cells, options, terminal
from openclaw.cli.jobs import perform
from openclaw.cli.options import Selection, flag
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.maintenance import restoring
from openclaw.maintenance.jobs import RestoreJob
from openclaw.maintenance.removals import describe
from openclaw.store.matching import KeyPattern
from openclaw.store.types import PackRecord


@click.command()
@options.keys_argument
@options.selection_options
@flag("--last", help="Undo the latest cleanup.")
@flag("--list", "lists", help="Show what can be restored.")
@options.match_option
@options.json_option
def restore(
    selection: Selection,
    keys: tuple[str, ...],
    last: bool,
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
    if bool(keys) + last + lists > 1 or bool(keys) == (last or lists or match is not None):
        raise click.UsageError("give keys, or one of --last, --list and --match")
    pattern = "*" if match is None else match
    if lists:
        _list(selection.locations(), KeyPattern(pattern), as_json)
        return
    named = list(selection.by_store(keys).items())
    job = RestoreJob(named, [] if keys else selection.locations(), pattern, last)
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
    yield f"Restored {cells.counted(result.sessions, 'session')}."
    if result.earlier_generations:
        what = cells.counted(result.earlier_generations, "earlier generation")
        yield f"Added {what} to live sessions: see `openclaw sessions show KEY --generation 1`."
    if result.files:
        yield f"Put back {cells.counted(result.files, 'file')}."
    if result.sessions:
        yield "They are as old as before: to keep them, archive them or change the retention."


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
    now, layout = clock.now_ms(), "{:17} {:9} {:>7} {:36} {}".format
    heading = layout("Reason", "Removed", "Events", "Id", "Key")
    terminal.print_lines([heading if first else "Nothing."])
    terminal.print_lines(
        layout(row.reason, cells.age(now - row.removed_at), row.events, row.session_id, row.key)
        for _, row in records
    )
