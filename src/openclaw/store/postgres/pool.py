"""One process's connections to one server, and what their errors mean to a user."""

import logging
import os
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from openclaw import limits
from openclaw.config.paths import without_secrets
from openclaw.errors import ConfigError, OpenClawError, SlowError, StoreError
from openclaw.store.postgres import values

_IDLE_MAX = 16
_RETRY_SECONDS = 0.3
_POOLER_ROUNDS, _POOLER_WAIT_SECONDS = 10, 5
# Client and server each drop a silent peer after about ten seconds. A URL may override these.
_DEFAULTS = {
    "application_name": "openclaw",
    "connect_timeout": 3,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# Timeouts set on the role are turned off, since they would end a long job or release its lock.
TIMEOUTS = """SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 3; SET tcp_user_timeout = 10000;
    SELECT set_config(name, '0', false) FROM pg_settings
    WHERE name IN ('statement_timeout', 'idle_session_timeout', 'transaction_timeout')"""
# Force index plans: the queries are written for them, and statistics lag behind a growing store.
_SETTINGS = f"""{TIMEOUTS}; SET default_transaction_isolation = 'read committed';
    SET lock_timeout = {limits.BUSY_WAIT_MS_MAX};
    SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET max_parallel_workers_per_gather = 0; SET client_min_messages = error;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""
_ADAPTERS = values.adapters()


class PooledConnection:
    """A connection, with the schema that its `search_path` is set to."""

    def __init__(self, connection: psycopg.Connection[Any], pool: "ConnectionPool") -> None:
        self.connection, self.schema, self._pool = connection, "", pool
        self.epoch = pool.epoch
        self.pooled_pid: int | None = None  # the server's process, if a pooler is in between
        self._cursors: dict[bytes, psycopg.RawCursor[Any]] = {}

    def run(self, query: bytes, arguments: Any = ()) -> list[Any]:
        # Each query has its own cursor, because a cursor caches the adapters of its last query.
        cursor = self._cursors.get(query)
        if cursor is None:
            cursor = self._cursors[query] = psycopg.RawCursor(self.connection)
        return self._rows(cursor, query, arguments, prepare=True, binary=True)

    def run_once(self, query: bytes, arguments: Any = ()) -> list[Any]:
        cursor = psycopg.RawCursor(self.connection)
        return self._rows(cursor, query, arguments, prepare=False, binary=True)

    def command(self, script: str) -> list[Any]:
        """Run one or more statements, and return the rows of the last."""
        return self._rows(self.connection.cursor(), script.encode(), None, prepare=False)

    def shut_down(self) -> None:
        """End the call that another thread is waiting for."""
        with suppress(OSError, psycopg.Error):
            with socket.socket(fileno=os.dup(self.connection.fileno())) as same:
                same.shutdown(socket.SHUT_RDWR)

    def server_pid(self) -> int:
        """A pooler that has no connection left would let this wait for minutes."""
        timer = threading.Timer(_POOLER_WAIT_SECONDS, self.shut_down)
        timer.start()
        try:
            return int(self.command("SELECT pg_backend_pid()")[0][0])
        except psycopg.OperationalError:
            raise errors.ConnectionTimeout(
                "no answer; a pooler needs room for 20 connections from each gateway"
            ) from None
        finally:
            timer.cancel()

    def _rows(
        self, cursor: psycopg.Cursor[Any], query: bytes, arguments: Any, **how: bool
    ) -> list[Any]:
        self._pool.calls[self] = time.monotonic()
        try:
            cursor.execute(query, arguments, **how)
        finally:
            del self._pool.calls[self]
        while cursor.nextset():
            pass
        assert cursor.pgresult
        rows = cursor.fetchall() if cursor.pgresult.nfields else []
        cursor.pgresult.clear()
        return rows


class ConnectionPool:
    """During an outage, a request fails at once while a thread tries to reconnect.

    psycopg_pool would instead make the event loop wait for a server that is down.
    """

    def __init__(self, url: str) -> None:
        self.shown = without_secrets(url)
        try:
            self.options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:  # Its message is not shown, because it may quote the password.
            raise ConfigError(
                f"the URL of {self.shown} is not valid: check its parameters, and percent-encode "
                "the password"
            ) from None
        self.options |= {"autocommit": True, "client_encoding": "UTF8"}
        self.writers: set[object] = set()  # the stores that are in a commit
        self.lock_holders: dict[PooledConnection, str] = {}  # the schema of each long job's lock
        self._idle: list[PooledConnection] = []
        self._outage: str | None = None
        self.calls: dict[PooledConnection, float] = {}  # when each call that waits began
        self.epoch = 0  # A connection of an earlier one may lead to another server.
        self.loop_thread: int | None = None  # A gateway's event loop, which must never wait here.
        self.has_pooler = self._is_checked = False

    def _report_call_from_loop(self) -> None:
        if threading.get_ident() == self.loop_thread:
            stack = "".join(traceback.format_stack())
            logging.getLogger("openclaw").error("unexpected database call on the loop\n%s", stack)

    def renew(self) -> None:
        """Use none of the present connections again, since the address may lead elsewhere now."""
        self.epoch, self._is_checked = self.epoch + 1, False
        self.close_idle()

    def give_up(self) -> None:
        """End every call, and refuse new ones until the server answers again."""
        self._begin_outage(self.explain(errors.ConnectionTimeout("no answer")))
        self.end_calls(0)

    def end_calls(self, older_than_seconds: float) -> None:
        """Keepalives do not end a call while a proxy, or a hung server's kernel, answers them."""
        for pooled, began in self.calls.copy().items():
            if time.monotonic() - began >= older_than_seconds:
                pooled.shut_down()

    def connect(self) -> PooledConnection:
        self._report_call_from_loop()
        if self._outage:
            raise StoreError(self._outage)
        try:
            return self._connect()
        except psycopg.Error as error:
            self._begin_outage(self.explain(error))
            raise self.explain(error) from None
        except ConfigError as error:
            if self.loop_thread is None:
                raise
            self._begin_outage(error)  # A running gateway waits for the operator to mend it.
            raise StoreError(str(error)) from None

    def _begin_outage(self, error: OpenClawError) -> None:
        self.renew()
        if self._outage is None:
            self._outage = str(error)
            threading.Thread(target=self._reconnect, daemon=True).start()

    def _connect(self) -> PooledConnection:
        with ExitStack() as on_failure:
            connection = psycopg.connect(context=_ADAPTERS, **self.options)
            on_failure.callback(connection.close)
            connection.prepared_max = 256
            pooled = PooledConnection(connection, self)
            if (pid := pooled.server_pid()) != connection.info.backend_pid:
                pooled.pooled_pid, self.has_pooler = pid, True
                if not self._is_checked:
                    self._refuse_shared_sessions(pooled)
            pooled.command(_SETTINGS)
            on_failure.pop_all()
        return pooled

    def _refuse_shared_sessions(self, pooled: PooledConnection) -> None:
        """Settings and locks belong to a server session, which a pooler may hand around."""
        with closing(psycopg.connect(**self.options)) as connection:
            both = pooled, PooledConnection(connection, self)
            seen = [[each.server_pid() for each in both] for _ in range(_POOLER_ROUNDS)]
        if seen[0][0] == seen[0][1] or seen.count(seen[0]) < len(seen):
            raise ConfigError(
                f"{self.shown} is a pooler in transaction mode, which would mix up the agents' "
                "sessions: connect to PostgreSQL itself, or use pool_mode = session"
            )
        self._is_checked = True

    def _reconnect(self) -> None:
        while self._outage:
            time.sleep(_RETRY_SECONDS)
            try:
                self._idle.append(self._connect())
                self._outage = None
            except ConfigError as error:
                self._outage = str(error)
            except psycopg.Error:
                continue

    def acquire(self) -> PooledConnection:
        self._report_call_from_loop()
        while True:
            try:
                pooled = self._idle.pop()
            except IndexError:
                return self.connect()
            if _is_open(pooled):
                return pooled
            pooled.connection.close()

    def release(self, pooled: PooledConnection) -> None:
        status = pooled.connection.pgconn.transaction_status
        is_reusable = status == psycopg.pq.TransactionStatus.IDLE and pooled.epoch == self.epoch
        if is_reusable and len(self._idle) < _IDLE_MAX:
            self._idle.append(pooled)
            return
        if pooled.connection.broken:
            self.close_idle()  # Each idle one could take seconds to prove broken too.
        pooled.connection.close()

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self.explain(error) from None

    def explain(self, error: psycopg.Error) -> OpenClawError:
        if isinstance(error, errors.QueryCanceled):
            return SlowError()
        if isinstance(error, errors.LockNotAvailable):
            return StoreError(f"{self.shown} is locked by another program; try again later")
        if self.has_pooler and isinstance(error, errors.DivisionByZero):  # See `PostgresDb.begin`.
            self.renew()
            return StoreError(f"{self.shown} is a pooler that has left session mode: try again")
        if isinstance(error, errors.ReadOnlySqlTransaction):  # The server is a standby.
            self.renew()
        # Leave out the error's detail, which may quote a row.
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        if isinstance(error, psycopg.OperationalError):
            return StoreError(f"the database {self.shown} is not available ({cause}): try again")
        return StoreError(f"{self.shown}: {cause}")


def _is_open(pooled: PooledConnection) -> bool:
    """Read twice: a server that has shut down first sends a notice, and then closes the socket."""
    try:
        pooled.connection.pgconn.consume_input()
        pooled.connection.pgconn.consume_input()
    except psycopg.Error:
        return False
    return True


pool_for = cache(ConnectionPool)
