"""Ours against itself: ten times the rows, and stores of odd shapes."""

import argparse
import os
import tempfile
from pathlib import Path

from bench import sides
from bench.offline import CLEANUP, IMPORT, typical
from bench.sides import expect

STORES = {
    "100k": ("rows",),
    "1m": ("rows", "--sessions", "1000000"),
    "100k-bare": ("bare", "--sessions", "100000"),
    "1m-bare": ("bare",),
    "huge-transcript": ("huge-transcript",),
    "huge-event": ("huge-event",),
    "huge-index": ("huge-index",),
    "agents": ("agents",),
}
READS = {
    "list": ("sessions", "--json", "--all-agents"),
    "list --match": ("sessions", "--json", "--all-agents", "--match", "*:telegram:*"),
    "list --limit all": ("sessions", "--json", "--all-agents", "--limit", "all"),
    "show": ("sessions", "show", "main"),
    "export": ("sessions", "export", "--session-key", "main"),
    "search": ("sessions", "search", "--all-agents", "--json", "会话 café"),
    "usage": ("sessions", "usage", "--all-agents"),
    "dry run": ("sessions", "cleanup", "--dry-run", "--json", "--all-agents"),
}


def uncache(state):
    """Or a small store would be read from memory, and a large one from the disk."""
    os.sync()
    for folder, _, names in os.walk(state):
        for name in names:
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(name, seed):
    with tempfile.TemporaryDirectory(prefix="openclaw-bench-") as folder:
        side, state = sides.ours(Path(folder)), Path(folder, "state")
        totals = sides.generate(STORES[name][0], state, seed, *STORES[name][1:])

        def run(*arguments):
            return side.run(state, *arguments, keep_output=False)

        def count():
            return side.run(state, *READS["list"]).json()["totalCount"]

        uncache(state)
        runs = {"import": run(*IMPORT)}
        os.sync()
        runs["index"] = run(*READS["search"])
        runs |= {job: typical(lambda a=each: run(*a), 3) for job, each in READS.items()}
        expect("the count", count(), totals["sessions"])
        runs["cleanup"] = run(*CLEANUP, "--all-agents")
        expect("the count after cleanup", count(), totals["sessions"] - totals["stale"])
        runs["restore --last"] = run("sessions", "restore", "--last", "--all-agents")
        expect("the count after restore", count(), totals["sessions"])
        # Nobody knows who wrote in an imported main session, which would fail the last two jobs.
        runs["purge --match"] = run("sessions", "purge", "--match", "*:main", "--all-agents", "-y")
        listed = side.run(state, *READS["list --match"]).json()["sessions"]
        person = ("--person", listed[0]["key"].split(":", 2)[2].replace(":direct", ""))
        runs["export --person"] = run("sessions", "export", *person, "--output", f"{folder}/export")
        runs["purge --person"] = run("sessions", "purge", *person, "-y")
        left = side.run(state, *READS["list"], "--match", listed[0]["key"]).json()["totalCount"]
        expect("what is left of the person", left, 0)
        return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=list(STORES), help=", ".join(STORES))
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    results = [measure(name, args.seed) for name in args.stores]
    rows = [
        [job, *(f"{runs[job].seconds:.2f} s, {runs[job].peak_mb:.0f} MB" for runs in results)]
        for job in results[0]
    ]
    rows.insert(
        1, ["its CPU outside the kernel", *(f"{r['import'].own_seconds:.2f} s" for r in results)]
    )
    sides.print_table(["Job", *args.stores], rows)


if __name__ == "__main__":
    main()
