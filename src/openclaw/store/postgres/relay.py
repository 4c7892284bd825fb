"""How gateways know of each other: a lock each that says it lives, and LISTEN/NOTIFY."""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg

from openclaw.store.postgres import locks
from openclaw.store.postgres.db import PostgresDb
from openclaw.store.postgres.pool import TIMEOUTS, server_at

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

    def __init__(self, home: int, speaker: Connection, listener: Connection) -> None:
        self._home, self._speaker, self._listener = home, speaker, listener
        self._is_leader = False

    async def look_around(self) -> tuple[set[int], bool]:
        """The gateways that live, and whether this one leads them."""
        alive = await (await self._speaker.execute(_ALIVE.encode())).fetchall()
        if not self._is_leader:
            trying = await self._speaker.execute("SELECT pg_try_advisory_lock(%s)", (_LEADER,))
            self._is_leader = (await trying.fetchall())[0][0]
        return {home for (home,) in alive}, self._is_leader

    async def say(self, message: bytes) -> None:
        """The pieces of a transaction arrive together, in order. Equal ones would be merged."""
        text = b64encode(message).decode()
        starts = range(0, len(text), _PIECE_CHARS)
        pieces = [
            f"{self._home} {len(starts) - number} {text[start : start + _PIECE_CHARS]}"
            for number, start in enumerate(starts, 1)
        ]
        await self._speaker.execute(
            "SELECT count(pg_notify('openclaw', piece)) FROM string_to_table(%s, ',') piece",
            (",".join(pieces),),
        )

    async def heard(self) -> AsyncIterator[bytes]:
        """What other gateways say."""
        pieces: list[str] = []
        async for notice in self._listener.notifies():
            home, left, piece = notice.payload.split(" ")
            if int(home) != self._home:
                pieces.append(piece)
                if left == "0":
                    yield b64decode("".join(pieces))
                    pieces = []


@asynccontextmanager
async def joined(url: str, home: int) -> AsyncIterator[Relay]:
    """Raises StoreError, from inside the block too, when the connection is lost."""
    server = server_at(url)
    with server.explained():
        async with (
            await psycopg.AsyncConnection.connect(**server.options) as speaker,
            await psycopg.AsyncConnection.connect(**server.options) as listener,
        ):
            await listener.execute(f"{TIMEOUTS}; LISTEN openclaw".encode())
            # Shared, since the server may not have noticed yet that an earlier connection is dead.
            living = f"SELECT pg_advisory_lock_shared({_GATEWAYS}, {home})"
            await speaker.execute(f"{_SETTINGS}; {living}".encode())
            yield Relay(home, speaker, listener)


def count_gateways(url: str) -> int:
    return len(set(PostgresDb(server_at(url), "public").command(_ALIVE)))
