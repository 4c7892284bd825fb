"""A request to `/v1/chat/completions`, checked and turned into what a run takes."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from _fastcore.keys import trim
from openclaw import clock, limits
from openclaw.agent.model.quirks import SAMPLING
from openclaw.engine import messages
from openclaw.engine.run_requests import ModelOptions, ToolSchema
from openclaw.engine.uploads import ReceivedFiles, Upload
from openclaw.errors import InvalidInputError
from openclaw.gateway.methods.call import Name
from openclaw.sessions.attachments import image_type
from openclaw.sessions.openai_format import from_openai, is_inline
from openclaw.sessions.passages import texts_of
from openclaw.store.types import MediaFile

Message = dict[str, Any]
_Count = Annotated[int, Meta(ge=1, le=2**31)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Stop = Annotated[str, Meta(min_length=1, max_length=limits.ID_CHARS_MAX)]

_SYSTEM_ROLES = ("system", "developer")
_ROLES = (*_SYSTEM_ROLES, "user", "assistant", "tool", "function")
_JSON_ONLY = "Answer with one JSON value, and nothing around it."
# An answer that ignored one of these would not be what the client has asked for.
_UNSUPPORTED = (
    "audio",
    "functions",
    "function_call",
    "logit_bias",
    "logprobs",
    "top_logprobs",
    "web_search_options",
)


class _ToolFunction(Struct):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class _ClientTool(Struct):
    type: Literal["function"]
    function: _ToolFunction


class _JsonSchema(Struct):
    name: str = "response"
    schema: dict[str, Any] = {}
    strict: bool | None = None


class _ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = False


class CompletionRequest(Struct):
    messages: list[Message]
    model: str = "openclaw"
    user: Name | None = None
    stream: bool | None = False
    stream_options: _StreamOptions | None = field(default_factory=_StreamOptions)
    max_tokens: _Count | None = None
    max_completion_tokens: _Count | None = None
    stop: _Stop | Annotated[list[_Stop], Meta(max_length=4)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    frequency_penalty: _Penalty | None = None
    presence_penalty: _Penalty | None = None
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )
    response_format: _ResponseFormat | None = None
    tools: Annotated[list[_ClientTool], Meta(max_length=128)] | None = None
    tool_choice: Literal["auto", "none", "required"] | _ClientTool | None = None
    parallel_tool_calls: bool | None = None
    n: Literal[1] | None = None
    modalities: list[Literal["text"]] | None = None
    audio: Any = None
    functions: Any = None
    function_call: Any = None
    logit_bias: Any = None
    logprobs: Any = None
    top_logprobs: Any = None
    web_search_options: Any = None

    def __post_init__(self) -> None:
        for name in _UNSUPPORTED:
            if getattr(self, name) or (
                name == "web_search_options" and self.web_search_options == {}
            ):
                raise ValueError(f"{name} is not supported: leave it out")

    @property
    def wants_json(self) -> bool:
        return bool(self.response_format and self.response_format.type != "text")

    def instructions(self) -> str:
        system = (each for each in self.messages if each.get("role") in _SYSTEM_ROLES)
        texts = ["\n".join(texts_of(each.get("content"))) for each in system]
        return "\n\n".join(texts + [_JSON_ONLY] * self.wants_json)

    def options(self) -> ModelOptions:
        functions, choice = [tool.function for tool in self.tools or ()], self.tool_choice or "auto"
        if len({each.name for each in functions}) < len(functions):
            raise InvalidInputError("two tools have the same name")
        if isinstance(choice, _ClientTool):
            name, choice = choice.function.name, "required"
            functions = [each for each in functions if each.name == name]
        if choice == "required" and not functions:
            raise InvalidInputError("tool_choice asks for a tool that is not among tools")
        plain = {"type": "object", "properties": {}}
        return ModelOptions(
            max_tokens=self.max_completion_tokens or self.max_tokens,
            stop=(self.stop,) if isinstance(self.stop, str) else tuple(self.stop or ()),
            sampling={
                name: value for name in SAMPLING if (value := getattr(self, name)) is not None
            },
            response_format=self._format(),
            tools=tuple(
                ToolSchema(
                    f.name, f.description or "", plain | (f.parameters or {}), bool(f.strict)
                )
                for f in functions
            ),
            tool_choice=choice,
            parallel_tool_calls=self.parallel_tool_calls,
        )

    def _format(self) -> dict[str, Any] | None:
        form = self.response_format
        if form is None or form.type != "json_schema":
            return {"type": "json_object"} if self.wants_json else None
        if not (given := form.json_schema) or not given.schema:
            raise InvalidInputError("response_format needs json_schema.schema")
        schema = {"name": given.name, "schema": given.schema, "strict": bool(given.strict)}
        return {"type": form.type, "json_schema": schema}

    def conversation(self) -> tuple[list[Message], list[MediaFile]]:
        """The messages as a transcript has them, and their files."""
        for message in self.messages:
            _check(message)
        now, files = clock.now_ms(), list[MediaFile]()
        spoken = (from_openai(each) for each in self.messages if each["role"] not in _SYSTEM_ROLES)
        stored = [_stored(each, now, files) for each in spoken if not _is_blank(each)]
        if not stored or stored[-1]["role"] == "assistant":
            raise InvalidInputError("messages must end with one of the user's, or a tool's result")
        return stored, files


def _check(message: Message) -> None:
    role, content = message.get("role"), message.get("content")
    if role not in _ROLES:
        raise InvalidInputError(f"a message's role is one of {', '.join(_ROLES)}")
    if role == "tool" and not isinstance(message.get("tool_call_id"), str):
        raise InvalidInputError("a tool's message needs its tool_call_id")
    if not isinstance(content, str | list | None):
        raise InvalidInputError("a message's content is text, or a list of parts")
    for part in content if isinstance(content, list) else ():
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in ("image_url", "file") and role == "user":
            if not is_inline(part):
                raise InvalidInputError("no address is fetched: send a file as a base64 data: URL")
        elif kind not in ("text", "refusal") or not isinstance(part.get(kind), str):
            raise InvalidInputError(
                "a part of a message is text, or in the user's an image or a file"
            )


def _is_blank(message: Message) -> bool:
    is_result = message["role"] == "toolResult"
    return not (is_result or trim("".join(texts_of(message.get("content")))))


def _stored(message: Message, now: int, files: list[MediaFile]) -> Message:
    role, content = message["role"], message["content"]
    if role == "toolResult":
        return message | {"timestamp": now}
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if role == "assistant":
        return messages.assistant("", now, ("openclaw", "client-history")) | {"content": blocks}
    uploads = [each for each in blocks if each["type"] != "text"]
    received = ReceivedFiles([Upload(b["data"], b["mimeType"], b.get("fileName")) for b in uploads])
    for block, file in zip(uploads, received.files, strict=True):
        if block["type"] == "image" and not image_type(file.data):
            raise InvalidInputError("an image must be a PNG, JPEG, GIF or WebP")
    files += received.files
    text = "\n".join(each["text"] for each in blocks if each["type"] == "text")
    return {"role": "user", "content": text, "timestamp": now, **received.fields()}
