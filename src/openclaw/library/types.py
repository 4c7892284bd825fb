"""What the API gives back."""

from typing import Any

from msgspec import Struct

from _fastcore import flags
from openclaw.sessions.entry import Row, kind_of, parse_entry

Message = dict[str, Any]


class Address(Struct, frozen=True):
    """Where a conversation is kept. The session need not exist yet."""

    key: str
    agent_id: str
    # These two choose the reset policy.
    channel: str
    kind: str  # direct, group or thread
    sender: str = ""  # It is stored with each `user` message, as `channel:id`.
    is_owner: bool = False  # It is a DM of the owner.


class SessionInfo(Struct, frozen=True):
    key: str
    agent_id: str
    session_id: str  # A reset gives the session a new id.
    updated_at: int  # epoch milliseconds
    kind: str  # as in `openclaw sessions`
    label: str | None
    is_archived: bool
    is_running: bool

    @classmethod
    def of(cls, row: Row, agent_id: str) -> "SessionInfo":
        entry, bits = parse_entry(row.entry), row.flags
        states = bool(bits & flags.ARCHIVED), bool(bits & flags.RUNNING)
        names = row.key, agent_id, entry.session_id
        return cls(*names, row.updated_at, kind_of(bits), entry.label, *states)
