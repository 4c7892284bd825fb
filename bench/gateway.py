"""The gateway under load: beside Node's, on a huge store, and during long jobs."""

import argparse
import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import uvloop

from bench import driver, sides
from bench.generate import SHAPES, Writer
from bench.offline import IMPORT
from bench.sides import expect
from openclaw.config.loading import standard_location
from openclaw.store.opening import open_at

TARGETS = {"sessions.list": 20, "chat.history": 40, "search, a rare word": 30}
TARGETS |= {"search, a common word": 30, "sessions.patch": 50, "chat.inject": 70}
TARGETS |= {"sessions.create": 300}
RARE_WORDS, RARE_MESSAGES = 100, 12
# Each is in about one message of twenty.
COMMON_WORDS = [word.encode() for word in Writer(SHAPES["served"], 1).words[61:90]]
TEXT = b"A message of the usual length, such as one might write to an assistant on a phone. " * 2
CONFIG = {
    "gateway": {"mode": "local", "auth": {"mode": "token", "token": "bench-token"}},
    "update": {"checkOnStart": False},
    "plugins": {"enabled": False},
    "cron": {"sessionRetention": False},  # Or a cleanup of old runs would start in the background.
    "agents": {"defaults": {"skipBootstrap": True, "heartbeat": {"every": "0m"}}},
}


def configure(state, **maintenance):
    keep_all = {"pruneAfter": "10000d", "maxEntries": 100_000_000}
    session = {"maintenance": keep_all | maintenance}
    (state / "openclaw.json").write_text(json.dumps(CONFIG | {"session": session}))


class Server:
    def __init__(self, process, port, start_seconds):
        self.process, self.port, self.start_seconds = process, port, start_seconds

    def _stats(self):
        """Of its whole process group."""
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = path.read_text().rpartition(")")[2].split()
                if int(fields[2]) == self.process.pid:
                    yield path.parent.name, fields

    def cpu_seconds(self):
        """With that of children that have ended."""
        return sum(sum(map(int, f[11:15])) for _, f in self._stats()) / os.sysconf("SC_CLK_TCK")

    def written_bytes(self):
        """What its process group has sent to the disk, in whole pages."""
        reports = (Path(f"/proc/{pid}/io").read_text() for pid, _ in self._stats())
        return sum(int(re.search(r"\nwrite_bytes: (\d+)", each)[1]) for each in reports)

    def memory_mb(self):
        return sum(int(f[21]) for _, f in self._stats()) * os.sysconf("SC_PAGE_SIZE") / 2**20


@contextmanager
def serving(side, state, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*side.command, "gateway", "run", "--port", str(port)]
    log, began = side.scratch / "gateway.log", time.perf_counter()
    with log.open("wb") as out:
        process = subprocess.Popen(
            command, env=side.env(state) | variables, stdout=out, stderr=out, process_group=0
        )
    try:
        while not is_ready(port):
            if process.poll() is not None or time.perf_counter() > began + 600:
                sys.exit(f"{side.name} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.005)
        yield Server(process, port, time.perf_counter() - began)
    finally:
        process.terminate()
        process.wait()


def is_ready(port):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz", timeout=60).close()
    except OSError:
        return False
    return True


async def keys_with_history(connection):
    """200 sessions of 50 messages or more."""
    rows = (await connection.call("sessions.list", {"limit": 1000}))["sessions"]
    expect("the list", len(rows), 1000)
    sized = []
    for row in rows[:400]:
        history = await connection.call("chat.history", {"sessionKey": row["key"], "limit": 50})
        sized.append((len(history["messages"]), row["key"]))
    chosen = sorted(sized, reverse=True)[:200]
    for size, key in chosen:
        for _ in range(50 - size):
            await connection.call("chat.inject", {"sessionKey": key, "message": TEXT.decode()})
    return [key.encode() for _, key in chosen]


async def indexed(connection):
    while (found := await connection.call("sessions.search", {"query": "rare0"})).get("indexing"):
        await asyncio.sleep(0.5)
    return found["results"]


async def plant_rare_words(connection, keys):
    for number in range(RARE_MESSAGES * 20):
        words = " ".join(f"rare{n}" for n in range(number % 20, RARE_WORDS, 20))
        message = f"{TEXT.decode()}{words}"
        await connection.call(
            "chat.inject", {"sessionKey": keys[number % 199].decode(), "message": message}
        )
    expect("the number of hits", len(await indexed(connection)), 10)


def requests(keys):
    run = os.urandom(4).hex().encode()
    params = {
        "sessions.list": lambda n: b'{"limit":100}',
        "chat.history": lambda n: b'{"sessionKey":"%b","limit":50}' % keys[n % len(keys)],
        "sessions.patch": lambda n: b'{"key":"%b","label":"%b %d"}' % (keys[n % len(keys)], run, n),
        "chat.inject": lambda n: (
            b'{"sessionKey":"%b","message":"%b"}' % (keys[n % len(keys)], TEXT)
        ),
        "sessions.create": lambda n: b"{}",
        "inbound.send": lambda n: (
            b'{"channel":"irc","peer":{"kind":"direct","id":"%d"},"text":"%b","reply":false}'
            % (n % 200, TEXT)
        ),
    }
    made = {name: lambda n, m=name, p=each: (m.encode(), p(n)) for name, each in params.items()}

    def search(word_of):
        return lambda n: (b"sessions.search", b'{"query":"%b"}' % word_of(n))

    made["search, a rare word"] = search(lambda n: b"rare%d" % (n % RARE_WORDS))
    made["search, a common word"] = search(lambda n: COMMON_WORDS[n % len(COMMON_WORDS)])
    return made


async def timed(server, connections, request, seconds):
    await driver.load(connections, request, driver.for_seconds(seconds / 5))
    cpu = server.cpu_seconds()
    load = await driver.load(connections, request, driver.for_seconds(seconds))
    return load, (server.cpu_seconds() - cpu) / len(load.latencies)


async def usual_load(server, seconds):
    connections = [await driver.connect(server.port) for _ in range(8)]
    keys = await keys_with_history(connections[0])
    await plant_rare_words(connections[0], keys)
    made, results = requests(keys), {}
    for name in TARGETS:
        await indexed(connections[0])
        results[name] = await timed(server, connections, made[name], seconds)
    return results, server.memory_mb(), server.start_seconds


def imported(side, shape, scratch, *options):
    state = scratch / f"{side.name}-{shape}"
    totals = sides.generate(shape, state, 1, *options)
    configure(state)
    side.run(state, *IMPORT)
    os.sync()
    return state, totals


def measure(side, shape, scratch, seconds, *options):
    state, _ = imported(side, shape, scratch, *options)
    with serving(side, state):  # the first start fills caches
        pass
    with serving(side, state) as server:
        return uvloop.run(usual_load(server, seconds))


def cell(load, cpu):
    return f"{load.rate:,.0f}/s, {cpu * 1e6:,.0f} µs"


def ratio(value, target):
    return f"{value:.0f}x" + f" (misses {target}x)" * (value < target)


def beside_node(scratch, seconds):
    (ours, our_mb, our_start), (node, node_mb, node_start) = (
        measure(side, "served", scratch, seconds)
        for side in (sides.ours(scratch), sides.node("2026.9.6", scratch))
    )
    rows = [
        [
            name,
            cell(*node[name]),
            cell(*ours[name]),
            ratio(ours[name][0].rate / node[name][0].rate, target),
            ratio(node[name][1] / ours[name][1], target),
            f"{ours[name][0].driver_share:.0%}",
        ]
        for name, target in TARGETS.items()
    ]
    rows.append(
        ["memory", f"{node_mb:.0f} MB", f"{our_mb:.0f} MB", ratio(node_mb / our_mb, 10), "", ""]
    )
    rows.append(
        [
            "start",
            f"{node_start:.2f} s",
            f"{our_start:.2f} s",
            ratio(node_start / our_start, 30),
            "",
            "",
        ]
    )
    sides.print_table(
        ["Rate, CPU", "Node 2026.9.6", "openclaw", "Rate", "CPU", "Driver busy"], rows
    )


def at_scale(scratch, seconds):
    small, large = (
        measure(sides.ours(scratch), "rows", scratch / size, seconds, "--sessions", size)
        for size in ("2000", "1000000")
    )
    rows = [
        [
            name,
            cell(*small[0][name]),
            cell(*large[0][name]),
            f"{large[0][name][0].rate / small[0][name][0].rate:.0%}",
        ]
        for name in TARGETS
    ]
    rows.append(
        ["memory, start", *(f"{mb:.0f} MB, {start:.2f} s" for _, mb, start in (small, large)), ""]
    )
    sides.print_table(["Rate, CPU", "2,000 sessions", "1,000,000 sessions", "Rate kept"], rows)


async def backlog_done(state):
    """Under a load of writes the index is never quite up to date."""
    with open_at(standard_location(str(state), "main")) as store:
        while store.search.count_due() > 1000:
            await asyncio.sleep(1)


def during_jobs(scratch, seconds):
    side = sides.ours(scratch)
    state, totals = imported(side, "rows", scratch / "cleanup", "--sessions", "134000")

    async def run(server):
        admin, *connections = [await driver.connect(server.port) for _ in range(9)]
        rows = (await admin.call("sessions.list", {"limit": 200}))["sessions"]
        made = requests([row["key"].encode() for row in rows])
        mix = [
            made[name]
            for name in ("chat.inject", "chat.history", "sessions.patch", "sessions.list")
        ]

        def request(n):
            return mix[n % 4](n // 4)

        async def beside(job):
            task = asyncio.ensure_future(job)
            return await driver.load(connections, request, lambda: not task.done()), task.result()

        loads = {"indexing": (await beside(backlog_done(state)))[0]}
        loads["quiet"] = await driver.load(connections, request, driver.for_seconds(seconds))
        backup = ("backup", "create", "--output", str(scratch / "backup.tar.zst"))
        loads["a backup"] = (await beside(asyncio.to_thread(side.run, state, *backup)))[0]
        configure(state, pruneAfter="30d", mode="warn")
        busy, summary = await beside(admin.call("sessions.cleanup", {"enforce": True}))
        expect("what was removed", summary["pruned"], totals["stale"])
        loads[f"removing {totals['stale']:,} sessions"] = busy
        key = (await admin.call("sessions.list", {"limit": 1, "offset": 500}))["sessions"][0]["key"]
        purge = asyncio.to_thread(side.run, state, "sessions", "purge", key, "--yes")
        return loads | {"a purge": (await beside(purge))[0]}

    with serving(side, state) as server:
        rows = [
            [
                name,
                f"{load.seconds:.1f} s",
                f"{load.rate:,.0f}/s",
                f"{load.p99_ms:.1f} ms",
                f"{max(load.latencies) * 1000:.0f} ms",
            ]
            for name, load in uvloop.run(run(server)).items()
        ]
    sides.print_table(["Reads and writes", "For", "Rate", "p99", "Longest"], rows)


PARTS = {"node": beside_node, "jobs": during_jobs, "scale": at_scale}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["node", "jobs"], help=", ".join(PARTS))
    parser.add_argument("--seconds", type=float, default=5)
    args = parser.parse_args()
    for part in args.parts:
        with tempfile.TemporaryDirectory(prefix="openclaw-bench-") as folder:
            PARTS[part](Path(folder), args.seconds)


if __name__ == "__main__":
    main()
