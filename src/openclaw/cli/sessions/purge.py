"""`openclaw sessions purge`."""

import sys
from collections.abc import Iterator

import click

from openclaw.cli import cells, options, terminal
from openclaw.cli.jobs import perform
from openclaw.cli.options import Selection, flag
from openclaw.config.quantities import parse_duration
from openclaw.maintenance.jobs import PurgeJob
from openclaw.maintenance.purge.target import Purged
from openclaw.plurals import counted


@click.command()
@options.keys_argument
@options.selection_options
@options.person_option
@options.match_option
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
    person: str | None,
    match: str | None,
    older_than: int | None,
    import_archive: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Erase for good. Nothing brings it back.

    A session is erased from the database, its free pages and WAL, the packs, the import archive
    and the memory notes, with its media. --person takes all agents unless one is selected.

    \b
    Examples:
      openclaw sessions purge --person telegram:1001 --dry-run
      openclaw sessions purge agent:main:telegram:direct:1001 --yes
      openclaw sessions purge --older-than 90d --import-archive
    """
    in_bulk = older_than is not None or import_archive
    if bool(keys) + (person is not None) + (match is not None) + in_bulk != 1:
        raise click.UsageError(
            "give keys, --person or --match, or else --older-than or --import-archive"
        )
    if match is not None and not match.strip():
        raise click.UsageError("--match cannot be empty")
    if not (yes or dry_run) and (not in_bulk or (sys.stdin.isatty() and sys.stderr.isatty())):
        what = "these" if in_bulk else ", ".join(keys) or f"all of {person or match}"
        options.confirm(f"Erase {what} for good?")
    stores = selection.locations() if person is None else selection.locations_or_all()
    named = list(selection.by_store(keys).items())
    job = PurgeJob(
        named, [] if keys else stores, older_than, import_archive, dry_run, person, match
    )
    result = perform(selection.config, job, Purged, "Erasing")
    what = "no session has this key" if keys else "nothing of this is stored"
    problems = [f"{name}: {what}, live or in a pack" for name in result.not_found]
    problems += [
        f"{key} has messages of unknown authorship, which stay: read it with `openclaw sessions "
        "show`, and purge its key if they are this person's"
        for key in result.unknown_authorship
    ]
    problems += result.not_imported
    if result.unfinished:
        problems.append("the purge is not finished, since a program reads the store: run it again")
    document = {"ok": not problems, "dryRun": dry_run, "result": result}
    lines = _lines(result, "Would erase" if dry_run else "Erased", in_bulk)
    terminal.print_result(as_json, document, lines)
    options.exit_on_problems(problems)


def _lines(result: Purged, verb: str, in_bulk: bool) -> Iterator[str]:
    yield from (f"{verb} {key}" for key in result.purged)
    yield from (f"{verb} their messages in {key}" for key in result.messages_erased_in)
    if result.notes:
        yield f"{verb} {counted(result.notes, 'memory note')} written from them"
    yield from (f"A copy may remain in {place}." for place in result.may_still_hold)
    if in_bulk:
        sessions = counted(result.packed_sessions, "packed session")
        yield f"{verb} {sessions} and {cells.size(result.freed_bytes)} of files."
