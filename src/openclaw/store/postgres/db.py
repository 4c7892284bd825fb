"""One store's use of the server: it holds a connection only for a statement or a transaction."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from time import monotonic
from typing import Any

import psycopg

from openclaw.errors import OpenClawError, SlowError
from openclaw.store.postgres import dialect, values
from openclaw.store.postgres.pool import ConnectionPool, PooledConnection

_FIRST_ROWS, _ROWS_MAX = 2, 128  # Fetches are small, because each row may hold a whole chunk.
_CURSOR_NUMBERS = count()


class Fetched(list[Any]):
    def fetchall(self) -> list[Any]:
        return self

    @property
    def get(self) -> Any:
        return (self[0][0] if len(self[0]) == 1 else self[0]) if self else None


class PostgresDb:
    def __init__(self, pool: ConnectionPool, schema: str) -> None:
        self.pool, self.schema = pool, schema
        self.current: PooledConnection | None = None  # the connection of the open transaction
        self.deadline: float | None = None

    def _acquire(self) -> PooledConnection:
        pooled = self.pool.acquire()
        if pooled.schema != self.schema:
            with self.pool.explained():
                pooled.command(f'SET search_path = "{self.schema}"')
            pooled.schema = self.schema
        return pooled

    def begin(self, script: str) -> list[Any]:
        """Run a script that starts a transaction, and keep its connection until that ends."""
        self.current = self._acquire()
        if pid := self.current.pooled_pid:
            # A pooler can be switched to transaction mode at any time. Another client may then have
            # set the schema, and another server process lacks our locks, so that raises an error.
            begin, _, rest = script.partition(";")
            check = f"SELECT 1 / (pg_backend_pid() = {pid})::int"
            script = f'{begin}; SET LOCAL search_path = "{self.schema}"; {check}; {rest}'
        try:
            return self.command(script)
        except BaseException:
            self.roll_back()
            raise

    def commit(self) -> None:
        pooled, self.current = self.current, None
        assert pooled
        try:
            with self.pool.explained():
                # A bare COMMIT rolls a failed transaction back and reports success. SELECT raises.
                pooled.command("SELECT; COMMIT")
        finally:
            self.pool.release(pooled)

    def roll_back(self) -> None:
        pooled, self.current = self.current, None
        if pooled:
            with suppress(psycopg.Error):
                pooled.command("ROLLBACK")
            self.pool.release(pooled)

    @contextmanager
    def transaction(self, script: str) -> Iterator[None]:
        """A transaction that the script starts. It is committed unless the block fails."""
        self.begin(script)
        try:
            yield
            self.commit()
        finally:
            self.roll_back()

    def end(self) -> None:
        """End a read-only transaction with COMMIT: ROLLBACK drops psycopg's prepared statements."""
        with suppress(OpenClawError):
            (self.commit if self.in_transaction else self.roll_back)()

    def _check_deadline(self) -> None:
        if self.deadline and monotonic() > self.deadline:
            raise SlowError

    @property
    def in_transaction(self) -> bool:
        status = self.current and self.current.connection.pgconn.transaction_status
        return status == psycopg.pq.TransactionStatus.INTRANS

    def command(self, script: str) -> list[Any]:
        pooled = self.current or self._acquire()
        try:
            with self.pool.explained():
                return pooled.command(script)
        finally:
            if pooled is not self.current:
                self.pool.release(pooled)

    def _run(self, query: bytes, arguments: Sequence[Any]) -> Fetched:
        self._check_deadline()
        if self.pool.has_pooler and not self.current:
            with self.transaction("BEGIN"):
                return self._run(query, arguments)
        pooled = self.current or self._acquire()
        try:
            return Fetched(pooled.run(query, arguments))
        except psycopg.Error as error:
            raise self.pool.explain(error) from None
        finally:
            if pooled is not self.current:
                self.pool.release(pooled)

    def execute(self, query: str, arguments: Sequence[Any] = (), /) -> Fetched:
        return self._run(dialect.translated(query), arguments)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Fetched:
        columns = list(zip(*rows, strict=True))
        if not columns:
            return Fetched()
        statement, used = dialect.for_many(query)
        return self._run(statement, [values.column(columns[index]) for index in used])

    def peek(self, query: str, arguments: Sequence[Any] = (), /) -> Iterator[Any]:
        first = self.execute(f"{query} LIMIT {_FIRST_ROWS}", arguments)
        yield from first
        if len(first) == _FIRST_ROWS:
            yield from self.scan(f"{query} OFFSET {_FIRST_ROWS}", arguments)

    def scan(self, query: str, arguments: Sequence[Any] = (), /) -> Iterator[Any]:
        if self.current:
            yield from self._by_cursor(query, arguments)
            return
        reader = PostgresDb(self.pool, self.schema)
        reader.begin("BEGIN READ ONLY")
        try:
            yield from reader.scan(query, arguments)
        finally:
            reader.end()

    def _by_cursor(self, query: str, arguments: Sequence[Any]) -> Iterator[Any]:
        pooled = self.current
        assert pooled
        name, size = f"scan{next(_CURSOR_NUMBERS)}", 4 * _FIRST_ROWS
        declaring = f"DECLARE {name} NO SCROLL CURSOR FOR ".encode() + dialect.translated(query)
        try:
            with self.pool.explained():
                pooled.run_once(declaring, arguments)
                while True:
                    assert pooled is self.current, "a stream has outlived its snapshot"
                    self._check_deadline()
                    yield from (rows := pooled.run_once(f"FETCH {size} FROM {name}".encode()))
                    if len(rows) < size:
                        return
                    size = min(4 * size, _ROWS_MAX)
        finally:
            if pooled is self.current and self.in_transaction:
                with suppress(OpenClawError):
                    self.command(f"CLOSE {name}")

    numbers = staticmethod(values.numbers)

    def texts(self, texts: Iterable[str], /) -> Any:
        return values.texts(list(texts))
