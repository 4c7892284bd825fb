"""A load driver that does next to nothing for each request, so that it is never the limit."""

import asyncio
import json
import struct
import sys
import time
from dataclasses import dataclass
from itertools import count

UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)
PING, PONG = 0x89, 0x8A
HELLO = {
    "minProtocol": 4,
    "maxProtocol": 4,
    "client": {"id": "gateway-client", "mode": "backend", "version": "1", "platform": "linux"},
    "role": "operator",
    "scopes": ["operator.admin"],
    "auth": {"token": "bench-token"},
}


class Connection(asyncio.Protocol):
    """One request at a time. Frames are masked with zeros, and only replies are looked at."""

    def __init__(self):
        self.buffer, self.is_open, self.ids = b"", False, count()
        self.opened = asyncio.get_running_loop().create_future()
        self.on_reply = None

    def connection_made(self, transport):
        self.transport = transport
        transport.write(UPGRADE)

    def data_received(self, data):
        data, start = self.buffer + data, 0
        if not self.is_open:
            if b"\r\n\r\n" not in data:
                self.buffer = data
                return
            start, self.is_open = data.index(b"\r\n\r\n") + 4, True
            self.opened.set_result(None)
        while len(data) - start >= 2:
            size, head = data[start + 1], 2
            if size > 125:
                head = 4 if size == 126 else 10
                size = int.from_bytes(data[start + 2 : start + head])
            if len(data) < start + head + size:
                break
            if data.startswith(b'{"type":"res"', start + head):
                self.on_reply(data[start + head : start + head + size])
            elif data[start] == PING:  # Node drops a client that does not answer
                body = data[start + head : start + head + size]
                self.transport.write(bytes((PONG, 0x80 | size, 0, 0, 0, 0)) + body)
            start += head + size
        self.buffer = data[start:]

    def eof_received(self):
        sys.exit("the gateway has closed a connection")

    def send(self, method, params):
        frame = b'{"type":"req","id":"%d","method":"%b","params":%b}' % (
            next(self.ids),
            method,
            params,
        )
        size = len(frame)
        head = bytes((0x81, 0x80 | size)) if size < 126 else struct.pack("!BBH", 0x81, 0xFE, size)
        self.transport.write(head + b"\0\0\0\0" + frame)

    async def call(self, method, params):
        reply = asyncio.get_running_loop().create_future()
        self.on_reply = reply.set_result
        self.send(method.encode(), json.dumps(params).encode())
        answer = json.loads(await reply)
        if answer.get("error", {}).get("retryable"):
            await asyncio.sleep(0.2)
            return await self.call(method, params)
        if not answer["ok"]:
            sys.exit(f"{method} failed: {answer['error']}")
        return answer["payload"]


async def connect(port):
    _, connection = await asyncio.get_running_loop().create_connection(
        Connection, "127.0.0.1", port
    )
    await connection.opened
    await connection.call("connect", HELLO)
    return connection


@dataclass
class Load:
    latencies: list[float]
    seconds: float
    driver_share: float  # of one core

    @property
    def rate(self):
        return len(self.latencies) / self.seconds

    @property
    def p99_ms(self):
        return 1000 * sorted(self.latencies)[len(self.latencies) * 99 // 100]


async def load(connections, request, goes_on):
    """Keep each connection busy with `request(n)` for as long as `goes_on()`."""
    latencies, numbers, clock = [], count(), time.perf_counter

    async def drive(connection):
        done, sent_at = asyncio.get_running_loop().create_future(), clock()

        def on_reply(frame):
            nonlocal sent_at
            now = clock()
            if b'"status":"accepted"' in frame[:256]:
                return  # a turn's first answer of two
            if b'"ok":true' in frame[:48]:
                latencies.append(now - sent_at)
            elif b'"retryable":true' not in frame:
                done.set_exception(SystemExit(f"a request failed: {frame[:400]}"))
                return
            if goes_on():
                sent_at = now
                connection.send(*request(next(numbers)))
            else:
                done.set_result(None)

        connection.on_reply = on_reply
        connection.send(*request(next(numbers)))
        await done

    began, cpu = clock(), time.process_time()
    await asyncio.gather(*map(drive, connections))
    return Load(latencies, clock() - began, (time.process_time() - cpu) / (clock() - began))


def for_seconds(seconds):
    deadline = time.perf_counter() + seconds
    return lambda: time.perf_counter() < deadline
