"""The lock that allows one gateway per state directory, and lets other processes find it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct

from openclaw import files
from openclaw.errors import OpenClawError, StoreError


class GatewayRecord(Struct, rename="camel"):
    """The content of the lock file, which only the owner of the state directory can read."""

    pid: int
    state_id: tuple[int, int]  # A hard-linked copy shares the lock file, but has another id.
    url: str = ""  # empty while the gateway starts
    secret: str = ""  # valid until the gateway stops


def _lock_path(state: str) -> str:
    return f"{state}/tmp/gateway.lock"


def _state_id(state: str) -> tuple[int, int]:
    status = os.stat(state)
    return status.st_dev, status.st_ino


class GatewayLock:
    def __init__(self, state: str, descriptor: int) -> None:
        self._state, self._descriptor = state, descriptor

    def announce(self, url: str = "", secret: str = "") -> None:
        data = msgspec.json.encode(GatewayRecord(os.getpid(), _state_id(self._state), url, secret))
        os.pwrite(self._descriptor, data.ljust(512), 0)


@contextmanager
def acquire(state: str) -> Iterator[GatewayLock]:
    files.make_directory(f"{state}/tmp")
    with (
        open(f"{state}/tmp/gateway.claim", "ab", opener=files.private) as claim,
        open(_lock_path(state), "wb", opener=_without_emptying) as lock,
    ):
        if not files.try_lock(claim.fileno(), fcntl.LOCK_EX):
            raise OpenClawError(f"another gateway runs on {state}: stop it, or use --profile")
        ownership = GatewayLock(state, lock.fileno())
        ownership.announce()
        # Lock only after writing, or a reader could take a dead gateway's address for ours.
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield ownership


def _without_emptying(path: str, flags: int) -> int:
    return files.private(path, flags & ~os.O_TRUNC)


def find(state: str) -> GatewayRecord | None:
    """The gateway that runs on this very directory."""
    try:
        with open(_lock_path(state), "rb") as file:
            if files.try_lock(file.fileno(), fcntl.LOCK_SH):
                return None
            record = msgspec.json.decode(file.read(), type=GatewayRecord)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        return GatewayRecord(0, _state_id(state))  # The gateway is rewriting the file.
    return record if record.state_id == _state_id(state) else None


def refuse_while_gateway_runs(state: str) -> None:
    if record := find(state):
        raise StoreError(f"a gateway (process {record.pid}) runs on {state}: stop it first")
