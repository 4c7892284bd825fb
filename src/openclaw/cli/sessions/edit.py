"""`openclaw sessions archive`, `unarchive` and `delete`."""

from typing import Any

import click

from openclaw.cli import remote, terminal
from openclaw.cli.options import (
    Command,
    Selection,
    confirm,
    dry_run_option,
    json_option,
    match_option,
    selection_options,
    yes_option,
)
from openclaw.cli.sessions.editors import Editor, EditResult, Operation
from openclaw.client import discovery
from openclaw.client.discovery import ConnectionOptions
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.errors import OpenClawError
from openclaw.store.matching import KeyPattern
from openclaw.store.types import Query


def _edit_options(command: Command) -> Command:
    for decorate in (
        json_option,
        dry_run_option,
        remote.connection_options,
        match_option,
        selection_options,
    ):
        command = decorate(command)
    return click.argument("keys", nargs=-1, metavar="[KEY]...")(command)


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
@yes_option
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
    gateway_options: ConnectionOptions,
    as_json: bool,
    yes: bool = True,
) -> None:
    try:
        if bool(keys) == (match is not None):
            raise click.UsageError("give keys, or --match")
        if not (yes or dry_run):
            confirm(terminal.plain(f"Delete {', '.join(keys) or f'all that matches {match}'}?"))
        outcomes = _outcomes(operation, selection, keys, match, dry_run, gateway_options)
    except (click.UsageError, OpenClawError, OSError) as error:
        if as_json:
            problem = {"type": "cli_error", "message": terminal.explain(error)}
            terminal.print_json({"ok": False, "error": problem})
        raise
    ok = all(outcome.ok for outcome in outcomes)
    if as_json:
        terminal.print_json(
            {"ok": ok, "operation": operation, "dryRun": dry_run, "results": outcomes}
        )
    else:
        done = [f"{each.status.replace('_', ' ')}: {each.key}" for each in outcomes if each.ok]
        terminal.print_lines(done if outcomes else ["No session matches."])
    for outcome in outcomes:
        if not outcome.ok:
            terminal.fail(f"{outcome.key}: {outcome.error}")
    if not ok:
        raise click.exceptions.Exit(1)


def _outcomes(
    operation: Operation,
    selection: Selection,
    keys: tuple[str, ...],
    match: str | None,
    dry_run: bool,
    gateway_options: ConnectionOptions,
) -> list[EditResult]:
    config = selection.config
    stores = selection.by_store(keys) or {location: {} for location in selection.locations()}
    if gateway_options.url and match is not None:
        raise click.UsageError(
            "--match reads the store on this machine, so it does not go with --url"
        )
    found: dict[str, EditResult] = {}
    for location, spellings in stores.items():
        named = {typed: each[0] for typed, each in spellings.items()}
        if not gateway_options.url:
            named = _stored_keys(location, spellings, match)
        distinct = list(dict.fromkeys(named.values()))
        editor = Editor(config, location, operation, dry_run)
        if address := discovery.gateway_serving(config, [location], gateway_options):
            with remote.connect(address, gateway_options.timeout_ms) as gateway:
                done = [editor.through(gateway, key) for key in distinct]
        else:
            done = editor.in_store(distinct)
        by_key = dict(zip(distinct, done, strict=True))
        found |= {typed: by_key[key] for typed, key in named.items()}
    return [found[typed] for typed in keys] or list(found.values())


def _stored_keys(
    location: Location, spellings: dict[str, list[str]], match: str | None
) -> dict[str, str]:
    with opening.for_reading(location, lambda _: None) as opened, opened.store.snapshot():
        store = opened.store
        if match is None:
            return {
                typed: next(filter(store.get, each), each[0]) for typed, each in spellings.items()
            }
        rows = store.rows(Query(ids=KeyPattern(match).live_ids(store)))
        return {f"{location.agent_id} {row.key}": row.key for row in rows}
