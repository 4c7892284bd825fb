"""`openclaw sessions purge`."""

import sys
from collections.abc import Iterator

import click

from openclaw.cli import cells, options, terminal
from openclaw.cli.jobs import perform
from openclaw.cli.options import Selection, flag
from openclaw.config.quantities import parse_duration
from openclaw.maintenance import purging
from openclaw.maintenance.jobs import PurgeJob


@click.command()
@options.keys_argument
@options.selection_options
@click.option(
    "--older-than",
    type=parse_duration,
    metavar="DURATION",
    help="Erase what went into packs longer ago than this, archived sessions apart.",
)
@flag("--import-archive", help="Erase the originals that imports moved aside.")
@options.yes_option
@options.dry_run_option
@options.json_option
def purge(
    selection: Selection,
    keys: tuple[str, ...],
    older_than: int | None,
    import_archive: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Erase for good. Nothing brings it back.

    A key is erased from the database, its free pages and WAL, the packs and the import archive.

    \b
    Examples:
      openclaw sessions purge agent:main:telegram:direct:1001 --yes
      openclaw sessions purge --older-than 90d --import-archive
    """
    if bool(keys) == (older_than is not None or import_archive):
        raise click.UsageError("give keys, or else --older-than or --import-archive")
    if not (yes or dry_run) and (keys or (sys.stdin.isatty() and sys.stderr.isatty())):
        options.confirm(f"Erase {', '.join(keys) or 'these'} for good?")
    named, stores = list(selection.by_store(keys).items()), [] if keys else selection.locations()
    job = PurgeJob(named, stores, older_than, import_archive, dry_run)
    result = perform(selection.config, job, purging.Purged, "Erasing")
    document = {"ok": not result.not_found, "dryRun": dry_run, "result": result}
    lines = _lines(result, "Would erase" if dry_run else "Erased", bool(keys))
    terminal.print_result(as_json, document, lines)
    problems = [f"{key}: no session has this key, live or in a pack" for key in result.not_found]
    options.exit_on_problems(problems)


def _lines(result: purging.Purged, verb: str, by_key: bool) -> Iterator[str]:
    yield from (f"{verb} {key}" for key in result.purged)
    yield from (f"A copy may remain in {place}." for place in result.may_still_hold)
    if not by_key:
        sessions = cells.counted(result.packed_sessions, "packed session")
        yield f"{verb} {sessions} and {cells.size(result.freed_bytes)} of files."
