"""The notifications that a batch publishes once its commit is on disk."""

from typing import Any

from msgspec import Struct, field

from openclaw.engine.run_requests import RunRequest, RunResult
from openclaw.sessions.entry import Row


class SessionChanged(Struct, tag="Changed", gc=False):
    row: Row
    reason: str
    run_id: str | None = None  # If this is set, `reason` is the run's phase.


class Broadcast(Struct, tag="Told", gc=False):
    """An event for everyone who may read the session."""

    name: str
    payload: dict[str, Any]


class OutboxChanged(Struct, tag="Posted", gc=False):
    """The outbox has a new item."""


class RunQueued(Struct, tag="Queued", gc=False):
    key: str
    request: RunRequest = field(name="ticket")


class RunReady(Struct, tag="Due", gc=False):
    """The message is in the transcript, and this request holds the session until its run ends."""

    key: str
    request: RunRequest = field(name="ticket")
    session_id: str
    notices: tuple[str, ...]
    # The id and receipt of each other run that this turn also answers.
    merged_runs: tuple[tuple[str, bytes], ...] = field(default=(), name="riders")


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
    """The chat event for a message that no turn has produced."""
    payload = {"runId": run_id, "sessionKey": key, "seq": 0, "state": "final", "message": message}
    return Broadcast("chat", payload)
