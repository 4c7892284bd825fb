"""`openclaw sessions export`."""

import os
import sys
from collections.abc import Iterator

import click

from openclaw.cli import cells, terminal
from openclaw.cli.options import Selection, json_option, match_option, selection_options
from openclaw.cli.progress import ProgressBar
from openclaw.cli.sessions.transcripts import generation_option, open_transcript
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.maintenance.export.transcript_export import markdown
from openclaw.store.chunks import Stream
from openclaw.store.matching import KeyPattern
from openclaw.store.types import Query


@click.command()
@selection_options
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "markdown", "legacy"], case_sensitive=False),
    default="jsonl",
    help="The stored events (the default), the conversation, or a state directory for Node.",
)
@click.option("--session-key", metavar="KEY", help="The session to export.")
@match_option
@generation_option
@click.option("--output", metavar="DIR", help="For legacy: a new directory.")
@json_option
def export(
    selection: Selection,
    form: str,
    session_key: str | None,
    match: str | None,
    generation: int,
    output: str | None,
    as_json: bool,
) -> None:
    """Write transcripts to stdout, or whole stores in the Node release's layout.

    The legacy format takes all agents unless one is selected.

    \b
    Examples:
      openclaw sessions export --format markdown --session-key main > main.md
      openclaw sessions export --format legacy --output ~/for-node
    """
    if form == "legacy":
        if not output or session_key or generation:
            raise click.UsageError(
                "--format legacy needs --output DIR, and chooses by --match only"
            )
        _export_legacy(selection, os.path.abspath(output), match, as_json)
        return
    if output or as_json:
        raise click.UsageError(f"--format {form} writes to stdout: it takes no --output or --json")
    if session_key is not None and match is None:
        with open_transcript(selection, session_key, generation) as (session, transcript):
            terminal.write(_formatted(form, session.key, transcript.events))
    elif match is not None and session_key is None and not generation:
        for location in selection.locations():
            with ProgressBar() as bar:
                terminal.write(_matching(location, KeyPattern(match), form, bar))
    else:
        raise click.UsageError("give --session-key KEY, or --match GLOB without --generation")


def _matching(location: Location, glob: KeyPattern, form: str, bar: ProgressBar) -> Iterator[bytes]:
    with opening.for_export(location, terminal.warn) as store, store.snapshot():
        query = Query(ids=glob.live_ids(store))
        if bar.is_visible and not sys.stdout.isatty():  # A bar would garble text on the screen.
            bar.start(f"Exporting {location.agent_id}", store.count(query))
        for row in store.rows(query):
            bar.advance(1)
            for session in store.sessions([row.id]):
                yield from _formatted(form, row.key, session.current.events)


def _formatted(form: str, key: str, events: Stream) -> Iterator[bytes]:
    if form == "markdown":
        return markdown(key, events, clean=terminal.plain)
    blocks = iter(events.blocks())
    return map(terminal.plain_json, blocks) if sys.stdout.isatty() else blocks


def _export_legacy(selection: Selection, output: str, match: str | None, as_json: bool) -> None:
    from openclaw.maintenance.export.legacy_export import export_state

    is_selected = selection.agent is not None or selection.store is not None
    locations = selection.locations() if is_selected else selection.config.all_locations()
    is_wanted = KeyPattern("*" if match is None else match).matches
    with ProgressBar() as bar:
        sessions, archives = export_state(
            selection.config,
            locations,
            output,
            is_wanted,
            terminal.warn,
            lambda agent, total: bar.start(f"Exporting {agent}", total),
            bar.advance,
        )
    document = {"outputDir": output, "sessions": sessions, "archives": archives}
    what = f"{cells.counted(sessions, 'session')} and {cells.counted(archives, 'archive')}"
    line = f"Wrote {what}. Node opens them with OPENCLAW_STATE_DIR={output}"
    terminal.print_result(as_json, document, [line])
