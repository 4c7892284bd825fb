"""`openclaw sessions cleanup`."""

import click

from openclaw import clock
from openclaw.cli import options, terminal
from openclaw.cli.options import Selection, flag, skipping_store
from openclaw.cli.sessions.cleanup_preview import preview
from openclaw.config.paths import Location
from openclaw.errors import OpenClawError, StoreError
from openclaw.maintenance import cleanup
from openclaw.store.locating import locate


@click.command("cleanup")
@options.selection_options
@options.dry_run_option
@flag("--enforce", help="Apply, although the configured mode is warn.")
@flag("--fix-missing", help="Also remove sessions that have no message.")
@flag("--fix-dm-scope", help="Also remove DMs that routing no longer reaches.")
@click.option("--active-key", metavar="KEY", help="Keep this session and its parents.")
@click.option(
    "--preview",
    "preview_id",
    metavar="ID",
    help="Refuse if the settings differ from this dry run's, or if more would be destroyed.",
)
@options.json_option
def clean_up(
    selection: Selection,
    dry_run: bool,
    enforce: bool,
    fix_missing: bool,
    fix_dm_scope: bool,
    active_key: str | None,
    preview_id: str | None,
    as_json: bool,
) -> None:
    """Move old and surplus sessions into a pack, and give their space back.

    `sessions restore --last` brings back what went into the pack. A running Node gateway does the
    cleanup itself, by its own rules: a dry run then predicts those, and there is no way back.

    \b
    Example:
      openclaw sessions cleanup --dry-run
    """
    request = cleanup.Options(
        clock.now_ms(), enforce, fix_missing, fix_dm_scope, active_key, preview_id
    )
    locations, summaries = selection.locations(), []
    if not _is_imported(locations[0]):
        from openclaw.cli.sessions import cleanup_elsewhere  # It loads the gateway client.

        if address := cleanup_elsewhere.other_gateway(selection):
            elsewhere = cleanup_elsewhere.preview if dry_run else cleanup_elsewhere.apply
            elsewhere(address, selection, request, as_json)
            return
    run, report = preview, terminal.warn
    if not dry_run:
        from openclaw.cli.sessions import cleanup_run  # A preview needs no gateway client.

        run, report = cleanup_run.apply, terminal.fail
        for location in locations if preview_id and len(locations) > 1 else ():
            # This refuses a stale preview before any store changes.
            preview(selection.config, location, request, True)
    for location in locations:
        with skipping_store(location, OpenClawError, may_skip=len(locations) > 1, report=report):
            summaries.append(run(selection.config, location, request, as_json))
    if as_json and summaries:
        mode = summaries[0].mode
        document = cleanup.as_document(summaries, mode, dry_run=dry_run, stores=len(locations))
        terminal.print_json(document)
    if len(summaries) < (1 if dry_run else len(locations)):
        raise click.exceptions.Exit(1)


def _is_imported(location: Location) -> bool:
    """Whether we have a database here, which no other gateway would serve."""
    try:
        return locate(location).exists
    except StoreError:
        return True  # The cleanup reports this, and goes on with the other stores.
