"""How gateways know of each other: a lock each that says it lives, and LISTEN/NOTIFY."""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg

from openclaw.config.paths import Location
from openclaw.store.postgres import locks
from openclaw.store.postgres.db import PostgresDb
from openclaw.store.postgres.pool import TIMEOUTS, pool_for

_PIECE_CHARS = 7900  # a payload has under 8,000 bytes
_GATEWAYS = locks.number_of("gateways") >> 32
_LEADER = locks.number_of("leader")
# Also a gateway that hangs with its connection open loses its locks.
_SETTINGS = f"{TIMEOUTS}; SET synchronous_commit = off; SET idle_session_timeout = 15000"
_ALIVE = f"""SELECT objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
    AND classid = {_GATEWAYS} AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
Connection = psycopg.AsyncConnection[Any]


class Relay:
    """It lasts as long as its connections do."""

    def __init__(self, gateway_id: int, sender: Connection, listener: Connection) -> None:
        self._gateway_id, self._sender, self._listener = gateway_id, sender, listener
        self._is_leader = False

    async def live_gateways(self) -> tuple[set[int], bool]:
        """The gateways that live, and whether this one leads them."""
        alive = await (await self._sender.execute(_ALIVE.encode())).fetchall()
        if not self._is_leader:
            trying = await self._sender.execute("SELECT pg_try_advisory_lock(%s)", (_LEADER,))
            self._is_leader = (await trying.fetchall())[0][0]
        return {gateway_id for (gateway_id,) in alive}, self._is_leader

    async def send(self, message: bytes) -> None:
        """The pieces of a transaction arrive together, in order. Equal ones would be merged."""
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
        """What other gateways say."""
        pieces: list[str] = []
        async for notice in self._listener.notifies():
            gateway_id, left, piece = notice.payload.split(" ")
            if int(gateway_id) != self._gateway_id:
                pieces.append(piece)
                if left == "0":
                    yield b64decode("".join(pieces))
                    pieces = []


@asynccontextmanager
async def joined(location: Location, gateway_id: int) -> AsyncIterator[Relay]:
    """Raises StoreError, from inside the block too, when the connection is lost."""
    pool = pool_for(location.url)
    with pool.explained():
        async with (
            await psycopg.AsyncConnection.connect(**pool.options) as sender,
            await psycopg.AsyncConnection.connect(**pool.options) as listener,
        ):
            await listener.execute(f"{TIMEOUTS}; LISTEN openclaw".encode())
            # Shared, since the server may not have noticed yet that an earlier connection is dead.
            living = f"SELECT pg_advisory_lock_shared({_GATEWAYS}, {gateway_id})"
            await sender.execute(f"{_SETTINGS}; {living}".encode())
            yield Relay(gateway_id, sender, listener)


def live_gateways(db: PostgresDb) -> set[int]:
    return {gateway_id for (gateway_id,) in db.command(_ALIVE)}
