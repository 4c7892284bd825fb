"""Mixed load on one gateway for a long time, to see what creeps up: bench/run soak --minutes 20"""

import argparse
import asyncio
import io
import json
import os
import random
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter

import uvloop
from PIL import Image

from bench import driver, gateway, sides, turns
from bench.sweep import final_answer, payload_of
from tests.bridges.telegram_server import Telegram

CONNECTIONS, CHATS = 8, 200
CHAT_MESSAGES = 40  # then a chat falls silent and ages out, so that the live store is steady
BACKUP_PAUSE_SECONDS = 20
RETENTION = {"pruneAfter": "1m", "maxEntries": 2_000, "resetArchiveRetention": "2m"}
MIX = {"inbound": 30, "turn": 10, "list": 15, "history": 20, "search": 8, "patch": 10}
MIX |= {"create": 5, "visit": 2, "telegram": 3, "photo": 1}
# Late may exceed early by this factor, or by this amount.
ALLOWED = {
    "memory MB": (1.15, 10),
    "bridge MB": (1.15, 10),
    "WAL MB": (1.5, 8),
    "open files": (1.1, 8),
    "rate": (1.05, 0),
    "p50 ms": (1.5, 0.5),
    "p99 ms": (2, 10),
}


class Traffic:
    def __init__(self, port, telegram, seed):
        self.telegram, self.told = telegram, 0
        self.port, self.rng, self.peers = port, random.Random(seed), count()
        self.chats = [None] * CHATS  # of each: its peer, its key and how many messages are left
        self.latencies, self.failures, self.backups = [], [], 0

    def text(self):
        return " ".join(f"w{self.rng.randrange(5000)}" for _ in range(25))

    async def ask(self, connection, method, params):
        return payload_of((await final_answer(connection, method, params))[0])

    async def write_in(self, connection, slot, reply):
        peer, _, left = self.chats[slot] or (None, None, 0)
        if not left:
            peer, left = str(next(self.peers)), self.rng.randint(1, CHAT_MESSAGES)
        message = {"channel": "irc", "peer": {"kind": "direct", "id": peer}, "reply": reply}
        message |= {"text": self.text(), "idempotencyKey": os.urandom(8).hex()}
        answer = await self.ask(connection, "inbound.send", message)
        sides.expect("the number of replies", len(answer.get("replies", [])), int(reply))
        self.chats[slot] = peer, answer["sessionKey"], left - 1

    def write_on_telegram(self, with_photo):
        photo = io.BytesIO()
        if with_photo:
            Image.frombytes("RGB", (200, 150), self.rng.randbytes(90_000)).save(photo, "JPEG")
        file = (f"{self.told}.jpg", "image/jpeg", photo.getvalue()) if with_photo else None
        self.told += 1
        self.telegram.dm(1000 + self.told // 10, self.text(), file)

    async def visit(self):
        visitor = await driver.connect(self.port)
        await self.ask(visitor, "sessions.subscribe", {})
        asyncio.get_running_loop().call_later(self.rng.uniform(0, 2), visitor.transport.close)

    async def act(self, connection, slot):
        [kind] = self.rng.choices(list(MIX), list(MIX.values()))
        if kind in ("inbound", "turn") or not self.chats[slot]:
            return await self.write_in(connection, slot, kind == "turn")
        if kind in ("telegram", "photo"):
            return self.write_on_telegram(kind == "photo")
        if kind == "visit":
            return await self.visit()
        key = self.chats[slot][1]
        requests = {
            "list": ("sessions.list", {"limit": 100}),
            "history": ("chat.history", {"sessionKey": key, "limit": 50}),
            "search": ("sessions.search", {"query": f"w{self.rng.randrange(5000)}"}),
            "patch": ("sessions.patch", {"key": key, "label": os.urandom(8).hex()}),
            "create": ("sessions.create", {}),
        }
        return await self.ask(connection, *requests[kind])

    async def drive(self, number, rate):
        """Latency counts from when a request was due, so that a stall is not hidden."""
        connection = await driver.connect(self.port)
        due = perf_counter() + number / rate
        while True:
            began = due
            if (pause := due - perf_counter()) > 0:
                await asyncio.sleep(pause)
                began = perf_counter()
            try:
                await self.act(connection, self.rng.randrange(number, CHATS, CONNECTIONS))
                self.latencies.append(1000 * (perf_counter() - began))
            except ValueError as error:
                self.failures.append(str(error))
            due += CONNECTIONS / rate

    async def back_up(self, side, state):
        archive = side.scratch / "backup.tar.zst"
        while True:
            await asyncio.sleep(BACKUP_PAUSE_SECONDS)
            await asyncio.to_thread(side.run, state, "backup", "create", "--output", str(archive))
            archive.unlink()
            self.backups += 1


def open_files(group):
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getpgid(int(process.name)) == group:
                total += len(os.listdir(process / "fd"))
    return total


def bridge_mb(gateway_pid):
    """A bridge is in a process group of its own."""
    pages = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            fields = (process / "stat").read_text().rpartition(")")[2].split()
            if int(fields[1]) == gateway_pid != int(fields[2]):
                pages += int(fields[21])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def sample(server, state, latencies, seconds):
    ordered = sorted(latencies) or [float("inf")]
    return {
        "memory MB": server.memory_mb(),
        "bridge MB": bridge_mb(server.process.pid),
        "WAL MB": sides.disk_mb(state, "agents/*/agent/*-wal"),
        "open files": open_files(server.process.pid),
        "rate": len(latencies) / seconds,
        "p50 ms": median(ordered),
        "p99 ms": ordered[len(ordered) * 99 // 100],
    }


async def soak(server, telegram, side, state, options):
    traffic, samples = Traffic(server.port, telegram, options.seed), []
    admin = await driver.connect(server.port)
    jobs = [traffic.drive(n, options.rate) for n in range(CONNECTIONS)]
    tasks = [asyncio.create_task(job) for job in [*jobs, traffic.back_up(side, state)]]
    heads = ["minute", *ALLOWED, "sessions", "database MB"]
    print(*(f"{head:>11}" for head in heads), flush=True)
    for number in range(1, round(options.minutes * 60 / options.every) + 1):
        began = perf_counter()
        ended, _ = await asyncio.wait(tasks, timeout=options.every, return_when="FIRST_COMPLETED")
        for task in ended:
            task.result()  # they end only by failing
        latencies, traffic.latencies = traffic.latencies, []
        samples.append(sample(server, state, latencies, perf_counter() - began))
        live = (await admin.call("sessions.list", {"limit": 1}))["totalCount"]
        figures = [number * options.every / 60, *samples[-1].values()]
        # The database is not judged: it keeps each message's receipt for seven days.
        figures += [live, sides.disk_mb(state, "agents/*/agent/*.sqlite")]
        print(*(f"{figure:11.1f}" for figure in figures), flush=True)
    for task in tasks:
        task.cancel()
    await asyncio.sleep(5)
    sides.expect("the answers on Telegram", len(telegram.sent), traffic.told)
    return samples, traffic


def stayed_flat(samples):
    """After a third as warm-up, the last third against the middle one."""
    third, rows = len(samples) // 3, []
    for name, (factor, slack) in ALLOWED.items():
        values = [each[name] for each in samples]
        early, late = median(values[third:-third]), median(values[-third:])
        good, bad = (late, early) if name == "rate" else (early, late)
        is_flat = bad <= max(good * factor, good + slack)
        rows.append([name, f"{early:.1f}", f"{late:.1f}", "yes" if is_flat else "NO"])
    print()
    sides.print_table(["", "Early", "Late", "Flat"], rows)
    return all(row[-1] == "yes" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--every", type=float, default=60, help="seconds between samples")
    parser.add_argument("--rate", type=float, default=200, help="requests a second")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not 0 < options.every * 3 <= options.minutes * 60:
        parser.error("a verdict needs three samples: lower --every")
    with (
        tempfile.TemporaryDirectory() as directory,
        turns.model() as sections,
        Telegram().running() as telegram,
    ):
        side, state = sides.ours(Path(directory)), Path(directory, "state")
        state.mkdir()
        session = {"dmScope": "per-channel-peer", "maintenance": RETENTION}
        config = gateway.CONFIG | sections | {"session": session}
        config["channels"] = {"telegram": telegram.config(dmPolicy="open", allowFrom=["*"])}
        config["messages"] = {"queue": {"mode": "followup"}}  # so that each message has one answer
        sections["models"]["providers"]["mock"]["models"][0]["input"] = ["text", "image"]
        (state / "openclaw.json").write_text(json.dumps(config))
        with gateway.serving(side, state, OPENCLAW_SKIP_CHANNELS="") as server:
            samples, traffic = uvloop.run(soak(server, telegram, side, state, options))
    is_flat = stayed_flat(samples)
    print(f"{traffic.backups} backups, {traffic.told} answers on Telegram")
    print(f"{len(traffic.failures)} failed requests")
    for failure in sorted(set(traffic.failures))[:5]:
        print(failure)
    sys.exit(not is_flat or bool(traffic.failures))


if __name__ == "__main__":
    main()
