"""A request for a run in a session, and the result of that run."""

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from openclaw.sessions.entry import Route
from openclaw.sessions.events import LOCAL_SENDER

INTERRUPTED = "the gateway stopped before it had answered"
CUT_SHORT = f"{INTERRUPTED}: send that again"
CLIENT_CHANNEL = "webchat"  # The channel of a message that came through no bridge.


class Requester(Struct, omit_defaults=True, kw_only=True):
    """The turn that has sent a message to another session, and is to get the answer."""

    key: str
    agent_id: str
    session_id: str
    route: Route | None = None
    is_private: bool = False
    is_isolated: bool = False
    is_parent: bool = False
    discards: bool = False  # The child is deleted once it has answered.
    onward: "Requester | None" = None  # The requester's own parent, if it is a sub-agent.


class ToolSchema(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str
    parameters: dict[str, Any]
    strict: bool = False


class ModelOptions(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """What a client of the OpenAI endpoint asks of the model."""

    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    sampling: dict[str, float | int] = {}
    response_format: dict[str, Any] | None = None
    tools: tuple[ToolSchema, ...] = ()  # The client runs these itself.
    tool_choice: str = "auto"
    parallel_tool_calls: bool | None = None


class RunRequest(Struct, omit_defaults=True, kw_only=True):
    """A request waits in the session's inbox while the session is busy."""

    run_id: str
    agent_id: str
    text: str
    kind: Literal["turn", "note", "compact", "export"] = "turn"  # A note starts no run.
    sender: str = LOCAL_SENDER  # The author of the text as `channel:id`, or "" if it is not known.
    fields: dict[str, Any] = {}  # Extra fields of the stored message.
    is_stopped: bool = False  # It is a note that was to be a turn, until a person stopped it.
    is_private: bool = False  # The owner sent it, and nobody else reads the session or the reply.
    is_isolated: bool = False  # The model sees no earlier messages.
    is_background: bool = False  # It counts as no interaction, and causes no memory flush.
    instructions: str = ""  # Text to add to the system prompt.
    model: str = ""
    thinking: str = ""
    timeout_ms: int | None = None
    route: Route | None = None  # The chat that gets the reply.
    is_awaited: bool = False  # A bridge's request waits for the reply.
    is_uncapped: bool = False  # Its bridge would only have to hold it, so `queue.cap` spares it.
    receipt: bytes = b""
    is_new: bool = False
    watched: str = ""  # The session whose notices the turn gets, if not its own.
    gateway_id: int = field(default=0, name="home")  # The gateway that accepted it and must run it.
    origin: Requester | None = None
    options: ModelOptions | None = None
    is_continuation: bool = False  # The transcript already ends with what the model is to answer.
    is_adopted: bool = False  # The gateway process that accepted it is gone, with its client.
    cron_job: str = ""  # the id of the job whose run this is
    tools: tuple[str, ...] | None = None  # If this is set, no other tools are offered.
    cause: str = ""  # The run that began this chain of messages between sessions, if any.

    @property
    def awaits_answer(self) -> bool:
        return self.kind != "note" and not self.is_background


class ResumableTurn(Struct, omit_defaults=True):
    request: RunRequest  # without its message, which is in the transcript
    started_at: int
    merged_runs: tuple[tuple[str, bytes], ...] = ()


decode_request = msgspec.json.Decoder(RunRequest).decode


class RunResult(Struct, omit_defaults=True, kw_only=True):
    status: Literal["ok", "error", "aborted"]
    text: str = ""
    error: str | None = None
    is_for_anyone: bool = False  # The error quotes no provider, so anyone may see it.
    message: dict[str, Any] | None = None
    result: dict[str, Any] | None = None  # The outcome of a compaction.
    session_id: str = ""
    ended_at: int = 0
    duration_ms: int = 0
    is_delivered: bool = False
    replies: list[dict[str, Any]] = []  # The replies for the bridge's waiting request.
    is_new: bool = False
    is_suspended: bool = False  # The gateway is stopping, and its next start goes on with the run.

    @property
    def stop_reason(self) -> str:
        return str((self.message or {}).get("stopReason", ""))

    @property
    def cause(self) -> str:
        """Why a run that is not ok ended."""
        return self.error or "the run was aborted"


decode_result = msgspec.json.Decoder(RunResult).decode
