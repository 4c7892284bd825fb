"""Each gateway holds a lock to show that it is alive, and messages others by LISTEN/NOTIFY."""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg

from openclaw.config.paths import Location
from openclaw.store.postgres import locks
from openclaw.store.postgres.db import PostgresDb
from openclaw.store.postgres.pool import TIMEOUTS, ConnectionPool, pool_for

_PIECE_CHARS = 7900  # A NOTIFY payload must be under 8,000 bytes.
_GATEWAYS = locks.number_of("gateways") >> 32
_LEADER = locks.number_of("leader")
# The idle timeout makes a gateway that hangs lose its locks, even if its connection stays open.
_SETTINGS = f"{TIMEOUTS}; SET synchronous_commit = off; SET idle_session_timeout = 15000"
_ALIVE = f"""SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
    AND classid = {_GATEWAYS} AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
Connection = psycopg.AsyncConnection[Any]


class Relay:
    """One gateway's channel to the others. It is unusable once either connection is lost."""

    def __init__(self, gateway_id: int, sender: Connection, listener: Connection) -> None:
        self._gateway_id, self._sender, self._listener = gateway_id, sender, listener
        self._is_leader = False

    async def live_gateways(self) -> tuple[set[int], bool]:
        """The ids of the live gateways, and whether this one is their leader."""
        alive = await (await self._sender.execute(_ALIVE.encode())).fetchall()
        if not self._is_leader:
            trying = await self._sender.execute("SELECT pg_try_advisory_lock(%s)", (_LEADER,))
            self._is_leader = (await trying.fetchall())[0][0]
        return {gateway_id for (gateway_id,) in alive}, self._is_leader

    async def send(self, message: bytes) -> None:
        """Send pieces in one transaction, so that they arrive together and in order.

        Each is numbered, because PostgreSQL would merge equal payloads.
        """
        text = b64encode(message).decode()
        starts = range(0, len(text), _PIECE_CHARS)
        pieces = [
            f"{self._gateway_id} {len(starts) - number} {text[start : start + _PIECE_CHARS]}"
            for number, start in enumerate(starts, 1)
        ]
        await self._sender.execute(
            "SELECT count(pg_notify('openclaw', piece)) FROM string_to_table(%s, ',') piece",
            (",".join(pieces),),
        )

    async def received(self) -> AsyncIterator[bytes]:
        """The messages of the other gateways."""
        pieces: list[str] = []
        async for notice in self._listener.notifies():
            gateway_id, left, piece = notice.payload.split(" ")
            if int(gateway_id) != self._gateway_id:
                pieces.append(piece)
                if left == "0":
                    yield b64decode("".join(pieces))
                    pieces = []


def pool_of(location: Location) -> ConnectionPool:
    return pool_for(location.url)


@asynccontextmanager
async def joined(location: Location, gateway_id: int) -> AsyncIterator[Relay]:
    """Join the other gateways. A lost connection raises StoreError, also inside the block."""
    pool = pool_of(location)
    with pool.explained():
        async with (
            await psycopg.AsyncConnection.connect(**pool.options) as sender,
            await psycopg.AsyncConnection.connect(**pool.options) as listener,
        ):
            await listener.execute(f"{TIMEOUTS}; LISTEN openclaw".encode())
            # The lock is shared, because a dead earlier connection may still hold it.
            lock_alive = f"SELECT pg_advisory_lock_shared({_GATEWAYS}, {gateway_id})"
            await sender.execute(f"{_SETTINGS}; {lock_alive}".encode())
            yield Relay(gateway_id, sender, listener)


def live_gateways(db: PostgresDb) -> set[int]:
    return {gateway_id for (gateway_id,) in db.command(_ALIVE)}
