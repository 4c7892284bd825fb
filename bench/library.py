"""The Python API and its SDK adapter against the OpenAI Agents SDK's `SQLiteSession`.

Both sides use a WAL with synchronous=FULL, on the same disk, with the same items, in turns.
"""

import argparse
import asyncio
import gc
import os
import random
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing

from agents import SQLiteSession

import openclaw
from bench.sides import expect
from openclaw.library.agents import OpenClawSession

CONVERSATIONS = 20
STORED = 1000  # items in each conversation that is read
# The job, the items in one call, the calls in one round, and the target.
# A round is long enough for the WALs to reach their full size early: a growing file syncs slower.
JOBS = [
    ("append", 1, 400, 1),
    ("append", 10, 250, 2),
    ("append", 100, 100, 2),
    ("append", 1000, 20, 2),
    ("history", 50, 200, 2),
    ("history", STORED, 20, 2),
]


def conversation(chance, count):
    """As a run leaves it: plain questions, and answers in the Responses API's form."""
    words = [f"{chance.getrandbits(chance.randint(8, 32)):x}" for _ in range(2000)]
    items = []
    for number in range(count):
        if number % 2 == 0:
            items.append({"content": " ".join(chance.choices(words, k=20)), "role": "user"})
            continue
        text = " ".join(chance.choices(words, k=60))
        part = {"annotations": [], "text": text, "type": "output_text", "logprobs": []}
        name = f"msg_{chance.getrandbits(192):x}"
        items.append(
            {"id": name, "content": [part], "role": "assistant", "status": "completed"}
            | {"type": "message"}
        )
    return items


class Direct:
    """The synchronous API, which takes no hop to a thread."""

    def __init__(self, name, sessions):
        self._name, self._sessions = name, sessions

    async def add_items(self, items):
        self._sessions.append(self._name, *items)

    async def get_items(self, limit=None):
        return self._sessions.history(self._name, limit)


async def time_appends(side, batches):
    start = time.perf_counter()
    for number, batch in enumerate(batches):
        await side[number % CONVERSATIONS].add_items(batch)
    return time.perf_counter() - start


async def time_reads(side, size, calls, stored):
    seconds = 0
    for number in range(calls):
        start = time.perf_counter()
        items = await side[number % CONVERSATIONS].get_items(size)
        seconds += time.perf_counter() - start
        expect("the history", items == stored[-size:], True)
    return seconds


async def measure(sides, job, size, calls, rounds, chance):
    """For each side, the seconds of a call in each round."""
    times = {name: [] for name in sides}
    held = [[] for _ in range(CONVERSATIONS)]
    if job == "history":
        # Written a turn at a time, and not a whole number of chunks.
        stored = conversation(chance, STORED)
        held = [stored] * CONVERSATIONS
        for session in (session for side in sides.values() for session in side):
            await session.add_items(stored[:-100])
            for start in range(STORED - 100, STORED, 2):
                await session.add_items(stored[start : start + 2])
    for _ in range(rounds + 1):
        if job == "append":
            items = conversation(chance, size * calls)
            batches = [items[start : start + size] for start in range(0, len(items), size)]
            for number, batch in enumerate(batches):
                held[number % CONVERSATIONS] += batch
        for name in chance.sample(list(sides), len(sides)):
            # Or one side would pay for a pass over the benchmark's own data.
            gc.collect()
            gc.freeze()
            if job == "append":
                seconds = await time_appends(sides[name], batches)
            else:
                seconds = await time_reads(sides[name], size, calls, stored)
            times[name].append(seconds / calls)
    for name, side in sides.items():
        expect(f"what {name} holds", [await each.get_items() for each in side] == held, True)
    return {name: each[1:] for name, each in times.items()}  # the first round warms up


async def compare(folder, job, size, calls, rounds, chance):
    names, theirs = [f"chat-{number}" for number in range(CONVERSATIONS)], f"{folder}/sdk.sqlite"
    with openclaw.open(f"{folder}/api") as api, openclaw.open(f"{folder}/adapter") as adapted:
        sides = {
            "SQLiteSession": [SQLiteSession(name, theirs) for name in names],
            "API": [Direct(name, api) for name in names],
            "adapter": [OpenClawSession(name, adapted) for name in names],
        }
        try:
            # The SDK leaves `synchronous` at this build's default.
            with closing(sqlite3.connect(theirs)) as db:
                modes = [
                    db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("journal_mode", "synchronous")
                ]
            expect("the SDK's sync setting", modes, ["wal", 2])
            return await measure(sides, job, size, calls, rounds, chance)
        finally:
            for session in sides["SQLiteSession"]:
                session.close()


def time_sync(folder):
    """The floor of any durable append."""
    times = []
    with open(f"{folder}/probe", "wb", buffering=0) as file:
        for _ in range(200):
            start = time.perf_counter()
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fsync(file.fileno())
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Example: bench/run library")
    parser.add_argument("--rounds", type=int, default=7, choices=range(1, 100), metavar="N")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--dir", help="on the disk to measure [the temporary directory]")
    args = parser.parse_args()
    chance, misses = random.Random(args.seed), 0
    print("| Job, µs a call | SQLiteSession | API | Adapter | Target |\n" + "| --- " * 5 + "|")
    for job, size, calls, target in JOBS:
        with tempfile.TemporaryDirectory(prefix="openclaw-bench-", dir=args.dir) as folder:
            times = asyncio.run(compare(folder, job, size, calls, args.rounds, chance))
        theirs = times.pop("SQLiteSession")
        cells = [f"{job} {size}", f"{statistics.median(theirs) * 1e6:,.0f}"]
        for ours in times.values():
            ratio = statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
            misses += ratio < target
            verdict = ", a miss" * (ratio < target)
            cells.append(f"{statistics.median(ours) * 1e6:,.0f} ({ratio:.2f}x{verdict})")
        print(f"| {' | '.join(cells)} | {target}x |", flush=True)
    with tempfile.TemporaryDirectory(prefix="openclaw-bench-", dir=args.dir) as folder:
        print(f"\nOne sync of this disk takes {time_sync(folder) * 1e6:,.0f} µs.")
    print(f"{misses} of {2 * len(JOBS)} figures miss their target.")


if __name__ == "__main__":
    main()
