"""A state directory to test on, and the command that runs on it."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from msgspec.structs import replace

from openclaw import clock
from openclaw.cli.main import run
from openclaw.config.loading import standard_location
from openclaw.store.chunks import zstd

COMMAND = [sys.executable, "-m", "openclaw"]
IMPORT = ("doctor", "--session-sqlite", "import", "--session-sqlite-all-agents")
DAY = clock.DAY_MS
MAIN = "agent:main:main"


def encode(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(
        "utf-8", "backslashreplace"
    )


def message(name, text, parent=None, role="user"):
    event = {
        "type": "message",
        "id": name,
        "parentId": parent,
        "timestamp": "2026-01-05T10:00:01.000Z",
    }
    return encode(event | {"message": {"role": role, "content": [{"type": "text", "text": text}]}})


def transcript(session_id, texts):
    header = {
        "type": "session",
        "version": 3,
        "id": session_id,
        "timestamp": "2026-01-05T10:00:00.000Z",
    }
    return [encode(header)] + [
        message(f"{session_id}.{n}", text, f"{session_id}.{n - 1}" if n else None)
        for n, text in enumerate(texts)
    ]


def joined(lines):
    return b"".join(line + b"\n" for line in lines)


def entry(session_id, updated_at=1_800_000_000_000, **fields):
    return encode({"sessionId": session_id, "updatedAt": updated_at, **fields})


def contents(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def files_holding(directory, text):
    """Looks into every zstd frame too, wherever in a file it starts."""
    found = []
    for name, data in contents(directory).items():
        plain, start = [data], -1
        while (start := data.find(b"\x28\xb5\x2f\xfd", start + 1)) >= 0:
            try:
                plain.append(zstd.ZstdDecompressor().decompress(data[start:]))
            except zstd.ZstdError:
                continue
        if any(text.encode() in each for each in plain):
            found.append(name)
    return found


@dataclass
class Result:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)


class Site:
    def __init__(self, state, url=""):
        """With the `url` of a PostgreSQL database, every config names that as the store."""
        self.state, self.url = Path(state), url
        self.state.mkdir(parents=True, exist_ok=True)
        self.sessions = self.state / "agents/main/sessions"
        self.database = self.state / "agents/main/agent/openclaw-agent.sqlite"
        self.location = replace(standard_location(str(self.state), "main"), url=url)
        self.now = clock.now_ms()
        self.entries = {}
        self.lines = {}
        if url:
            self.configure()

    def configure(self, **sections):
        if self.url:
            sections["session"] = sections.get("session", {}) | {"store": self.url}
        (self.state / "openclaw.json").write_text(json.dumps(sections))

    def retain(self, **maintenance):
        self.configure(session={"maintenance": maintenance})

    def write(self, name, data, days_old=0):
        path = self.sessions / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, ((self.now - days_old * DAY) / 1000,) * 2)
        return path

    def add(self, rest, texts=None, days_old=0.01, agent="main", **fields):
        """A legacy session, written to its agent's directory at once. Gives its key."""
        key = f"agent:{agent}:{rest}"
        session_id = fields.get("sessionId", f"id{len(self.lines)}")
        at = self.now - int(days_old * DAY)
        times = {"updatedAt": at, "sessionStartedAt": at, "lastInteractionAt": at}
        self.entries.setdefault(agent, {})[key] = {"sessionId": session_id, **times, **fields}
        self.lines[key] = transcript(session_id, [f"<{rest}>"] if texts is None else texts)
        directory = f"../../{agent}/sessions"
        self.sessions.mkdir(parents=True, exist_ok=True)
        self.write(f"{directory}/{session_id}.jsonl", joined(self.lines[key]))
        index = json.dumps(self.entries[agent], indent=2, ensure_ascii=False)
        self.write(f"{directory}/sessions.json", index.encode("utf-8", "backslashreplace"))
        return key

    @property
    def env(self):
        return {"OPENCLAW_STATE_DIR": str(self.state)}

    def run(self, *arguments):
        out, err = io.TextIOWrapper(io.BytesIO()), io.StringIO()
        with mock.patch.dict(os.environ, self.env), redirect_stdout(out), redirect_stderr(err):
            status = run([str(argument) for argument in arguments])
        out.flush()
        return Result(status, out.buffer.getvalue(), err.getvalue())

    def ok(self, *arguments):
        result = self.run(*arguments)
        assert result.status == 0, result.out + result.err
        return result

    def fails(self, *arguments, saying):
        result = self.run(*arguments)
        assert result.status > 0, result.out
        assert saying in result.err + result.out
        return result

    def spawn(self, *arguments, **options):
        command = [*COMMAND, *map(str, arguments)]
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
        return subprocess.Popen(command, env=os.environ | self.env, **options)

    def imported(self):
        self.ok(*IMPORT)
        return self

    def rows(self, *options):
        return self.ok("sessions", "--json", "--limit", "all", *options).json["sessions"]

    def keys(self, *options):
        return [row["key"] for row in self.rows(*options)]

    def removed(self, *options):
        return self.ok("sessions", "restore", "--list", "--json", *options).json["sessions"]

    def export(self, key, *options):
        return self.ok("sessions", "export", "--session-key", key, *options).raw.splitlines()

    def cleanup(self, *options):
        return self.ok("sessions", "cleanup", "--json", *options).json

    def packs(self):
        return sorted(self.sessions.glob("*.jsonl.zst"))

    def holds_everything(self):
        """Every session that was added is live, with every event."""
        return {key: self.export(key) for key in self.keys()} == self.lines
