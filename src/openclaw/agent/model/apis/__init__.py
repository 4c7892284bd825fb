"""One module for each API: it writes a request's body, and reads the events of the answer."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from openclaw.agent.model.apis import anthropic_messages, chat_completions, responses
from openclaw.agent.model.completion import StreamReader
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.model.prompt import Prompt
from openclaw.config.providers import CHAT_COMPLETIONS, MESSAGES, RESPONSES


class Api(Struct, frozen=True):
    body: Callable[[Endpoint, Prompt], dict[str, Any]]
    reader: type[StreamReader]


APIS = {
    CHAT_COMPLETIONS: Api(chat_completions.body, chat_completions.ChunkReader),
    RESPONSES: Api(responses.body, responses.ResponseReader),
    MESSAGES: Api(anthropic_messages.body, anthropic_messages.MessageReader),
}
