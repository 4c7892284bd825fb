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

_FIRST_ROWS, _ROWS_MAX = 2, 128  # each may be a chunk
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
        self.link: PooledConnection | None = None  # of the open transaction
        self.deadline: float | None = None

    def _take(self) -> PooledConnection:
        link = self.pool.take()
        if link.schema != self.schema:
            with self.pool.explained():
                link.command(f'SET search_path = "{self.schema}"')
            link.schema = self.schema
        return link

    def begin(self, script: str) -> list[Any]:
        """The script starts a transaction."""
        self.link = self._take()
        try:
            return self.command(script)
        except BaseException:
            self.roll_back()
            raise

    def commit(self) -> None:
        link, self.link = self.link, None
        assert link
        try:
            with self.pool.explained():
                # COMMIT alone would take a failed transaction back, and call that success.
                link.command("SELECT; COMMIT")
        finally:
            self.pool.give_back(link)

    def roll_back(self) -> None:
        link, self.link = self.link, None
        if link:
            with suppress(psycopg.Error):
                link.command("ROLLBACK")
            self.pool.give_back(link)

    @contextmanager
    def inside(self, script: str) -> Iterator[None]:
        """A transaction that the script starts. It is committed unless the block fails."""
        self.begin(script)
        try:
            yield
            self.commit()
        finally:
            self.roll_back()

    def end(self) -> None:
        """A transaction that wrote nothing. After ROLLBACK, psycopg would prepare all anew."""
        with suppress(OpenClawError):
            (self.commit if self.is_sound else self.roll_back)()

    def _check_deadline(self) -> None:
        if self.deadline and monotonic() > self.deadline:
            raise SlowError

    @property
    def is_sound(self) -> bool:
        status = self.link and self.link.connection.pgconn.transaction_status
        return status == psycopg.pq.TransactionStatus.INTRANS

    def command(self, script: str) -> list[Any]:
        link = self.link or self._take()
        try:
            with self.pool.explained():
                return link.command(script)
        finally:
            if link is not self.link:
                self.pool.give_back(link)

    def _run(self, query: bytes, arguments: Sequence[Any]) -> Fetched:
        self._check_deadline()
        link = self.link or self._take()
        try:
            return Fetched(link.run(query, arguments))
        except psycopg.Error as error:
            raise self.pool.explain(error) from None
        finally:
            if link is not self.link:
                self.pool.give_back(link)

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
        if self.link:
            yield from self._by_cursor(self.link, query, arguments)
            return
        aside = PostgresDb(self.pool, self.schema)
        aside.begin("BEGIN READ ONLY")
        try:
            yield from aside.scan(query, arguments)
        finally:
            aside.end()

    def _by_cursor(
        self, link: PooledConnection, query: str, arguments: Sequence[Any]
    ) -> Iterator[Any]:
        name, size = f"scan{next(_CURSOR_NUMBERS)}", 4 * _FIRST_ROWS
        declaring = f"DECLARE {name} NO SCROLL CURSOR FOR ".encode() + dialect.translated(query)
        try:
            with self.pool.explained():
                link.run_once(declaring, arguments)
                while True:
                    assert link is self.link, "a stream has outlived its snapshot"
                    self._check_deadline()
                    yield from (rows := link.run_once(f"FETCH {size} FROM {name}".encode()))
                    if len(rows) < size:
                        return
                    size = min(4 * size, _ROWS_MAX)
        finally:
            if link is self.link and self.is_sound:
                with suppress(OpenClawError):
                    self.command(f"CLOSE {name}")

    def numbers(self, numbers: Sequence[int], /) -> Any:
        return values.numbers(numbers)

    def texts(self, texts: Iterable[str], /) -> Any:
        return values.texts(list(texts))
