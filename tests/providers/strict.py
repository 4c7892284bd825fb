"""Why each provider would answer a request with a 400: its types, then the rules in its docs."""

import json
import re

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.providers.shapes import misfit

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ObjectionError(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise ObjectionError(complaint)


def _typed(body, kind):
    require(not (place := misfit(body, kind)), f"{place}: unknown, missing or of the wrong type")


def chat_completions(body):
    """OpenAI's rules, and the alternation that Mistral and many chat templates demand."""
    _typed(body, CompletionCreateParamsStreaming)
    require("tool_choice" not in body or body.get("tools"), "tool_choice needs tools")
    waiting, seen, before = [], set(), None
    for message in body["messages"][1:]:
        role, calls = message["role"], message.get("tool_calls", ())
        if role == "tool":
            require(message["tool_call_id"] in waiting, "a tool result without its call")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "a tool call without its result")
            allowed = (None, "assistant") if role == "user" else ("user", "tool")
            require(before in allowed, "roles must alternate")
            require(message["content"] or calls, "a message without content")
        for call in calls:
            require(len(call["id"]) <= 40 and call["id"] not in seen, "a bad tool call id")
            require(NAME.fullmatch(call["function"]["name"]), "a bad function name")
            require(isinstance(json.loads(call["function"]["arguments"]), dict), "bad arguments")
            waiting.append(call["id"])
            seen.add(call["id"])
        before = role
    require(not waiting and before in ("user", "tool"), "the last message must be answerable")


def responses(body):
    _typed(body, ResponseCreateParamsStreaming)
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below 16")
    items, waiting, seen = body["input"], set(), set()
    require(items, "input is empty")
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            require(item.get("encrypted_content"), "Items are not persisted when store is false")
            is_followed = following.get("type") in ("reasoning", "function_call")
            require(is_followed or following.get("role") == "assistant", "no following item")
        elif kind == "function_call":
            require(len(item["call_id"]) <= 64 and item["call_id"] not in seen, "a bad call_id")
            require(NAME.fullmatch(item["name"]), "a bad function name")
            waiting.add(item["call_id"])
            seen.add(item["call_id"])
        elif kind == "function_call_output":
            require(item["call_id"] in waiting, "No tool call found for function call output")
            waiting.remove(item["call_id"])
    require(not waiting, "No tool output found for function call")


def messages(body):
    _typed(body, MessageCreateParamsStreaming)
    listed, thinking = body["messages"], body.get("thinking", {})
    require(
        [m["role"] for m in listed] == ["user", "assistant"] * (len(listed) // 2) + ["user"],
        "roles must alternate, and start and end with the user's",
    )
    require(json.dumps(body).count('"cache_control"') <= 4, "more than 4 cache breakpoints")
    waiting, seen = [], set()
    for message in listed:
        blocks = message["content"]
        require(blocks, "all messages must have non-empty content")
        answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        results = [block for block in blocks if block["type"] == "tool_result"]
        require(answered == waiting and len(results) == len(waiting), "unpaired tool_use ids")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            _block(block, seen, has_tools="tools" in body)
    if thinking.get("type") == "enabled":
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "a bad budget_tokens")
        asked = max(
            n
            for n, m in enumerate(listed)
            if m["role"] == "user" and m["content"][0]["type"] != "tool_result"
        )
        for first in listed[asked + 1 :][:1]:
            require("thinking" in first["content"][0]["type"], "a turn must start with thinking")
    if thinking.get("type") in ("enabled", "adaptive"):
        require(body.get("tool_choice", {}).get("type") != "any", "thinking with a forced tool")


def _block(block, seen, *, has_tools):
    if block["type"] == "text":
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    elif block["type"] == "thinking":
        require(
            block["signature"] == f"signed {block['thinking']}",
            "Invalid `signature` in `thinking` block",
        )
    elif block["type"] == "tool_use":
        require(has_tools, "Requests which include tool_use blocks must define `tools`")
        require(NAME.fullmatch(block["id"]) and block["id"] not in seen, "a bad tool_use id")
        require(NAME.fullmatch(block["name"]), "a bad tool name")
        seen.add(block["id"])


CHECKS = {
    "openai-completions": chat_completions,
    "openai-responses": responses,
    "anthropic-messages": messages,
}
