"""`openclaw sessions archive`, `unarchive` and `delete`."""

from typing import Any

import click

from openclaw.cli import options, remote, terminal
from openclaw.cli.options import Command, Selection
from openclaw.cli.sessions.editors import Editor, EditResult, Operation
from openclaw.client.discovery import ConnectionOptions
from openclaw.errors import OpenClawError


def _edit_options(command: Command) -> Command:
    command = options.dry_run_option(options.json_option(command))
    command = options.match_option(remote.connection_options(command))
    return options.keys_argument(options.selection_options(command))


@click.command()
@_edit_options
def archive(**values: Any) -> None:
    """Shelve sessions. No cleanup, budget or retention touches an archived one.

    \b
    Example:
      openclaw sessions archive agent:main:dashboard:trip
    """
    _run("archive", **values)


@click.command()
@_edit_options
def unarchive(**values: Any) -> None:
    """Take sessions out of the archive.

    \b
    Example:
      openclaw sessions unarchive --match 'agent:main:dashboard:*'
    """
    _run("unarchive", **values)


@click.command()
@_edit_options
@options.yes_option
def delete(**values: Any) -> None:
    """Move sessions into a pack, from where only `sessions restore` brings them back.

    \b
    Example:
      openclaw sessions delete --match '*:hook:*' --dry-run
    """
    _run("delete", **values)


def _run(
    operation: Operation,
    selection: Selection,
    keys: tuple[str, ...],
    match: str | None,
    dry_run: bool,
    connection: ConnectionOptions,
    as_json: bool,
    yes: bool = True,
) -> None:
    try:
        if bool(keys) == (match is not None):
            raise click.UsageError("give keys, or --match")
        if not (yes or dry_run):
            options.confirm(f"Delete {', '.join(keys) or f'all that matches {match}'}?")
        stores = selection.by_store(keys) or {location: {} for location in selection.locations()}
        if connection.url and match is not None:
            raise click.UsageError(
                "--match reads the store on this machine, so it does not go with --url"
            )
        results: dict[str, EditResult] = {}
        for location, spellings in stores.items():
            editor = Editor(selection.config, location, operation, dry_run)
            results |= editor.edit(spellings, match, connection)
    except (click.UsageError, OpenClawError, OSError) as error:
        if as_json:
            problem = {"type": "cli_error", "message": terminal.explain(error)}
            terminal.print_json({"ok": False, "error": problem})
        raise
    outcomes = [results[typed] for typed in keys] or list(results.values())
    problems = [f"{each.key}: {each.error}" for each in outcomes if not each.ok]
    done = [f"{each.status.replace('_', ' ')}: {each.key}" for each in outcomes if each.ok]
    document = {"ok": not problems, "operation": operation, "dryRun": dry_run, "results": outcomes}
    terminal.print_result(as_json, document, done if outcomes else ["No session matches."])
    options.exit_on_problems(problems)
