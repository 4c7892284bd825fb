"""`openclaw backup`."""

import os

import click

from openclaw import clock, files
from openclaw.cli import terminal
from openclaw.cli.options import existing_file, flag, json_option, load_config
from openclaw.cli.progress import ProgressBar
from openclaw.config.loading import read_document
from openclaw.errors import InvalidInputError
from openclaw.maintenance import backup as backups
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
@json_option
@click.pass_context
def restore(context: click.Context, archive: str, target: str | None, as_json: bool) -> None:
    """Make a state directory from a backup, under any path.

    \b
    Example:
      openclaw backup restore nightly.tar.zst --target ~/restored
    """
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


def _verified(path: str) -> backups.Manifest:
    with ProgressBar() as bar:
        bar.start("Verifying", os.path.getsize(path))
        return backups.verify(path, advance=bar.advance)


def _report(line: str, manifest: backups.Manifest, as_json: bool, **fields: object) -> None:
    count = len(manifest.files)
    document = {"ok": True, **fields, "createdAt": manifest.created_at, "files": count}
    line += f" ({counted(count, 'file')}, of {manifest.created_at})"
    terminal.print_result(as_json, document, [line])
