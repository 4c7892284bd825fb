"""`openclaw sessions cleanup`."""

from collections.abc import Callable

import click

from openclaw import clock
from openclaw.cli import terminal
from openclaw.cli.options import Selection, dry_run_option, json_option, selection_options
from openclaw.cli.sessions.cleanup_preview import preview
from openclaw.config.paths import Location
from openclaw.errors import OpenClawError
from openclaw.maintenance import cleanup


@click.command("cleanup")
@selection_options
@dry_run_option
@click.option("--enforce", is_flag=True, help="Apply, although the configured mode is warn.")
@click.option("--fix-missing", is_flag=True, help="Also remove sessions that have no message.")
@click.option(
    "--fix-dm-scope", is_flag=True, help="Also remove DMs that routing no longer reaches."
)
@click.option("--active-key", metavar="KEY", help="Keep this session and its parents.")
@json_option
def clean_up(
    selection: Selection,
    dry_run: bool,
    enforce: bool,
    fix_missing: bool,
    fix_dm_scope: bool,
    active_key: str | None,
    as_json: bool,
) -> None:
    """Move old and surplus sessions into a pack, and give their space back.

    `sessions restore --last` undoes it.

    \b
    Example:
      openclaw sessions cleanup --dry-run
    """
    options = cleanup.Options(clock.now_ms(), enforce, fix_missing, fix_dm_scope, active_key)
    locations, summaries = selection.locations(), []
    run: Callable[[Selection, Location, cleanup.Options, bool], cleanup.Summary] = preview
    if not dry_run:
        from openclaw.cli.sessions import cleanup_run  # a preview talks to no gateway

        address = cleanup_run.gateway_for(selection)
        if address and not address.is_ours_and_local:
            cleanup_run.through_other_gateway(address, selection, options, as_json)
            return
        run = cleanup_run.apply
    for location in locations:
        try:
            summaries.append(run(selection, location, options, as_json))
        except (OpenClawError, OSError) as error:
            if len(locations) == 1:
                raise
            report = terminal.warn if dry_run else terminal.fail
            report(f"agent {location.agent_id} is left out: {terminal.explain(error)}")
    if as_json and summaries:
        mode = summaries[0].mode
        terminal.print_json(
            cleanup.as_document(summaries, mode, dry_run=dry_run, stores=len(locations))
        )
    if len(summaries) < (1 if dry_run else len(locations)):
        raise click.exceptions.Exit(1)
