"""Takes out of a prompt what a model cannot take, whichever API it has."""

from typing import Any

import msgspec
from msgspec.structs import replace

from openclaw.agent.model import quirks
from openclaw.agent.model.apis import APIS
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.model.errors import ModelError
from openclaw.agent.model.prompt import AssistantMessage, Message, Prompt, UserMessage
from openclaw.config.providers import MESSAGES
from openclaw.engine.run_requests import ModelOptions

_SHORT_REPLY_TOKENS = 4096
_NO_IMAGES = frozenset({quirks.NO_IMAGES, quirks.BAD_IMAGE})
_CALLS_AS_TEXT = frozenset({quirks.NO_TOOLS, quirks.CALLS_NEED_TOOLS})


def request_body(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    known, messages = endpoint.quirks, prompt.messages
    tools = () if quirks.NO_TOOLS in known else prompt.tools
    if prompt.options.tools and not tools and prompt.tool_choice != "none":
        raise ModelError(f"{endpoint.name} takes no tools")
    if not _NO_IMAGES.isdisjoint(known):
        messages = list(map(_without_images, messages))
    if quirks.BAD_THOUGHTS in known:
        messages = list(map(_without_thoughts, messages))
    if not tools and (endpoint.api == MESSAGES or not _CALLS_AS_TEXT.isdisjoint(known)):
        messages = _with_calls_as_text(messages)
    thinking = prompt.thinking if endpoint.reasons else ""
    options = _options(endpoint, prompt.options)
    fitted = replace(prompt, messages=messages, tools=tools, thinking=thinking, options=options)
    return APIS[endpoint.api].body(endpoint, fitted)


def _options(endpoint: Endpoint, options: ModelOptions) -> ModelOptions:
    temperature = endpoint.params.temperature
    wanted = ({} if temperature is None else {"temperature": temperature}) | options.sampling
    sampling = {name: value for name, value in wanted.items() if name not in endpoint.quirks}
    max_tokens = min(filter(None, (options.max_tokens, endpoint.max_tokens)), default=None)
    if quirks.SHORT_REPLY in endpoint.quirks and (max_tokens or endpoint.api == MESSAGES):
        max_tokens = min(max_tokens or _SHORT_REPLY_TOKENS, _SHORT_REPLY_TOKENS)
    return replace(options, sampling=sampling, max_tokens=max_tokens)


def _without_images(message: Message) -> Message:
    if isinstance(message, UserMessage) and message.images:
        return UserMessage(f"{message.text}\n[You cannot see the images of this message.]")
    return message


def _without_thoughts(message: Message) -> Message:
    if isinstance(message, UserMessage):
        return message
    return AssistantMessage(message.text, [replace(call, stored={}) for call in message.calls])


def _with_calls_as_text(messages: list[Message]) -> list[Message]:
    """Some providers refuse tool calls in a request that offers no tools."""
    plain: list[Message] = []
    for message in messages:
        if isinstance(message, UserMessage) or not message.calls:
            plain.append(message)
            continue
        calls = (
            f"[calls {call.name} {msgspec.json.encode(call.arguments).decode()}]"
            for call in message.calls
        )
        results = (f"[result of {call.name}] {call.result}" for call in message.calls)
        plain.append(AssistantMessage("\n".join([message.text, *calls]).strip()))
        plain.append(UserMessage("\n".join(results)))
    return plain
