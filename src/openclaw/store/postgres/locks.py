"""Advisory locks. The server frees each with its transaction or connection, however that ends.

A gateway's commit takes the store's write lock in shared mode, and claims the keys that it touches.
Any other transaction takes the write lock exclusively, and so is the only writer, as in SQLite.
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
    """Hold a lock for a long job. If it is lost, the job's next transaction fails.

    A `wait_ms` of 0 waits for ever.
    """
    pool, number = db.pool, number_of(db.schema, name)
    pooled = pool.connect()
    with closing(pooled.connection):
        with pool.explained():
            if not pooled.command(f"SELECT pg_try_advisory_lock({number})")[0][0]:
                on_wait()
                pooled.command(f"SET lock_timeout = {wait_ms}; SELECT pg_advisory_lock({number})")
        pool.lock_holders[pooled] = db.schema
        try:
            yield
        finally:
            del pool.lock_holders[pooled]


def check_held(db: PostgresDb) -> None:
    with db.pool.explained():
        for pooled, schema in db.pool.lock_holders.copy().items():
            if schema == db.schema:
                pooled.command("SELECT")
