"""Finds a running Node gateway."""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec import Struct

from openclaw.config.paths import Paths
from openclaw.errors import StoreError


class NodeGateway(Struct, rename="camel"):
    """The contents of a Node gateway's lock file."""

    pid: int
    role: str = "gateway"
    port: int | None = None
    state_dir: str = ""
    start_time: int | None = None


def running_gateway(paths: Paths) -> NodeGateway | None:
    for path in _lock_paths(paths):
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


def _lock_paths(paths: Paths) -> Iterator[str]:
    """Node's gateway may run as the user who owns the state directory, while we are another."""
    users = [os.getuid()]
    with suppress(OSError):
        users.append(os.stat(paths.state).st_uid)
    name = f"gateway.{sha256(os.fsencode(paths.config)).hexdigest()[:8]}.lock"
    temporary = os.environ.get("TMPDIR") or "/tmp"
    for user in dict.fromkeys(users):
        yield f"{temporary}/openclaw-{user}/{name}"
        yield f"{paths.state}/tmp/openclaw-{user}/gateway.state.lock"


def _is_alive(lock: NodeGateway) -> bool:
    if lock.pid <= 0:
        return False
    try:
        os.kill(lock.pid, 0)
    except PermissionError:
        pass  # The process exists, and is another user's.
    except (ProcessLookupError, OverflowError):
        return False
    # Process ids are reused, in containers immediately, so the start time must match too.
    with suppress(OSError), open(f"/proc/{lock.pid}/stat", "rb") as status:
        return lock.start_time in (None, int(status.read().rpartition(b")")[2].split()[19]))
    return True  # There is no /proc, or it hides other users' processes.
