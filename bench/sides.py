"""The programs that are compared, and how one run of one is measured."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(os.environ.get("OPENCLAW_PEERS", Path.home() / ".cache/openclaw-peers"))
QUIET = ("DISABLE_BONJOUR", "NO_AUTO_UPDATE", "SKIP_CHANNELS", "NO_ONBOARD")

# A process starts out with its parent's peak memory, so the parent is kept tiny.
METER = """
import os, sys, time
out, err, *command = sys.argv[1:]
anew = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
streams = enumerate([(os.devnull, os.O_RDONLY), (out, anew), (err, anew)])
actions = [(os.POSIX_SPAWN_OPEN, number, path, mode, 0o600) for number, (path, mode) in streams]
start = time.perf_counter()
pid = os.posix_spawn(command[0], command, os.environ, file_actions=actions)
_, status, usage = os.wait4(pid, 0)
print(status, time.perf_counter() - start, usage.ru_maxrss, usage.ru_utime)
"""


@dataclass
class Run:
    seconds: float
    peak_mb: float
    output: bytes
    own_seconds: float = 0  # of CPU, outside the kernel

    def json(self):
        return json.loads(self.output)


@dataclass
class Side:
    name: str
    command: list[str]
    scratch: Path

    def env(self, state):
        return {
            "PATH": f"{Path(self.command[0]).parent}:{os.environ['PATH']}",
            "HOME": str(self.scratch / "home"),
            "NODE_COMPILE_CACHE": str(self.scratch / "node-cache"),
            "OPENCLAW_STATE_DIR": str(state),
            "OPENCLAW_GATEWAY_TOKEN": "bench-token",
            "DO_NOT_TRACK": "1",
            **{f"OPENCLAW_{name}": "1" for name in QUIET},
        }

    def run(self, state, *arguments, keep_output=True):
        """The whole process, from start to exit."""
        out, err = self.scratch / "stdout", self.scratch / "stderr"
        command = [sys.executable, "-S", "-c", METER, out, err, *self.command, *arguments]
        meter = subprocess.run(command, env=self.env(state), check=True, stdout=subprocess.PIPE)
        status, seconds, peak_kb, own_seconds = map(float, meter.stdout.split())
        if status:
            text = (out.read_bytes()[:2000] + err.read_bytes()[:2000]).decode(errors="replace")
            sys.exit(f"{self.name} {' '.join(arguments)} failed:\n{text}")
        return Run(seconds, peak_kb / 1024, out.read_bytes() if keep_output else b"", own_seconds)


def ours(scratch):
    return Side("openclaw", [str(Path(sys.executable).with_name("openclaw"))], scratch)


def node(version, scratch):
    program = PEERS / version / "node_modules/openclaw/openclaw.mjs"
    if not program.exists():
        sys.exit(f"Node {version} is not in {PEERS}: run bench/install-node")
    return Side(f"Node {version}", [str(PEERS / "node/bin/node"), str(program)], scratch)


def generate(shape, state, seed, *options):
    command = [sys.executable, "-m", "bench.generate", shape, state, "--seed", str(seed), *options]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def fresh_copy(source, target):
    """Synced, so that the job does not pay for writing the copy."""
    subprocess.run(["rm", "-rf", target], check=True)
    subprocess.run(["cp", "-a", source, target], check=True)
    os.sync()
    return target


def disk_mb(state, *patterns):
    paths = (path for pattern in patterns for path in state.glob(pattern) if path.is_file())
    return sum(path.stat().st_size for path in paths) / 1e6


def expect(what, found, wanted):
    if found != wanted:
        sys.exit(f"wrong answer: {what} is {found}, not {wanted}")


def print_table(heads, rows):
    rows = [[str(cell) for cell in row] for row in [heads, *rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print(flush=True)
