"""Model turns: beside Node's, on a long transcript, and a thousand that wait at once."""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import uvloop

from bench import driver, gateway, sides
from bench.sides import expect


@contextmanager
def model():
    """Gives the config sections that name it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "bench.model", str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        provider = {
            "baseUrl": f"http://127.0.0.1:{listener.getsockname()[1]}/v1",
            "apiKey": "none",
            "api": "openai-completions",
            "models": [{"id": "one", "name": "One", "contextWindow": 200_000, "maxTokens": 4096}],
        }
        defaults = gateway.CONFIG["agents"]["defaults"] | {
            "model": {"primary": "mock/one"},
            "skills": [],
        }
        try:
            yield {
                "models": {"mode": "replace", "providers": {"mock": provider}},
                "agents": {"defaults": defaults},
                "tools": {"profile": "minimal"},
            }
        finally:
            process.terminate()
            process.wait()


@contextmanager
def serving(side, scratch, sections):
    state, _ = gateway.imported(side, "served", scratch)
    path = state / "openclaw.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | sections))
    with gateway.serving(side, state) as server:
        uvloop.run(_indexed(server))
        yield server


async def _indexed(server):
    await gateway.indexed(await driver.connect(server.port))


def turn(key_of):
    def request(n):
        params = b'{"sessionKey":"%b","message":"%b","idempotencyKey":"%b"}'
        return b"agent", params % (key_of(n), gateway.TEXT, os.urandom(8).hex().encode())

    return request


async def instant(server, seconds):
    connections = [await driver.connect(server.port) for _ in range(8)]
    return await gateway.timed(
        server, connections, turn(lambda n: b"agent:main:chat-%d" % (n % 200)), seconds
    )


async def after_compaction(server, size):
    """The same live context, behind a transcript of this many messages."""
    connections = [await driver.connect(server.port) for _ in range(32)]
    key, messages, turns = (
        f"agent:main:long-{size}",
        iter(range(size, 0, -1)),
        iter(range(49, 0, -1)),
    )
    await connections[0].call("sessions.create", {"key": key})
    inject = gateway.requests([key.encode()])["chat.inject"]
    await driver.load(connections, inject, lambda: next(messages, 0))
    compaction = await connections[0].call("sessions.compact", {"key": key})
    expect("the compaction", compaction["compacted"], True)
    load = await driver.load(connections[:1], turn(lambda _: key.encode()), lambda: next(turns, 0))
    return [f"a turn after {size:,} compacted messages", f"{1000 / load.rate:.1f} ms"]


async def while_waiting(server):
    admin, *connections = [await driver.connect(server.port) for _ in range(9)]
    made = gateway.requests(await gateway.keys_with_history(admin))

    async def row(name):
        mix = [made["chat.inject"], made["chat.history"]]
        load = await driver.load(connections, lambda n: mix[n % 2](n // 2), driver.for_seconds(2))
        return [name, f"{load.rate:,.0f}/s, p99 {load.p99_ms:.1f} ms, {server.memory_mb():.0f} MB"]

    quiet = await row("reads and writes")
    for n in range(1000):
        await admin.call(
            "chat.send",
            {"sessionKey": f"slow-{n}", "message": "slow", "idempotencyKey": f"slow-{n}"},
        )
    await asyncio.sleep(0.6)
    busy = await row("the same, while 1,000 turns wait")
    expect(
        "the first turn",
        (await admin.call("agent.wait", {"runId": "slow-0", "timeoutMs": 0}))["status"],
        "timeout",
    )
    for n in range(1000):
        expect("a turn", (await admin.call("agent.wait", {"runId": f"slow-{n}"}))["status"], "ok")
    return [quiet, busy]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--alone", action="store_true", help="without Node")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="openclaw-bench-") as folder, model() as sections:
        scratch = Path(folder)
        with serving(sides.ours(scratch), scratch, sections) as server:
            ours = uvloop.run(instant(server, args.seconds))
            rows = [["instant turns", gateway.cell(*ours)]]
            rows += uvloop.run(while_waiting(server))
            rows += [uvloop.run(after_compaction(server, size)) for size in (100, 100_000)]
        if not args.alone:
            with serving(sides.node("2026.9.6", scratch), scratch, sections) as server:
                node = uvloop.run(instant(server, 4 * args.seconds))
            rows.insert(
                1, ["the same on Node 2026.9.6", f"{node[0].rate:.1f}/s, {node[1] * 1000:.0f} ms"]
            )
            ratios = (ours[0].rate / node[0].rate, node[1] / ours[1])
            rows.insert(2, ["rate, CPU", ", ".join(gateway.ratio(each, 100) for each in ratios)])
    sides.print_table(["Turns", ""], rows)


if __name__ == "__main__":
    main()
