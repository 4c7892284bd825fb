"""The programs that are compared, and how one run of one is measured."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(os.environ.get("OPENCLAW_PEERS", Path.home() / ".cache/openclaw-peers"))
QUIET = ("DISABLE_BONJOUR", "NO_AUTO_UPDATE", "SKIP_CHANNELS", "NO_ONBOARD")


@dataclass
class Run:
    seconds: float
    peak_mb: float
    output: bytes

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
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            start = time.perf_counter()
            process = subprocess.Popen(
                [*self.command, *arguments],
                env=self.env(state),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            err.seek(0)
            if process.returncode:
                text = (out.read(2000) + err.read(2000)).decode(errors="replace")
                sys.exit(f"{self.name} {' '.join(arguments)} failed:\n{text}")
            # A child starts out with this process's peak memory, so large output is left unread.
            return Run(seconds, usage.ru_maxrss / 1024, out.read(-1 if keep_output else 4096))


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
