"""Finds a running Node gateway, and the parts of Node's state that an import leaves behind."""

import os
from contextlib import suppress
from glob import escape, glob
from hashlib import sha256

import msgspec
from msgspec import Struct

from openclaw.config.paths import Paths
from openclaw.errors import StoreError

_NOT_IMPORTED = {
    "cron jobs": ("cron/jobs.json",),
    "paired senders (list them in channels.<name>.allowFrom)": (
        "credentials/*-allowFrom.json",
        "credentials/*-pairing.json",
    ),
    "paired devices": ("devices/paired.json",),
    "cron jobs, paired senders and devices in Node's own database": ("state/openclaw.sqlite",),
}


class NodeGateway(Struct, rename="camel"):
    """The contents of a Node gateway's lock file."""

    pid: int
    role: str = "gateway"
    port: int | None = None
    state_dir: str = ""
    start_time: int | None = None


def running_gateway(paths: Paths) -> NodeGateway | None:
    folder = f"openclaw-{os.getuid()}"
    name = f"gateway.{sha256(os.fsencode(paths.config)).hexdigest()[:8]}.lock"
    temporary = os.environ.get("TMPDIR") or "/tmp"
    for path in (f"{temporary}/{folder}/{name}", f"{paths.state}/tmp/{folder}/gateway.state.lock"):
        with suppress(OSError, ValueError), open(path, "rb") as file:
            lock = msgspec.json.decode(file.read(), type=NodeGateway)
            # A copied state directory has a copy of the lock, which must not count.
            state = os.path.realpath(paths.state)
            is_here = os.path.realpath(lock.state_dir or state) == state
            if is_here and lock.role == "gateway" and _is_alive(lock):
                return lock
    return None


def refuse_while_gateway_runs(paths: Paths) -> None:
    """A running Node gateway would keep writing to files that were already read or moved."""
    if gateway := running_gateway(paths):
        raise StoreError(
            f"a Node gateway (process {gateway.pid}) runs on {paths.state}: stop it first"
        )


def _is_alive(lock: NodeGateway) -> bool:
    if lock.start_time is None or not os.path.isdir("/proc/self"):
        os.kill(lock.pid, 0)
        return lock.pid > 0
    # Process ids are reused, in containers immediately, so the start time must match too.
    with open(f"/proc/{lock.pid}/stat") as status:
        return int(status.read().rpartition(")")[2].split()[19]) == lock.start_time


def not_imported(state: str) -> list[str]:
    return [
        f"{what}: {', '.join(found)}"
        for what, patterns in _NOT_IMPORTED.items()
        if (found := [path for each in patterns for path in glob(f"{escape(state)}/{each}")])
    ]
