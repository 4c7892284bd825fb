"""A provider that speaks all three APIs, and refuses what each of them refuses."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from anthropic.types import RawMessageStreamEvent
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.providers.strict import CHECKS, ObjectionError

KEY = "a-made-up-api-key"
APIS = {
    "/chat/completions": "openai-completions",
    "/responses": "openai-responses",
    "/v1/messages": "anthropic-messages",
}


@dataclass
class Answer:
    text: str = ""
    thought: str = ""
    calls: list = field(default_factory=list)  # each a name and its arguments
    commentary: str = ""
    finish: str = "stop"  # or length, or filter

    @property
    def pieces(self):
        return [self.text[start : start + 3] for start in range(0, len(self.text), 3)]


@dataclass
class Refusal:
    status: int
    message: str


def chunks(answer, number):
    def chunk(delta=None, reason=None, **more):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": reason}]
        return {
            "id": "c",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "m",
            "choices": choices,
            **more,
        }

    yield from (chunk({"content": piece}) for piece in answer.pieces)
    for index, (name, arguments) in enumerate(answer.calls):
        yield chunk(
            {
                "tool_calls": [
                    {
                        "index": index,
                        "id": f"call_{number}_{index}",
                        "type": "function",
                        "function": {"name": name, "arguments": ""},
                    }
                ]
            }
        )
        yield chunk(
            {"tool_calls": [{"index": index, "function": {"arguments": json.dumps(arguments)}}]}
        )
    yield chunk(
        {},
        {"length": "length", "filter": "content_filter"}.get(
            answer.finish, "tool_calls" if answer.calls else "stop"
        ),
    )
    yield chunk(
        usage={
            "prompt_tokens": 100,
            "completion_tokens": 7,
            "total_tokens": 107,
            "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        }
    )


def response_events(answer, number):
    output = []
    if answer.thought:
        output.append(
            {
                "type": "reasoning",
                "id": f"rs_{number}",
                "summary": [{"type": "summary_text", "text": answer.thought}],
                "encrypted_content": f"sealed {answer.thought}",
            }
        )
    if answer.commentary:
        said = [{"type": "output_text", "text": answer.commentary, "annotations": []}]
        output.append(
            {
                "type": "message",
                "id": "aside",
                "role": "assistant",
                "status": "completed",
                "phase": "commentary",
                "content": said,
            }
        )
    if answer.text:
        output.append(
            {
                "type": "message",
                "id": f"msg_{number}",
                "role": "assistant",
                "status": "completed",
                "phase": "final_answer",
                "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
            }
        )
    for index, (name, arguments) in enumerate(answer.calls):
        output.append(
            {
                "type": "function_call",
                "id": f"fc_{number}_{index}",
                "call_id": f"call_{number}_{index}",
                "name": name,
                "arguments": json.dumps(arguments),
            }
        )
    for index, item in enumerate(output):
        place = {"output_index": index, "sequence_number": index}
        for piece in answer.pieces if item.get("phase") == "final_answer" else ():
            yield {
                "type": "response.output_text.delta",
                "item_id": item["id"],
                "content_index": 0,
                "delta": piece,
                "logprobs": [],
                **place,
            }
        yield {"type": "response.output_item.done", "item": item, **place}
    reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(answer.finish)
    status = "incomplete" if reason else "completed"
    usage = {
        "input_tokens": 100,
        "output_tokens": 7,
        "total_tokens": 107,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    response = {
        "id": "resp",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "status": status,
        "usage": usage,
        "incomplete_details": reason and {"reason": reason},
    }
    yield {"type": f"response.{status}", "response": response, "sequence_number": 9}


def message_events(answer, number):
    usage = {
        "input_tokens": 10,
        "output_tokens": 1,
        "cache_read_input_tokens": 60,
        "cache_creation_input_tokens": 30,
    }
    yield {
        "type": "message_start",
        "message": {
            "id": "msg",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [],
            "usage": usage,
        },
    }
    blocks = []
    if answer.thought:
        deltas = [
            {"type": "thinking_delta", "thinking": answer.thought},
            {"type": "signature_delta", "signature": f"signed {answer.thought}"},
        ]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if answer.text:
        blocks.append(
            (
                {"type": "text", "text": ""},
                [{"type": "text_delta", "text": each} for each in answer.pieces],
            )
        )
    for index, (name, arguments) in enumerate(answer.calls):
        deltas = [
            {"type": "input_json_delta", "partial_json": each}
            for each in json.dumps(arguments).partition(":")
        ]
        blocks.append(
            (
                {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}},
                deltas,
            )
        )
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from (
            {"type": "content_block_delta", "index": index, "delta": each} for each in deltas
        )
        yield {"type": "content_block_stop", "index": index}
    reason = {"length": "max_tokens", "filter": "refusal"}.get(
        answer.finish, "tool_use" if answer.calls else "end_turn"
    )
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}
    yield {"type": "message_stop"}


STREAMS = {
    "openai-completions": (chunks, TypeAdapter(ChatCompletionChunk)),
    "openai-responses": (response_events, TypeAdapter(ResponseStreamEvent)),
    "anthropic-messages": (message_events, TypeAdapter(RawMessageStreamEvent)),
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next(api for end, api in APIS.items() if urlsplit(self.path).path.endswith(end))
        server.bodies.append(body)
        server.paths.append(self.path)
        answer = self.objection(api, body) or (
            server.answers.pop(0) if server.answers else Answer("ok")
        )
        with suppress(ConnectionError):
            if isinstance(answer, Refusal):
                self.send_response(answer.status)
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(json.dumps({"error": {"message": answer.message}}).encode())
                return
            self.send_response(200)
            self.end_headers()
            events, official = STREAMS[api]
            for event in events(answer, len(server.bodies)):
                official.validate_python(event)
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def objection(self, api, body):
        if api == "anthropic-messages":
            is_known = self.headers["x-api-key"] == KEY and self.headers["anthropic-version"]
        else:
            is_known = self.headers["Authorization"] == f"Bearer {KEY}"
        if not is_known:
            return Refusal(401, "invalid key")
        try:
            CHECKS[api](body)
        except ObjectionError as error:
            self.server.objections.append(str(error))
            return Refusal(400, str(error))
        return None

    def log_message(self, *_):
        pass


class StrictProvider(ThreadingHTTPServer):
    """Each request gets the next of `answers`, and then "ok"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.bodies, self.paths, self.objections = [], [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def config(self, api, name="claude-haiku-4-5", **model):
        listed = {"id": name, "reasoning": True, "input": ["text", "image"], **model}
        provider = {"baseUrl": f"{self.url}/v1", "api": api, "apiKey": KEY, "models": [listed]}
        return {
            "models": {"providers": {"strict": provider}},
            "agents": {"defaults": {"model": f"strict/{name}"}},
            "commands": {"ownerAllowFrom": ["irc:ann"]},
            "gateway": {"http": {"endpoints": {"chatCompletions": {"enabled": True}}}},
        }


@contextmanager
def running_provider():
    with StrictProvider() as provider:
        threading.Thread(target=provider.serve_forever, args=(0.01,), daemon=True).start()
        yield provider
        provider.shutdown()
