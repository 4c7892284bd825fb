"""An OpenAI-compatible model that answers at once, or to `slow` after a pause."""

import asyncio
import json
import re
import resource
import socket
import sys

import uvloop

PAUSE_SECONDS = 8
CHUNKS = [
    {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Noted."}}]},
    {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    {"choices": [], "usage": {"prompt_tokens": 2000, "completion_tokens": 2, "total_tokens": 2002}},
]
BODY = "".join(f"data: {each}\n\n" for each in [*map(json.dumps, CHUNKS), "[DONE]"]).encode()
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n"


async def serve(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: (\d+)", head)
            if b'"slow"}]' in await reader.readexactly(int(length[1]) if length else 0):
                await asyncio.sleep(PAUSE_SECONDS)
            writer.write(HEAD % len(BODY) + BODY)
    except (EOFError, ConnectionError):
        writer.close()


async def main():
    listener = socket.socket(fileno=int(sys.argv[1]))
    await (await asyncio.start_server(serve, sock=listener, backlog=2048)).serve_forever()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    uvloop.run(main())
