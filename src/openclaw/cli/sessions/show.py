"""`openclaw sessions show`."""

from collections.abc import Iterator
from itertools import islice

import click

from openclaw import clock
from openclaw.cli import cells, terminal
from openclaw.cli.options import Count, Selection, json_option, selection_options
from openclaw.cli.sessions.transcripts import generation_option, open_transcript
from openclaw.plurals import counted
from openclaw.sessions.entry import parse_entry
from openclaw.sessions.events import active_path
from openclaw.sessions.passages import Passage, passage_or_failure
from openclaw.store.types import Session, Transcript

_TOOL_LINES_MAX = 8
_TOOL_CHARS_MAX = 800


@click.command()
@click.argument("key")
@selection_options
@click.option("--tail", type=Count(or_all=True), default=50, help="How many messages [50].")
@generation_option
@json_option
def show(selection: Selection, key: str, tail: int | None, generation: int, as_json: bool) -> None:
    """Print the end of a conversation.

    \b
    Example:
      openclaw sessions show main --tail 10
    """
    with open_transcript(selection, key, generation) as (session, transcript):
        events = (event for _, event in active_path(transcript.events.lines_backwards))
        newest = list(islice(filter(None, map(passage_or_failure, events)), tail and tail + 1))
        passages, has_more = newest[:tail][::-1], len(newest) > (tail or len(newest))
    if as_json:
        found = {"sessionKey": session.key, "sessionId": transcript.session_id}
        terminal.print_json(found | {"hasMore": has_more, "messages": passages})
        return
    terminal.print_lines(_heading(session, transcript, has_more))
    terminal.print_lines(line for passage in passages for line in _lines(passage))
    terminal.print_lines([] if passages else ["", "No messages."])


def _heading(session: Session, transcript: Transcript, has_more: bool) -> Iterator[str]:
    label = parse_entry(session.entry.narrow).label
    yield f"{session.key} ({label})" if label else session.key
    yield f"id {transcript.session_id}, updated {cells.age(clock.now_ms() - session.updated_at)}"
    if session.earlier:
        yield f"{counted(len(session.earlier), 'earlier generation')}: see --generation"
    if has_more:
        yield "Older messages are left out: see --tail"


def _lines(passage: Passage) -> Iterator[str]:
    yield ""
    yield f"{passage.at[:19].replace('T', ' ')} {passage.speaker}".strip()
    lines = passage.text.splitlines()
    if passage.speaker.startswith("tool"):
        shown = passage.text[:_TOOL_CHARS_MAX].splitlines()[:_TOOL_LINES_MAX]
        lines = lines if shown == lines else [*shown, "[...]"]
    # The indent keeps a message's text from passing for the heading of another message.
    yield from (f"  {line.expandtabs(4)}" for line in lines)
