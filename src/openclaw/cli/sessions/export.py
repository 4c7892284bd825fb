"""`openclaw sessions export`."""

import os
import sys
from collections.abc import Iterator

import click

from openclaw import limits
from openclaw.cli import terminal
from openclaw.cli.options import (
    Selection,
    exit_on_problems,
    json_option,
    match_option,
    person_option,
    selection_options,
)
from openclaw.cli.progress import ProgressBar
from openclaw.cli.sessions.transcripts import generation_option, open_transcript
from openclaw.config.paths import Location
from openclaw.engine import opening
from openclaw.maintenance.export.transcript_export import markdown
from openclaw.plurals import counted
from openclaw.sessions.authorship import Person
from openclaw.store.chunks import Sealed, Stream
from openclaw.store.contract import Store
from openclaw.store.locating import locate
from openclaw.store.matching import KeyPattern
from openclaw.store.opening import open_at
from openclaw.store.packs import reasons
from openclaw.store.types import Query, Session

_HELD_BYTES_MAX = 4 * limits.MIB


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
@person_option
@generation_option
@click.option("--output", metavar="DIR", help="For --person and legacy: a new directory.")
@click.option("--media", metavar="DIR", help="With --session-key: save its attachments there too.")
@json_option
def export(
    selection: Selection,
    form: str,
    session_key: str | None,
    match: str | None,
    person: str | None,
    generation: int,
    output: str | None,
    media: str | None,
    as_json: bool,
) -> None:
    """Write transcripts to stdout, or whole stores in the Node release's layout.

    --person writes one person's sessions as JSONL and Markdown, with their media. It and the
    legacy format take all agents unless one is selected.

    \b
    Examples:
      openclaw sessions export --format markdown --session-key main > main.md
      openclaw sessions export --person telegram:1001 --output ~/for-1001
      openclaw sessions export --format legacy --output ~/for-node
    """
    if media is not None and not (media and session_key):
        raise click.UsageError("--media DIR goes with --session-key")
    if person is not None:
        if not output or form == "legacy" or session_key or match or generation:
            raise click.UsageError("--person needs --output DIR, and no other choice of sessions")
        _export_person(selection, person, os.path.abspath(output), as_json)
        return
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
            if media and locate(location := selection.locate(session_key)[0]).exists:
                _save_media(location, session.key, transcript.events, media)
            if session.earlier and not generation:
                _warn_of_generations(len(session.earlier))
            if not sys.stdout.isatty() and sys.stdout.seekable():  # A file keeps nobody waiting.
                terminal.write(_formatted(form, session.key, transcript.events))
                return
            events = _in_memory(transcript.events)
        terminal.write(_formatted(form, session.key, events))
    elif match is not None and session_key is None and not generation:
        for location in selection.locations():
            with ProgressBar() as bar:
                terminal.write(_matching(location, KeyPattern(match), form, bar))
    else:
        raise click.UsageError("give --session-key KEY, or --match GLOB without --generation")


def _save_media(location: Location, key: str, events: Stream, directory: str) -> None:
    from openclaw.maintenance.export.media_export import write_media  # Few exports need them.
    from openclaw.store import media_use

    with open_at(location) as store:
        write_media(store, key, media_use.names_in(events.blocks()), os.path.abspath(directory))


def _matching(location: Location, glob: KeyPattern, form: str, bar: ProgressBar) -> Iterator[bytes]:
    """No lock or snapshot is held while the reader of the output takes its time."""
    with opening.with_transcripts(location, terminal.warn) as store:
        with store.snapshot():
            keys = dict.fromkeys(row.key for row in store.rows(Query(ids=glob.live_ids(store))))
            records = (
                each for each in store.pack_index.newest_first() if each.reason != reasons.FILE
            )
            packed = [record.key for record in records if glob.matches(record.key)]
        keys |= dict.fromkeys(packed)
        if bar.is_visible and not sys.stdout.isatty():  # A bar would garble text on the screen.
            bar.start(f"Exporting {location.agent_id}", len(keys))
        waiting, generations, exported_packed = iter(keys), 0, 0
        while sessions := _read_some(store, waiting):
            for session in sessions:
                generations += len(session.earlier)
                exported_packed += not session.id
                yield from _formatted(form, session.key, session.current.events)
                bar.advance(1)
    if generations:
        _warn_of_generations(generations)
    if (removed := len(packed) - exported_packed) > 0:
        terminal.warn(
            f"left out {counted(removed, 'deleted session')}: `openclaw sessions restore "
            "--list` shows them"
        )


def _read_some(store: Store, keys: Iterator[str]) -> list[Session]:
    """The next sessions, live or evicted, with their current transcripts in memory."""
    sessions, held = [], 0
    with store.snapshot(), store.packs:
        for session in filter(None, map(store.find, keys)):
            session.current.events = _in_memory(session.current.events)
            sessions.append(session)
            held += session.current.events.held_bytes() + limits.KIB
            if held > _HELD_BYTES_MAX or store.packs.has_many_open:
                break
    return sessions


def _in_memory(events: Stream) -> Stream:
    """A compressed copy, which lets the store's snapshot end before the output is read."""
    return Sealed(list(events.chunks()))


def _warn_of_generations(count: int) -> None:
    terminal.warn(
        f"left out {counted(count, 'earlier generation')}: --generation N exports one, and "
        "--format legacy all"
    )


def _export_person(selection: Selection, typed: str, output: str, as_json: bool) -> None:
    from openclaw.maintenance.export.person_export import export_person

    config, locations = selection.config, selection.locations_or_all()
    result = export_person(
        config, locations, Person.find(config.settings, typed), output, terminal.warn
    )
    problems = [
        f"{key} has messages of unknown authorship, which are left out: read it with `openclaw "
        "sessions show`"
        for key in result.unknown_authorship
    ]
    if not result.sessions:
        problems.append(f"nothing that is known to be of {typed} is stored, so nothing was written")
    media = counted(len(result.media), "media file")
    what = f"{counted(len(result.sessions), 'session')} and {media}"
    lines = [f"Wrote {what} to {output}."] if result.sessions else []
    terminal.print_result(
        as_json, {"ok": not problems, "outputDir": output, "result": result}, lines
    )
    exit_on_problems(problems)


def _formatted(form: str, key: str, events: Stream) -> Iterator[bytes]:
    if form == "markdown":
        return markdown(key, events, clean=terminal.plain)
    blocks = iter(events.blocks())
    return map(terminal.plain_json, blocks) if sys.stdout.isatty() else blocks


def _export_legacy(selection: Selection, output: str, match: str | None, as_json: bool) -> None:
    from openclaw.maintenance.export.legacy_export import export_state

    locations = selection.locations_or_all()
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
    what = f"{counted(sessions, 'session')} and {counted(archives, 'archive')}"
    line = f"Wrote {what}. Node opens them with OPENCLAW_STATE_DIR={output}"
    terminal.print_result(as_json, document, [line])
