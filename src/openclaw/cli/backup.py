"""`openclaw backup`."""

import os
from contextlib import ExitStack

import click

from openclaw import clock, files
from openclaw.cli import terminal
from openclaw.cli.jobs import perform
from openclaw.cli.options import (
    Selection,
    existing_file,
    exit_on_problems,
    flag,
    json_option,
    load_config,
)
from openclaw.cli.progress import ProgressBar
from openclaw.config.loading import read_document
from openclaw.errors import InvalidInputError
from openclaw.maintenance import backup as backups
from openclaw.maintenance.backup_sessions import Recovered
from openclaw.maintenance.jobs import RecoverJob
from openclaw.plurals import counted


@click.group()
def backup() -> None:
    """Copy the whole state directory, consistently, while it is in use.

    \b
    Example:
      openclaw backup create --output ~/backups/ --verify
    """


@backup.command()
@click.option("--output", metavar="PATH", help="A directory, or a .tar.zst or .tar.gz file.")
@flag("--verify", "verifies", help="Read the backup back afterwards.")
@json_option
def create(output: str | None, verifies: bool, as_json: bool) -> None:
    """Write a backup. It holds the config, and so its secrets.

    \b
    Example:
      openclaw backup create --output ~/backups/
    """
    config = load_config()
    if output is None:
        is_inside = files.is_within(f"{os.getcwd()}/backup", config.paths.state)
        output = f"{config.paths.home}/" if is_inside else "./"
    path = config.paths.expand(output)
    if output.endswith("/") or os.path.isdir(path):
        path = f"{path}/{backups.default_name(clock.now_ms())}"
    with ProgressBar() as bar:
        if bar.is_visible and os.path.isdir(config.paths.state):  # The total costs an extra walk.
            bar.start("Backing up", files.tree_size(config.paths.state))
        document = read_document(config.paths, os.environ)
        manifest = backups.create(config, document, path, bar.advance)
    for skipped in manifest.skipped:
        terminal.warn(f"{skipped} is a link or a special file, and is left out")
    if verifies:
        _verified(path)
    _report(f"Wrote {path}", manifest, as_json, archivePath=path, verified=verifies)


@backup.command()
@click.argument("archive", type=existing_file)
@json_option
def verify(archive: str, as_json: bool) -> None:
    """Check every file of a backup against its manifest.

    \b
    Example:
      openclaw backup verify nightly.tar.zst
    """
    path = os.path.abspath(archive)
    _report(f"{path} is sound", _verified(path), as_json, archivePath=path)


@backup.command()
@click.argument("archive", type=existing_file)
@click.option("--target", metavar="DIR", help="A new or empty directory [the state directory].")
@click.option("--session", "keys", metavar="KEY", multiple=True, help="Only this one; repeatable.")
@json_option
@click.pass_context
def restore(
    context: click.Context, archive: str, target: str | None, keys: tuple[str, ...], as_json: bool
) -> None:
    """Make a state directory from a backup, or bring single sessions into the present one.

    --session works while the gateway runs. It overwrites nothing: what a live session has lost
    since the backup comes back as an earlier generation.

    \b
    Examples:
      openclaw backup restore nightly.tar.zst --target ~/restored
      openclaw backup restore nightly.tar.zst --session agent:main:telegram:direct:1001
    """
    if keys and target:
        raise click.UsageError("--session restores into the state directory, so leave out --target")
    if keys:
        _restore_sessions(archive, keys, as_json)
        return
    path, directory = os.path.abspath(archive), os.path.abspath(target or context.obj.state)
    if not target and os.path.isdir(directory) and os.listdir(directory):
        raise InvalidInputError(
            f"{directory} is not an empty directory, and a restore overwrites nothing: give "
            "--target DIR, or stop the gateway and move that directory away"
        )
    with ProgressBar() as bar:
        bar.start("Restoring", os.path.getsize(path))
        manifest = backups.restore(path, directory, bar.advance)
    if problem := manifest.damage():
        terminal.warn(f"{problem}: run `openclaw doctor` on the restored directory")
    done = f"Restored to OPENCLAW_STATE_DIR={directory}"
    _report(done, manifest, as_json, archivePath=path, targetPath=directory)
    if not as_json:
        terminal.print_lines(["Its bridges and cron jobs wait for `openclaw gateway confirm`."])


def _restore_sessions(archive: str, keys: tuple[str, ...], as_json: bool) -> None:
    config = load_config()
    named = list(Selection(config, None, False, None).by_store(keys).items())
    with ExitStack() as stack:
        with ProgressBar() as bar:
            bar.start("Reading", os.path.getsize(archive))
            store_of = stack.enter_context(backups.extracted_stores(archive, config, bar.advance))
        job = RecoverJob(named, [], [store_of(location.agent_id) for location, _ in named])
        result = perform(config, job, Recovered, "Restoring")
    lines = [
        *(f"Restored {key}." for key in result.restored),
        *(
            f"{key} is live, and has gained an earlier generation."
            for key in result.earlier_generations
        ),
        *(f"{key} has all that the backup has." for key in result.unchanged),
    ]
    way_out = "to look into the backup, restore all of it with --target"
    problems = [
        *(f"{key} was purged, and stays so: {way_out}" for key in result.purged),
        *(f"the backup has no session {key}: {way_out}" for key in result.not_found),
    ]
    terminal.print_result(as_json, {"ok": not problems, "sessions": result}, lines)
    exit_on_problems(problems)


def _verified(path: str) -> backups.Manifest:
    with ProgressBar() as bar:
        bar.start("Verifying", os.path.getsize(path))
        return backups.verify(path, advance=bar.advance)


def _report(line: str, manifest: backups.Manifest, as_json: bool, **fields: object) -> None:
    count = len(manifest.files)
    document = {"ok": True, **fields, "createdAt": manifest.created_at, "files": count}
    line += f" ({counted(count, 'file')}, of {manifest.created_at})"
    terminal.print_result(as_json, document, [line])
