"""What others hear of once it is on disk."""

from typing import Any

from msgspec import Struct

from openclaw.engine.run_requests import Ending, Ticket
from openclaw.sessions.entry import Row


class Changed(Struct, tag=True, gc=False):
    row: Row
    reason: str
    run_id: str | None = None  # with it, the reason is the run's phase


class Told(Struct, tag=True, gc=False):
    """An event for everyone who may read the session."""

    name: str
    payload: dict[str, Any]


class Posted(Struct, tag=True, gc=False):
    """The outbox has a new letter."""


class Queued(Struct, tag=True, gc=False):
    key: str
    ticket: Ticket


class Due(Struct, tag=True, gc=False):
    """The message is in the transcript, and the session is this ticket's until it ends."""

    key: str
    ticket: Ticket
    session_id: str
    notices: tuple[str, ...]
    riders: tuple[tuple[str, bytes], ...] = ()  # id and receipt of the runs that it answers too


class Halted(Struct, tag=True, gc=False):
    """The session's running turn is to stop; with an id, only if it is that one."""

    key: str
    run_id: str | None = None


class Disowned(Struct, tag=True, gc=False):
    """The session's sub-agents are to stop."""

    key: str


class Ended(Struct, tag=True, gc=False):
    key: str
    run_id: str
    ending: Ending


RunNews = Queued | Due | Halted | Disowned | Ended
News = Changed | Told | Posted | RunNews


def said(key: str, run_id: str, message: dict[str, Any]) -> Told:
    """Words that took no turn."""
    return Told(
        "chat", {"runId": run_id, "sessionKey": key, "seq": 0, "state": "final", "message": message}
    )
