"""Durable appends as a bridge sends them, beside Redis, which syncs as often for the same books."""

import argparse
import asyncio
import json
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import uvloop

from bench import driver, gateway, sides
from bench.generate import SHAPES, Writer
from bench.sides import expect

SENDERS, TEXT_CHARS, TEXTS = 20_000, 240, 50_000
# One message: a receipt, the event, the session's two clocks, and its place in the list.
SCRIPT = b"""
if not redis.call('SET', 'receipt:' .. ARGV[2], ARGV[1], 'NX') then return 0 end
local length = redis.call('RPUSH', 'events:' .. ARGV[1], ARGV[3])
redis.call('HSET', 'entry:' .. ARGV[1], 'updatedAt', ARGV[4], 'lastInteractionAt', ARGV[4])
redis.call('ZADD', 'sessions', ARGV[4], ARGV[1])
return length
"""


class Messages:
    """Each sender once, so that all have a session, and from then on in random order."""

    def __init__(self, seed):
        self._random, corpus = random.Random(seed), Writer(SHAPES["served"], seed).corpus
        starts = (self._random.randrange(len(corpus) - TEXT_CHARS) for _ in range(TEXTS))
        self._texts = [
            json.dumps(corpus[at : at + TEXT_CHARS], ensure_ascii=False).encode() for at in starts
        ]
        self.sent = 0

    def take(self):
        """A sender, an idempotency key and a JSON string."""
        number, self.sent = self.sent, self.sent + 1
        sender = number if number < SENDERS else int(self._random.random() * SENDERS)
        return sender, number, self._texts[number % TEXTS]


class Ours:
    def __init__(self, stored=0):
        self.name, self.stored = "openclaw" + f" on {stored:,} sessions" * bool(stored), stored

    @contextmanager
    def serving(self, scratch):
        if self.stored:
            state, _ = gateway.imported(
                sides.ours(scratch), "bare", scratch, "--sessions", str(self.stored)
            )
        else:
            (state := scratch / "state").mkdir()
            gateway.configure(state)
        with gateway.serving(sides.ours(scratch), state) as server:
            yield server

    async def connect(self, port):
        return await driver.connect(port)

    def request(self, sender, number, text):
        return b"inbound.send", (
            b'{"channel":"irc","peer":{"kind":"direct","id":"%d"},"idempotencyKey":"%d",'
            b'"text":%b,"reply":false}' % (sender, number, text)
        )

    async def sessions(self, connection):
        return (await connection.call("sessions.list", {"limit": 1, "match": "*:irc:*"}))[
            "totalCount"
        ]

    async def settle(self, connection):
        await gateway.indexed(connection)


class RedisConnection(asyncio.Protocol):
    """It has the interface of `driver.Connection`. Every reply here is one short packet."""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.reply = data
        self.on_reply(data if data.startswith((b"-", b":0")) else b'"ok":true')

    def send(self, *words):
        parts = b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])
        self.transport.write(b"*%d\r\n%b" % (len(words), parts))

    async def call(self, *words):
        answered = asyncio.get_running_loop().create_future()
        self.on_reply = answered.set_result
        self.send(*words)
        await answered
        return self.reply.split()[-1]


class Redis:
    name = "Redis"

    @contextmanager
    def serving(self, scratch):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        options = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always".split()
        command = ["redis-server", *options, "--save", "", "--dir", scratch]
        with subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0) as process:
            try:
                next(line for line in process.stdout if b"Ready to accept" in line)
                yield gateway.Server(process, port, 0)
            finally:
                process.terminate()

    async def connect(self, port):
        loop = asyncio.get_running_loop()
        _, connection = await loop.create_connection(RedisConnection, "127.0.0.1", port)
        self._script = await connection.call(b"SCRIPT", b"LOAD", SCRIPT)
        return connection

    def request(self, sender, number, text):
        now = b"%d" % (time.time_ns() // 10**6)
        event = b'{"type":"message","message":{"role":"user","content":%b,"timestamp":%b}}'
        key = b"agent:main:irc:direct:%d" % sender
        return b"EVALSHA", self._script, b"0", key, b"%d" % number, event % (text, now), now

    async def settle(self, connection):
        pass

    async def sessions(self, connection):
        return int((await connection.call(b"ZCARD", b"sessions"))[1:])


async def measure(side, server, connection_count, seconds, seed):
    connections = [await side.connect(server.port) for _ in range(connection_count)]
    messages = Messages(seed)

    def request(_):
        return side.request(*messages.take())

    await driver.load(connections, request, lambda: messages.sent < SENDERS)
    expect(f"{side.name}'s sessions", await side.sessions(connections[0]), SENDERS)
    await side.settle(connections[0])
    written, cpu = server.written_bytes(), server.cpu_seconds()
    load = await driver.load(connections, request, driver.for_seconds(seconds))
    done, cpu, memory = len(load.latencies), server.cpu_seconds() - cpu, server.memory_mb()
    began = time.perf_counter()
    await side.settle(connections[0])  # What the index writes as it catches up counts too.
    return load.rate, [
        f"{side.name}, {connection_count} connections",
        f"{load.rate:,.0f}/s",
        f"{load.p99_ms:.1f} ms",
        f"{cpu / done * 1e6:.0f} µs",
        f"{(server.written_bytes() - written) / done / 1000:.1f} KB",
        f"{memory:.0f} MB",
        f"{time.perf_counter() - began:.1f} s",
        f"{load.driver_share:.0%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--stored", type=int, nargs="*", default=[], help="other sessions")
    args = parser.parse_args()
    if not shutil.which("redis-server"):
        sys.exit("redis-server is not on the PATH: install it, for example from conda-forge")
    rows = []
    for connection_count in (8, 64):
        redis_rate = None
        for side in (Redis(), Ours(), *map(Ours, args.stored)):
            with tempfile.TemporaryDirectory(prefix="openclaw-bench-") as folder:
                with side.serving(Path(folder)) as server:
                    run = measure(side, server, connection_count, args.seconds, args.seed)
                    rate, cells = uvloop.run(run)
            share = (
                f"{rate / redis_rate:.2f}x" + " (a miss)" * (rate < redis_rate)
                if redis_rate
                else ""
            )
            rows.append([*cells[:2], share, *cells[2:]])
            redis_rate = redis_rate or rate
    heads = ["Appends", "Rate", "Of Redis's rate", "p99", "CPU", "Written", "Memory"]
    sides.print_table([*heads, "Index behind", "Driver busy"], rows)


if __name__ == "__main__":
    main()
