"""What a model is asked, in a form that belongs to no API."""

from typing import Any

from msgspec import Struct

from openclaw.engine.run_requests import ModelOptions, ToolSchema

Block = dict[str, Any]


class Image(Struct, frozen=True):
    mime_type: str
    data: str  # base64

    @property
    def url(self) -> str:
        return f"data:{self.mime_type};base64,{self.data}"


class ToolCall(Struct):
    id: str
    name: str
    arguments: dict[str, Any]
    result: str = "[No result.]"
    is_error: bool = True
    stored: Block = {}  # The transcript's block, if this same model wrote it.


class UserMessage(Struct):
    text: str
    images: list[Image] = []


class AssistantMessage(Struct):
    text: str
    calls: list[ToolCall] = []
    stored: list[Block] = []  # The transcript's blocks, if this same model wrote them.

    def thoughts(self) -> list[Block]:
        return [block for block in self.stored if block.get("type") == "thinking"]


Message = UserMessage | AssistantMessage


class Prompt(Struct, kw_only=True):
    """The messages alternate, and start with the user's. Only tool results come between two of
    the assistant's. No text is blank, except beside a call, and no two calls share an id."""

    system: str
    system_tail: str = ""  # It changes more often than the rest, so it is cached apart.
    messages: list[Message]
    tools: tuple[ToolSchema, ...] = ()
    tool_choice: str = "auto"  # or none, or required
    thinking: str = ""
    options: ModelOptions = ModelOptions()
    cache_key: str = ""

    @property
    def whole_system(self) -> str:
        return f"{self.system}\n\n{self.system_tail}".strip()

    def turn_start(self) -> int:
        """The index of the user's last message."""
        index = len(self.messages) - 1
        while isinstance(self.messages[index], AssistantMessage):
            index -= 1
        return index
