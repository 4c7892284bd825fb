"""What is asked of a session, and how that ended."""

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from openclaw.sessions.entry import Route

CUT_SHORT = "the gateway stopped before it had answered: send that again"
CLIENT_CHANNEL = "webchat"  # of a message that came through no bridge


class Requester(Struct, omit_defaults=True, kw_only=True):
    """The turn that has sent a message to another session, and is to get the answer."""

    key: str
    agent_id: str
    session_id: str
    route: Route | None = None
    is_private: bool = False
    is_isolated: bool = False
    is_parent: bool = False
    discards: bool = False  # the child is deleted once it has answered
    onward: "Requester | None" = None  # its own parent, if that turn is a sub-agent's


class RunRequest(Struct, omit_defaults=True, kw_only=True):
    """It waits in the inbox while the session is busy."""

    run_id: str
    agent_id: str
    text: str
    kind: Literal["turn", "note", "compact", "export"] = "turn"  # a note asks for no turn
    fields: dict[str, Any] = {}  # for the stored message
    is_private: bool = False  # from the owner, where nobody else reads
    is_isolated: bool = False  # the model sees nothing that came before
    is_background: bool = False  # no interaction, and so no memory flush
    instructions: str = ""  # added to the system prompt
    model: str = ""
    thinking: str = ""
    timeout_ms: int | None = None
    route: Route | None = None  # where the reply goes if no request takes it
    is_awaited: bool = False  # a bridge's request waits for it
    receipt: bytes = b""
    is_new: bool = False
    watched: str = ""  # the key whose notices it is told, if not its own session's
    gateway_id: int = field(
        default=0, name="home"
    )  # among several gateways, the one that took it and is to run it
    origin: Requester | None = None
    cause: str = ""  # the first of the messages that have led to this one, if another has

    @property
    def awaits_answer(self) -> bool:
        return self.kind != "note" and not self.is_background


decode_request = msgspec.json.Decoder(RunRequest).decode


class RunResult(Struct, omit_defaults=True, kw_only=True):
    status: Literal["ok", "error", "aborted"]
    text: str = ""
    error: str | None = None
    is_for_anyone: bool = False  # the error quotes no provider
    message: dict[str, Any] | None = None
    result: dict[str, Any] | None = None  # of a compaction
    session_id: str = ""
    ended_at: int = 0
    duration_ms: int = 0
    is_delivered: bool = False
    replies: list[dict[str, Any]] = []  # for the bridge's request
    is_new: bool = False

    @property
    def cause(self) -> str:
        """Of one that is not ok."""
        return self.error or "the run was aborted"


decode_result = msgspec.json.Decoder(RunResult).decode
