"""Turns any stored history into messages that every API accepts. The transcript stays as it is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b

from openclaw.agent.context.reading import NO_ANSWER, ContextItem
from openclaw.agent.model.prompt import (
    AssistantMessage,
    Block,
    Image,
    Message,
    ToolCall,
    UserMessage,
)
from openclaw.sessions.attachments import Attachment
from openclaw.sessions.openai_format import parsed_arguments

_GO_ON = "System: go on with the conversation."
# The second form is Kimi's, whose answers get worse if it is shown ids of another form.
_USABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}|functions\.\w{1,24}:\d{1,5}", re.ASCII)
_NAME_CHARS_MAX = 64


def repaired(
    items: Sequence[ContextItem], origin: tuple[str, str, str], images: Mapping[Attachment, Image]
) -> list[Message]:
    """`origin` is the provider, model and API to be asked. Only that gets its reasoning back."""
    messages: list[Message] = []
    calls = _Calls()
    for item in _without_copies(items):
        if item.role == "toolResult":
            calls.answer(item)
        elif item.role == "user":
            shown = [images[each] for each in item.images if each in images]
            if item.text.strip():  # An image is named in the text too.
                _add_user(messages, UserMessage(item.text, shown))
        else:
            is_own = item.origin == origin
            own_calls = calls.add_all(item.calls, is_own=is_own)
            if (text := item.text.strip()) or own_calls:
                stored = item.blocks if is_own else []
                _add_answer(messages, AssistantMessage(text, own_calls, stored))
    last = messages[-1] if messages else None
    if not (isinstance(last, UserMessage) or (last and last.calls)):
        messages.append(UserMessage(_GO_ON))
    return messages


def _without_copies(items: Sequence[ContextItem]) -> Iterator[ContextItem]:
    """Leave out Node's copy of a reply, and a broken reply that a new attempt has replaced."""
    said = ""
    for index, item in enumerate(items, 1):
        if item.role == "assistant" and not item.calls:
            is_replaced = index == len(items) or items[index].role == "assistant"
            if (item.is_failed and is_replaced) or (item.is_mirror and item.text.strip() in said):
                continue
        if item.role != "toolResult":
            said = f"{said}\n{item.text}" if item.role == "assistant" else ""
        yield item


def _add_user(messages: list[Message], message: UserMessage) -> None:
    last = messages[-1] if messages else None
    if isinstance(last, UserMessage):
        last.text += f"\n\n{message.text}"
        last.images += message.images
        return
    if last and last.calls:  # Mistral, for one, takes no user's message after a tool result.
        messages.append(AssistantMessage(NO_ANSWER))
    messages.append(message)


def _add_answer(messages: list[Message], message: AssistantMessage) -> None:
    last = messages[-1] if messages else None
    if last is None:
        messages.append(UserMessage(_GO_ON))
    elif isinstance(last, AssistantMessage) and not last.calls:
        message.text = f"{last.text}\n\n{message.text}".strip()
        messages.pop()
    messages.append(message)


class _Calls:
    """Pairs each result with its call, even if other messages have come between them."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._unanswered: dict[str, list[ToolCall]] = {}

    def add_all(self, blocks: Sequence[Block], *, is_own: bool) -> list[ToolCall]:
        ids = [str(block.get("id")).strip() for block in blocks]
        calls = [self._call(*pair, is_own=is_own) for pair in zip(blocks, ids, strict=True)]
        for stored_id, call in zip(reversed(ids), reversed(calls), strict=True):
            self._unanswered.setdefault(stored_id, []).append(call)
        return calls

    def _call(self, block: Block, stored_id: str, *, is_own: bool) -> ToolCall:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", str(block.get("name") or "tool"))[:_NAME_CHARS_MAX]
        arguments = parsed_arguments(block.get("arguments", block.get("input")))["arguments"]
        call = ToolCall(self._id(stored_id, is_own=is_own), name, arguments)
        call.stored = block if is_own else {}
        return call

    def _id(self, stored_id: str, *, is_own: bool) -> str:
        """Nine letters and digits suit every provider. The same history gives the same ids."""
        call_id = stored_id.partition("|")[0]  # Node adds the id of a Responses item.
        if not (is_own and _USABLE_ID.fullmatch(call_id)):
            call_id = ""
        while not call_id or call_id in self._used:
            seed = f"{stored_id} {call_id} {len(self._used)}".encode()
            call_id = blake2b(seed, digest_size=5).hexdigest()[:9]
        self._used.add(call_id)
        return call_id

    def answer(self, result: ContextItem) -> None:
        """A server may use an id again in each turn, so a result is the latest such call's."""
        if waiting := self._unanswered.get(result.call_id.strip()):
            call = waiting.pop()
            call.result, call.is_error = result.text.strip() or "[No output.]", result.is_failed
