"""What `sessions show` and `sessions export` share: one session's transcript, by key."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from openclaw.cli import terminal
from openclaw.cli.options import Selection
from openclaw.engine import opening
from openclaw.errors import NotFoundError
from openclaw.store.types import Session, Transcript

generation_option = click.option(
    "--generation",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="The Nth transcript before the current one, as kept by a reset or a restore.",
)


@contextmanager
def open_transcript(
    selection: Selection, typed: str, generation: int
) -> Iterator[tuple[Session, Transcript]]:
    location, keys = selection.locate(typed)
    with opening.one_session(location, keys, terminal.warn) as session:
        if session is None:
            raise NotFoundError(
                f"agent {location.agent_id} has no session {keys[0]}; `openclaw sessions` lists "
                "those it has, and `openclaw sessions restore --list` those that were removed"
            )
        if generation > len(session.earlier):
            raise NotFoundError(
                f"--generation {generation}: {session.key} has {len(session.earlier)} earlier ones"
            )
        yield session, session.transcripts[-1 - generation]
