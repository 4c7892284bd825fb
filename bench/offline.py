"""Import, list and cleanup: ours beside the Node releases, on copies of one generated store."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from bench import sides
from bench.generate import SHAPES
from bench.sides import Run, disk_mb, expect, fresh_copy

IMPORT = ("doctor", "--session-sqlite", "import", "--session-sqlite-all-agents")
READS = {
    "sessions --json": ("sessions", "--json"),
    "cleanup --dry-run": ("sessions", "cleanup", "--dry-run"),
    "cleanup --dry-run --json": ("sessions", "cleanup", "--dry-run", "--json"),
}
CLEANUP = ("sessions", "cleanup", "--enforce", "--json")
SEARCH = ("sessions", "search", "--json", "会话")
TARGETS = {
    "import": 60,
    "import and index": 30,
    **dict.fromkeys(READS, 20),
    "cleanup --dry-run": 30,
    "cleanup --enforce": 22,
}
DATABASE = "agents/*/agent/*.sqlite*", "agents/*/agent/*-search/*/*"
SLOW_JOB_SECONDS = 15


def typical(measure, repeats):
    """The median, or the one run of a job that takes long."""
    runs = [measure()]
    while len(runs) < repeats and runs[0].seconds < SLOW_JOB_SECONDS:
        runs.append(measure())
    return Run(median(r.seconds for r in runs), max(r.peak_mb for r in runs), runs[0].output)


def read_jobs(side, state, totals, repeats):
    side.run(state, *READS["sessions --json"])  # fills Node's compile cache
    runs = {}
    for job, arguments in READS.items():
        keep = "--json" in arguments
        runs[job] = typical(lambda a=arguments, k=keep: side.run(state, *a, keep_output=k), repeats)
    expect(f"{side.name}'s count", runs["sessions --json"].json()["totalCount"], totals["sessions"])
    planned = runs["cleanup --dry-run --json"].json()["afterCount"]
    expect(f"{side.name}'s plan", planned, totals["sessions"] - totals["stale"])
    return runs


def measure(side, legacy, totals, scratch, repeats, imports):
    state, ready, runs, disk = scratch / "state", scratch / "ready", {}, {}
    if imports:
        side.run(fresh_copy(legacy, state), "doctor", "--help")
        runs["import"] = typical(lambda: side.run(fresh_copy(legacy, state), *IMPORT), repeats)
        runs["import and index"] = runs["import"]  # Node's import does both
        if side.name == "openclaw":
            fresh_copy(state, ready)
            index = typical(lambda: side.run(fresh_copy(ready, state), *SEARCH), repeats)
            expect("the number of hits", len(index.json()["results"]), 10)
            peak_mb = max(index.peak_mb, runs["import"].peak_mb)
            runs["import and index"] = Run(runs["import"].seconds + index.seconds, peak_mb, b"")
        disk["database after import"] = disk_mb(state, *DATABASE)
    fresh_copy(state if imports else legacy, ready)
    runs |= read_jobs(side, fresh_copy(ready, state), totals, repeats)
    runs["cleanup --enforce"] = typical(
        lambda: side.run(fresh_copy(ready, state), *CLEANUP), repeats
    )
    left = side.run(state, "sessions", "--json").json()["totalCount"]
    expect(f"what {side.name} left", left, totals["sessions"] - totals["stale"])
    if imports:
        disk["database after cleanup"] = disk_mb(state, *DATABASE)
    disk["store and archives after cleanup"] = disk_mb(state, *DATABASE, "agents/*/sessions/*")
    return runs, disk


def report(title, ours, peers):
    """Each ratio is against the best Node release for that figure."""
    rows = []
    for job, run in ours[0].items():
        theirs = [runs.get(job.removesuffix(" in place")) for runs, _ in peers.values()]
        cells = [f"{r.seconds:.3f} s, {r.peak_mb:.0f} MB" if r else "" for r in (*theirs, run)]
        speed = min(r.seconds for r in theirs if r) / run.seconds
        memory = min(r.peak_mb for r in theirs if r) / run.peak_mb
        target = TARGETS.get(job, 10)
        verdicts = (f"{speed:.1f}x" + f" (misses {target}x)" * (speed < target),)
        rows.append([job, *cells, *verdicts, f"1/{memory:.1f}" + " (misses 1/5)" * (memory < 5)])
    for figure, size in ours[1].items():
        theirs = [disk.get(figure) for _, disk in peers.values()]
        cells = [f"{each:.0f} MB" if each else "" for each in (*theirs, size)]
        rows.append([figure, *cells, "", f"1/{min(filter(None, theirs)) / size:.1f}"])
    sides.print_table([title, *peers, "openclaw", "Faster", "Memory or disk"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["lean", "fat"], help=", ".join(SHAPES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    for shape in args.shapes:
        with tempfile.TemporaryDirectory(prefix="openclaw-bench-") as folder:
            scratch, legacy = Path(folder), Path(folder, "legacy")
            old, new = sides.node("2026.7.1", scratch), sides.node("2026.9.6", scratch)
            totals = sides.generate(shape, legacy, args.seed)
            title = f"{shape}: {totals['sessions']:,} sessions, {disk_mb(legacy, '**/*'):.0f} MB"
            ours = measure(sides.ours(scratch), legacy, totals, scratch, args.repeats, True)
            in_place = read_jobs(sides.ours(scratch), legacy, totals, args.repeats)
            ours[0].update({f"{job} in place": run for job, run in in_place.items()})
            peers = {
                side.name: measure(side, legacy, totals, scratch, args.repeats, side is new)
                for side in (old, new)
            }
            report(title, ours, peers)


if __name__ == "__main__":
    main()
