"""What others hear of once it is on disk."""

from typing import Any

from msgspec import Struct, field

from openclaw.engine.run_requests import RunRequest, RunResult
from openclaw.sessions.entry import Row


class SessionChanged(Struct, tag="Changed", gc=False):
    row: Row
    reason: str
    run_id: str | None = None  # with it, the reason is the run's phase


class Broadcast(Struct, tag="Told", gc=False):
    """An event for everyone who may read the session."""

    name: str
    payload: dict[str, Any]


class OutboxChanged(Struct, tag="Posted", gc=False):
    """The outbox has a new letter."""


class RunQueued(Struct, tag="Queued", gc=False):
    key: str
    request: RunRequest = field(name="ticket")


class RunReady(Struct, tag="Due", gc=False):
    """The message is in the transcript, and the session is this ticket's until it ends."""

    key: str
    request: RunRequest = field(name="ticket")
    session_id: str
    notices: tuple[str, ...]
    merged_runs: tuple[tuple[str, bytes], ...] = field(
        default=(), name="riders"
    )  # id and receipt of the runs that it answers too


class StopRun(Struct, tag="Halted", gc=False):
    """The session's running turn is to stop; with an id, only if it is that one."""

    key: str
    run_id: str | None = None


class StopChildren(Struct, tag="Disowned", gc=False):
    """The session's sub-agents are to stop."""

    key: str


class RunEnded(Struct, tag="Ended", gc=False):
    key: str
    run_id: str
    result: RunResult = field(name="ending")


RunNotification = RunQueued | RunReady | StopRun | StopChildren | RunEnded
Notification = SessionChanged | Broadcast | OutboxChanged | RunNotification


def chat_message(key: str, run_id: str, message: dict[str, Any]) -> Broadcast:
    """Words that took no turn."""
    return Broadcast(
        "chat", {"runId": run_id, "sessionKey": key, "seq": 0, "state": "final", "message": message}
    )
