"""`openclaw sessions export-trajectory`."""

import os

import click

from openclaw.cli import terminal
from openclaw.cli.options import Selection, json_option, selection_options
from openclaw.engine import opening
from openclaw.errors import NotFoundError
from openclaw.maintenance.export import trajectory_export

_DIRECTORY = click.Path(exists=True, file_okay=False)


@click.command("export-trajectory")
@click.option("--session-key", required=True, metavar="KEY", help="The session.")
@click.option("--workspace", default=".", type=_DIRECTORY, help="Where to write [here].")
@click.option("--output", metavar="NAME", help="Its name in .openclaw/trajectory-exports.")
@selection_options
@json_option
def export_trajectory(
    session_key: str, workspace: str, output: str | None, selection: Selection, as_json: bool
) -> None:
    """Write a session's conversation and trajectory, redacted, for a bug report.

    \b
    Example:
      openclaw sessions export-trajectory --session-key main --output bug
    """
    with opening.one_session(*selection.locate(session_key), terminal.warn) as session:
        if session is None:
            raise NotFoundError(f"there is no session {session_key}: see `openclaw sessions`")
        done = trajectory_export.export_trajectory(
            session, os.path.abspath(workspace), output, selection.config.paths
        )
    wrote = f"Wrote {done.event_count} events to {done.display_path}"
    advice = "Read it before you share it: redaction knows only the usual shapes of secrets."
    terminal.print_result(as_json, done, [wrote, advice])
