"""Advisory locks. The server frees each with its transaction or connection, however that ends.

A gateway's commit shares its store's write lock and claims the keys that it touches. Any other
transaction has the write lock alone, and so finds the store as it would find a file of SQLite's.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from hashlib import blake2b

from openclaw.store.postgres.db import PostgresDb


def number_of(*names: str) -> int:
    digest = blake2b("\n".join(("openclaw", *names)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


@contextmanager
def held(
    db: PostgresDb, name: str, on_wait: Callable[[], None] = lambda: None, wait_ms: int = 0
) -> Iterator[None]:
    """For a long job, whose next transaction fails if the lock has been lost. 0 waits for ever."""
    pool, number = db.pool, number_of(db.schema, name)
    link = pool.connect()
    with closing(link.connection):
        with pool.explained():
            if not link.command(f"SELECT pg_try_advisory_lock({number})")[0][0]:
                on_wait()
                link.command(f"SET lock_timeout = {wait_ms}; SELECT pg_advisory_lock({number})")
        pool.guards[link] = db.schema
        try:
            yield
        finally:
            del pool.guards[link]


def check_held(db: PostgresDb) -> None:
    with db.pool.explained():
        for link, schema in db.pool.guards.copy().items():
            if schema == db.schema:
                link.command("SELECT")
