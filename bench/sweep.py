"""Every command, method, route and library call, on stores of every shape: bench/run sweep"""

import argparse
import asyncio
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import click
import msgspec
import uvloop

import openclaw
from bench import driver, gateway, sides, sweep_rows, turns
from bench.sweep_stores import LONG, SHAPES, agent_ids, hand_to_node, probe
from openclaw.cli.main import openclaw as command_table
from openclaw.config.loading import standard_location
from openclaw.gateway.methods.table import METHODS
from openclaw.library.agents import OpenClawSession
from openclaw.library.sessions import Sessions
from openclaw.maintenance import jobs
from tests.support import Site
from tests.ui.seeding import seed, session

BASE = "100"
GROWTH_MAX, NOISE_MS = 3, 5
SLOW_MS = 500  # a row is not repeated after this, unless another depends on it
CHAINED = ("archive", "delete", "restore", "cron", "reset", "chat.send", "_item", "undo", "close")
CHAINED += ("inbound.send", "agent.wait", "chat.abort", "pairing")
WHOLE_SESSIONS_MAX = 10_000
ROUNDS = 3


class Column:
    """The best time of each row on one store."""

    def __init__(self, name):
        self.name, self.ms, self.held_ms, self.failures = name, {}, {}, {}

    def is_due(self, row):
        is_settled = row in self.failures or self.ms.get(row, 0) > SLOW_MS
        return not is_settled or any(word in row for word in CHAINED)

    def note(self, row, seconds):
        self.ms[row] = min(self.ms.get(row, float("inf")), seconds * 1000)

    @contextmanager
    def attempt(self, row):
        try:
            yield
        except (Exception, SystemExit) as error:
            self.failures[row] = " ".join(str(error).split())[:240]

    @contextmanager
    def timing(self, row):
        with self.attempt(row):
            began = perf_counter()
            yield
            self.note(row, perf_counter() - began)


def commands(group=command_table, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        elif not command.hidden:
            yield " ".join((*path, name))


def without_a_row(rows):
    calls = [name for kind in (Sessions, OpenClawSession) for name in vars(kind) if name[0] != "_"]
    wanted = [f"cli {name}" for name in commands()] + [f"rpc {name}" for name in METHODS]
    wanted += [f"lib {name}" for name in ["open", *calls]]
    return [name for name in wanted if not any(f"{row} ".startswith(f"{name} ") for row in rows)]


def configure(state, shape, sections, **maintenance):
    gateway.configure(state, **maintenance)
    path = state / "openclaw.json"
    config = json.loads(path.read_text()) | sections
    config["gateway"]["http"] = {"endpoints": {"chatCompletions": {"enabled": True}}}
    config["hooks"] = {"enabled": True, "token": "hook-token"}
    if shape.agents > 1:
        config["agents"] = config["agents"] | {"list": [{"id": name} for name in agent_ids(shape)]}
    path.write_text(json.dumps(config))


def pairing_code(port, stranger):
    message = sweep_rows.inbound(stranger) | {"channel": "signal"}
    try:
        http(port, "/v1/inbound", message)
    except urllib.error.HTTPError as refusal:
        return json.load(refusal)["error"]["details"]["pairingCode"]
    raise ValueError("a stranger was admitted")


def http(port, path, body):
    token = "hook-token" if path.startswith("/hooks") else "bench-token"
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}",
        body and json.dumps(body).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return response.read()


def time_commands(column, side, state, lines, rounds, port=None):
    for number in range(rounds):
        out = Path(tempfile.mkdtemp(dir=side.scratch))
        names = {"KEY": probe(20 + number), "LONG": LONG, "OUT": str(out)}
        if port:
            names |= {"STRANGER": f"c{number}", "CODE": pairing_code(port, f"c{number}")}
        for line in lines:
            row = f"cli {line}"
            if not column.is_due(row) or (number and line.startswith(sweep_rows.WHOLE)):
                continue
            with column.attempt(row):
                words = re.sub("|".join(names), lambda m, n=names: n[m[0]], line).split()
                run = side.run(state, *words, keep_output=line.startswith("cron add"))
                column.note(row, run.seconds)
                if run.output:
                    names["JOB"] = run.json()["id"]
        shutil.rmtree(out)


async def final_answer(connection, method, params):
    """With the time at which it came, so that decoding it is not counted."""
    reply = asyncio.get_running_loop().create_future()

    def on_reply(frame):
        is_first_of_two = method == "agent" and b'"status":"accepted"' in frame[:256]
        if not (is_first_of_two or reply.done()):
            reply.set_result((frame, perf_counter()))

    connection.on_reply = on_reply
    connection.send(method.encode(), json.dumps(params).encode())
    return await asyncio.wait_for(reply, 60)


def payload_of(frame):
    answer = json.loads(frame)
    payload = answer.get("payload") or {}
    if not answer["ok"] or payload.get("ok") is False or payload.get("status") == "error":
        raise ValueError(answer.get("error") or payload)
    return payload


async def longest_wait(connection, request):
    longest = 0
    while not request.done():
        began = perf_counter()
        _, ended = await final_answer(connection, "health", {})
        longest = max(longest, ended - began)
        await asyncio.wait([request], timeout=0.001)
    return longest * 1000


async def time_methods(column, port, state, shape):
    caller, bystander = await driver.connect(port), await driver.connect(port)
    listeners = [await driver.connect(port) for _ in range(shape.connections)]
    for listener in listeners:
        await listener.call("sessions.subscribe", {})
    index_job = msgspec.to_builtins(jobs.IndexJob(standard_location(str(state), "main")))
    long = (await caller.call("chat.history", {"sessionKey": LONG, "limit": 1}))["sessionId"]
    for number in range(ROUNDS):
        job = None
        for label, params in sweep_rows.methods(
            probe(30 + number), f"r{number}", index_job
        ).items():
            row, method = f"rpc {label}", label.split()[0]
            if not column.is_due(row):
                continue
            with column.attempt(row):
                sent = params | {"id": job} if params.get("id") == "JOB" else params
                sent = {"sessionId": long} if "sessionId" in params else sent
                if "code" in params:
                    sent = params | {"code": pairing_code(port, f"{method}{number}")}
                began = perf_counter()
                request = asyncio.create_task(final_answer(caller, method, sent))
                await asyncio.sleep(0)
                held = await longest_wait(bystander, request)
                frame, ended = await request
                payload = {} if label == "agent.wait failing" else payload_of(frame)
                column.note(row, ended - began)
                column.held_ms[row] = min(held, column.held_ms.get(row, held))
                job = payload["id"] if method == "cron.add" else job
    for connection in [caller, bystander, *listeners]:
        connection.transport.close()


def time_routes(column, port):
    asset = "/ui/"
    for number in range(ROUNDS):
        for path, body in sweep_rows.routes(f"h{number}").items():
            with column.timing(f"http {path}"):
                text = http(port, asset if path == "/ui/" else path, body)
                if path == "/":
                    asset = "/" + re.search(r'ui/[^"]+\.css', text.decode())[0]


def time_library(column, state):
    with asyncio.Runner() as runner:
        for number in range(ROUNDS):
            with column.timing("lib open"):
                sessions = openclaw.open(state)
            sdk = OpenClawSession(f"sdk{number}", sessions)
            for label, call in sweep_rows.calls(
                sessions, sdk, probe(40 + number), runner.run
            ).items():
                if label == "cleanup":  # something for it to remove, and for the undo
                    seed(Site(state), [session(f"irc:direct:old{number}", days_old=10_001)])
                if label == "cleanup" or column.is_due(f"lib {label}"):
                    with column.timing(f"lib {label}"):
                        sides.expect("its success", bool(call()), True)


def built(name, stores, seed_number):
    path = stores / f"{name}-{seed_number}"
    if not path.exists():
        part = path.with_suffix(".part")
        shutil.rmtree(part, ignore_errors=True)
        command = [sys.executable, "-m", "bench.sweep_stores", name, part, str(seed_number)]
        subprocess.run(command, check=True)
        part.rename(path)
    return path


def sweep(name, source, scratch, sections, options):
    column, shape, side = Column(name), SHAPES[name], sides.ours(scratch)
    state = sides.fresh_copy(source, scratch / "state")
    configure(state, shape, sections | {"channels": {"signal": {"dmPolicy": "pairing"}}})
    is_huge = shape.sessions > WHOLE_SESSIONS_MAX or shape.packs
    skipped = sweep_rows.WHOLE if is_huge and not options.whole else ()
    if "cli" in options.only and not shape.connections:
        lines = [line for line in sweep_rows.OFFLINE if not line.startswith(skipped)]
        time_commands(column, side, state, lines, options.cli_rounds)
    if "lib" in options.only and not shape.connections:
        time_library(column, state)
    with gateway.serving(side, state) as server:
        column.note("cli gateway run", server.start_seconds)
        if "rpc" in options.only:
            uvloop.run(time_methods(column, server.port, state, shape))
        if "http" in options.only:
            time_routes(column, server.port)
        if "cli" in options.only and not shape.connections:
            time_commands(column, side, state, sweep_rows.ONLINE, options.cli_rounds, server.port)
    return column


def sweep_node(name, source, scratch, sections):
    column, node = Column(f"Node {name}"), sides.node("2026.9.6", scratch)
    state = scratch / f"node-{name}"
    hand_to_node(node, source, state)
    configure(state, SHAPES[name], sections)
    offline, online = (
        [line for line in lines if line.startswith(sweep_rows.ON_NODE)]
        for lines in (sweep_rows.OFFLINE, sweep_rows.ONLINE)
    )
    time_commands(column, node, state, offline, 2)
    with gateway.serving(node, state) as server:
        column.note("cli gateway run", server.start_seconds)
        uvloop.run(time_methods(column, server.port, state, SHAPES[name]))
        online = [
            f"{line} --url ws://127.0.0.1:{server.port} --token bench-token" for line in online
        ]
        time_commands(column, node, state, online, 1)
    column.ms = {row.partition(" --url")[0]: ms for row, ms in column.ms.items()}
    return column


def grows(row, ms, base_ms):
    if row.partition(" ")[2].startswith(sweep_rows.WHOLE + sweep_rows.WHOLE_TRANSCRIPT):
        return False
    return base_ms is not None and ms > max(GROWTH_MAX * base_ms, base_ms + NOISE_MS)


def report(columns, peers):
    base, table = columns[0], defaultdict(list)
    rows = list(dict.fromkeys(row for each in columns for row in [*each.ms, *each.failures]))
    for row in rows:
        for column in columns + peers:
            ms, held = column.ms.get(row), column.held_ms.get(row, 0)
            cell = "" if ms is None else f"{ms:.{int(ms < 10)}f}"
            cell += f" ({held:.0f})" * (held > NOISE_MS)
            if column in columns:
                cell += " !" * (ms is not None and grows(row, ms, base.ms.get(row)))
                cell = "FAILED" if row in column.failures else cell
            table[row].append(cell)
    print("Best time in ms. (n): another connection's health waited n ms. !: grows with the store.")
    heads = ["", *(column.name for column in columns + peers)]
    sides.print_table(heads, [[row[:44], *cells] for row, cells in table.items()])
    for column in columns + peers:
        for row, reason in column.failures.items():
            print(f"{column.name}: {row}: {reason}")
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = ["cli", "rpc", "http", "lib"]
    parser.add_argument("shapes", nargs="*", help=f"any of {', '.join(SHAPES)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--cli-rounds", type=int, choices=range(1, 10), default=1)
    parser.add_argument("--stores", type=Path, help="keep the built stores here, for the next run")
    parser.add_argument("--whole", action="store_true", help="also copy and back up huge stores")
    parser.add_argument("--node", action="store_true", help="beside Node, on 100 and 2k")
    options = parser.parse_args()
    if unknown := set(options.shapes) - set(SHAPES):
        parser.error(f"no such shape: {', '.join(unknown)}")
    shared = [BASE, "2k"] if options.node else []
    chosen = options.shapes or shared or [name for name in SHAPES if name != "2k"]
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    columns, peers = [], []
    with tempfile.TemporaryDirectory() as directory, turns.model() as sections:
        scratch = Path(directory)
        for name in dict.fromkeys([BASE, *chosen]):
            began = perf_counter()
            source = built(name, (options.stores or scratch).resolve(), options.seed)
            columns.append(sweep(name, source, scratch, sections, options))
            if name in shared:
                peers.append(sweep_node(name, source, scratch, sections))
            print(f"{name}: {perf_counter() - began:.0f} s", file=sys.stderr)
    missing = [name for name in without_a_row(report(columns, peers)) if name[:3] in options.only]
    if missing:
        sys.exit(f"no row for: {', '.join(missing)}")
    sys.exit(any(column.failures for column in columns))


if __name__ == "__main__":
    main()
