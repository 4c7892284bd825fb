"""Appends on PostgreSQL: beside SQLite, with more gateways, and what one message costs."""

import argparse
import json
import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import uvloop

from bench import driver, gateway, sides
from bench.sides import expect
from tests.postgres_server import running_postgres

CONNECTIONS = 64  # to each gateway
SENDERS = 2000
HOT_BYTES = """SELECT pg_total_relation_size('openclaw_main.tails') / count(*)
    FROM openclaw_main.tails"""


def append(n):
    params = b'{"channel":"irc","peer":{"kind":"direct","id":"%d"},"text":"%b","reply":false}'
    return b"inbound.send", params % (n * 7919 % SENDERS, gateway.TEXT)


def server_cpu_seconds(postgres):
    """With the backends that have ended."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if postgres.process.pid in (int(path.parent.name), int(fields[1])):
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


async def load(servers, postgres, seconds):
    connections = [await driver.connect(each.port) for each in servers for _ in range(CONNECTIONS)]
    warm_up = await driver.load(connections, append, driver.for_seconds(2))
    await gateway.indexed(connections[0])

    def cpu():
        return sum(each.cpu_seconds() for each in servers), server_cpu_seconds(postgres)

    before = cpu()
    done = await driver.load(connections, append, driver.for_seconds(seconds))
    await gateway.indexed(connections[0])  # that is part of what a message costs
    costs = [(now - then) / len(done.latencies) for now, then in zip(cpu(), before, strict=True)]
    stored = 0
    for sender in range(SENDERS):
        asked = {"sessionKey": f"irc:direct:{sender}", "limit": 1}
        stored += (await connections[-1].call("chat.history", asked))["totalMessages"]
    expect("the number of messages", stored, len(warm_up.latencies) + len(done.latencies))
    return done, costs


def measure(count, url, postgres, scratch, seconds):
    with ExitStack() as stack:
        servers = []
        for number in range(count):
            state = scratch / f"{count}-{number}-{bool(url)}"
            state.mkdir()
            gateway.configure(state)
            config = json.loads((state / "openclaw.json").read_text())
            config["session"]["store"] = url
            (state / "openclaw.json").write_text(json.dumps(config))
            servers.append(stack.enter_context(gateway.serving(sides.ours(scratch), state)))
        return uvloop.run(load(servers, postgres, seconds))


def sizes(postgres, scratch):
    """Of generated conversations, whose messages have 240 characters on average."""
    side, state = sides.ours(scratch), scratch / "sized"
    totals = sides.generate("lean", state, 1)
    side.run(state, *gateway.IMPORT)
    with postgres.database() as url:
        copy = side.run(state, "sessions", "copy", "--to", url)
        index = side.run(state, "sessions", "search", "--store", url, "café")
        search = side.run(state, "sessions", "search", "--store", url, "café")
        listing = side.run(state, "sessions", "--store", url, "--json")
        tables = postgres.sql(
            """SELECT relname, pg_total_relation_size(oid) FROM pg_class
            WHERE relnamespace = 'openclaw_main'::regnamespace AND relkind = 'r'""",
            url,
        )
    messages = totals["events"] - totals["sessions"]
    texts = sum(size for name, size in tables if name == "chunks")
    words = sum(size for name, size in tables if name.startswith("search_"))
    rest = sum(size for _, size in tables) - texts - words
    return [
        [f"copy and verify {totals['sessions']:,} sessions", f"{copy.seconds:.1f} s"],
        [f"index {messages:,} messages", f"{index.seconds:.1f} s"],
        ["a list; a search, as commands", f"{listing.seconds:.2f} s; {search.seconds:.2f} s"],
        ["a message; its search index", f"{texts / messages:.0f} B; {words / messages:.0f} B"],
        ["a session without its messages", f"{rest / totals['sessions']:.0f} B"],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="openclaw-bench-") as folder:
        with running_postgres(options=()) as postgres:
            scratch = Path(folder)
            results = {"SQLite": measure(1, "", postgres, scratch, args.seconds)}
            for count in (1, 2, 3):
                with postgres.database() as url:
                    results[f"PostgreSQL, {count}"] = measure(
                        count, url, postgres, scratch, args.seconds
                    )
                    [[hot]] = postgres.sql(HOT_BYTES, url)
            sized = sizes(postgres, scratch)
            sized.append(["a message not yet compressed", f"{hot} B"])
    rows = [
        [
            name,
            f"{done.rate:,.0f}/s",
            f"{done.p99_ms:.0f} ms",
            *(f"{c * 1e6:.0f} µs" for c in costs),
        ]
        for name, (done, costs) in results.items()
    ]
    share = results["PostgreSQL, 1"][0].rate / results["SQLite"][0].rate
    rows[1][1] += f", {share:.0%} of SQLite's" + " (misses a third)" * (share < 1 / 3)
    sides.print_table(["Gateways", "Appends", "p99", "Gateways' CPU", "Server's CPU"], rows)
    sides.print_table(["On PostgreSQL", ""], sized)


if __name__ == "__main__":
    main()
