"""What clients hear of once it is on disk."""

from typing import Any

from msgspec import Struct

from openclaw.sessions.entry import Row


class Changed(Struct, gc=False):
    row: Row
    reason: str


class Said(Struct, gc=False):
    """The end of a run: a message for whoever watches the session, or why there is none."""

    key: str
    run_id: str
    message: dict[str, Any] | None = None
    error: str | None = None


class Posted(Struct, gc=False):
    """The outbox has a new letter."""


News = Changed | Said | Posted
