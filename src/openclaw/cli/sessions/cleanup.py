"""`openclaw sessions cleanup`."""

import click

from openclaw import clock
from openclaw.cli import options, terminal
from openclaw.cli.options import Selection, flag, skipping_store
from openclaw.cli.sessions.cleanup_preview import preview
from openclaw.errors import OpenClawError
from openclaw.maintenance import cleanup


@click.command("cleanup")
@options.selection_options
@options.dry_run_option
@flag("--enforce", help="Apply, although the configured mode is warn.")
@flag("--fix-missing", help="Also remove sessions that have no message.")
@flag("--fix-dm-scope", help="Also remove DMs that routing no longer reaches.")
@click.option("--active-key", metavar="KEY", help="Keep this session and its parents.")
@options.json_option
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
    request = cleanup.Options(clock.now_ms(), enforce, fix_missing, fix_dm_scope, active_key)
    locations, summaries = selection.locations(), []
    run, report = preview, terminal.warn
    if not dry_run:
        from openclaw.cli.sessions import cleanup_run  # A preview needs no gateway client.

        address = cleanup_run.gateway_for(selection)
        if address and not address.is_ours_and_local:
            cleanup_run.through_other_gateway(address, selection, request, as_json)
            return
        run, report = cleanup_run.apply, terminal.fail
    for location in locations:
        with skipping_store(location, OpenClawError, may_skip=len(locations) > 1, report=report):
            summaries.append(run(selection.config, location, request, as_json))
    if as_json and summaries:
        mode = summaries[0].mode
        document = cleanup.as_document(summaries, mode, dry_run=dry_run, stores=len(locations))
        terminal.print_json(document)
    if len(summaries) < (1 if dry_run else len(locations)):
        raise click.exceptions.Exit(1)
