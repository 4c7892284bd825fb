"""What the shared SQL leaves to PostgreSQL: transactions, claims and space."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from time import monotonic, sleep
from typing import ClassVar

from openclaw import limits
from openclaw.batching import batched
from openclaw.config.paths import Location
from openclaw.errors import OpenClawError, SlowError
from openclaw.store.packs.storage import PackStorage
from openclaw.store.postgres import locks, relay, schema
from openclaw.store.postgres.db import PostgresDb
from openclaw.store.postgres.pack_storage import PostgresPackStorage
from openclaw.store.postgres.search_index import PostgresSearchIndex
from openclaw.store.sql.reading import HEAD
from openclaw.store.sql.store import SqlStore
from openclaw.store.types import Head, KeyBatch, Pace, Session, Space, Update, WriteLease

_WRITERS_MAX = 8  # connections that one process has in commits
# A process that hangs must not keep its locks.
_BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 15000"
_NUMBER = """INSERT INTO commits VALUES ({}, {}, now())
    ON CONFLICT (writer) DO UPDATE SET number = {}, at = now() RETURNING number"""
_DOUBT_SECONDS_MAX = 5
_CLAIM = """SELECT value FROM json_each(?1)
    WHERE NOT pg_try_advisory_xact_lock(hashtextextended(value, ?2))"""
_HEADS = HEAD.replace("SELECT", "SELECT k.key,").replace(
    "FROM keys k", "FROM json_each(?) CROSS JOIN keys k ON k.key = value"
)
_TABLES = "FROM pg_class WHERE relnamespace = to_regnamespace(quote_ident(?)) AND relkind = 'r'"


class _NoJournal:
    """A server has a log of its own, so every write goes straight into the tables."""

    def is_empty(self) -> bool:
        return True

    def is_due(self) -> bool:
        return False

    def revision(self) -> int:
        return 0

    def step(self, items: int, up_to: int | None = None) -> bool:
        return False

    def needs_checkpoint(self) -> bool:
        return False

    def checkpoint(self) -> None:
        pass

    def fold_all(self) -> None:
        pass


class PostgresStore(SqlStore):
    journal = _NoJournal()
    _db: PostgresDb
    is_shared = True
    _PARTIAL_INDEXES: ClassVar = schema.PARTIAL_INDEXES
    _HAS_TEXT = "strpos(lower(k.key || ' ' || encode(e.json, 'escape')), ?) > 0"

    def __init__(self, db: PostgresDb, location: Location) -> None:
        super().__init__(db, location.shown)
        self.location = location
        self._own_gateways: list[int] = []
        # A gateway may be writing at any time, so long jobs always work in short steps.
        self.pace = Pace(limits.SLICE_ROWS_MAX, limits.SLICE_PAGES_MAX, nullcontext)
        self._write_lock = locks.number_of(db.schema, "write")
        self.search = PostgresSearchIndex(db, partial(self._locked, "pg_advisory_xact_lock_shared"))
        self._stamp = self._commits = 0
        self._writer = secrets.randbits(62)
        self._heads: dict[str, Head | None] = {}  # cached for claimed keys, until the first write

    def _pack_storage(self) -> PackStorage:
        return PostgresPackStorage(self._db, self.path)

    # Transactions

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        script = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        if self._db.deadline:
            left_ms = max(1, round(1000 * (self._db.deadline - monotonic())))
            script += f"; SET LOCAL statement_timeout = {left_ms}"
        with nullcontext() if self._db.current else self._db.transaction(script):
            yield

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        if seconds < limits.SHORT_DEADLINE_SECONDS:  # Any round trip could take longer than that.
            raise SlowError
        self._db.deadline = monotonic() + seconds
        try:
            yield
        finally:
            self._db.deadline = None

    def transaction(self) -> AbstractContextManager[None]:
        return self._savepoint() if self._db.current else self._locked("pg_advisory_xact_lock")

    @contextmanager
    def _locked(self, lock_function: str) -> Iterator[None]:
        """Join the open transaction, or start one that takes the write lock with this function."""
        locking = f"{_BEGIN}; SELECT {lock_function}({self._write_lock})"
        with nullcontext() if self._db.current else self._db.transaction(locking):
            locks.check_held(self._db)
            yield

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        self._db.command("SAVEPOINT part")
        try:
            yield
        except BaseException:
            with suppress(OpenClawError):
                self._db.command("ROLLBACK TO part; RELEASE part")
            raise
        self._db.command("RELEASE part")

    def exclusive(self) -> AbstractContextManager[None]:
        return self.transaction()

    def barrier(self) -> int:
        with self.transaction():
            return self._next_revision()

    def yield_to_gateway(self, lease: WriteLease) -> None:
        """The server makes writers take turns, and `pace` is always set."""

    def register_gateway(self, gateway_id: int) -> None:
        # Other processes learn of this gateway from the lock that its `Relay` holds.
        self._own_gateways = [gateway_id]

    def live_gateways(self) -> Collection[int]:
        return {*self._own_gateways, *relay.live_gateways(self._db)}

    def tune_for_small_commits(self) -> None:
        self.pace = Pace(limits.COMMIT_REQUESTS_MAX, limits.SLICE_PAGES_MAX, nullcontext)

    def begin(self) -> bool:
        if len(self._db.pool.writers) >= _WRITERS_MAX:
            return False
        self._commits += 1
        numbering = _NUMBER.format(self._writer, self._commits, "excluded.number")
        # A statement sees what was committed when it began, so the lock needs one of its own.
        ((self._stamp,),) = self._db.begin(
            f"""{_BEGIN}; SET LOCAL lock_timeout = 2000; {numbering};
            SELECT set_config('openclaw.is_writer',
            pg_try_advisory_xact_lock_shared({self._write_lock})::text, true);
            SELECT (revision + 1) * current_setting('openclaw.is_writer')::bool::int
            FROM counters"""
        )
        if not self._stamp:
            self._db.end()
            return False
        self._is_grouped = True
        self._db.pool.writers.add(self)
        return True

    def claim(self, names: Sequence[str]) -> Collection[str]:
        if not self._is_grouped:  # A transaction that `begin` did not start locks the whole store.
            return ()
        listed = self._db.texts(names)
        contended = {name for (name,) in self._db.execute(_CLAIM, (listed, self._write_lock))}
        self._heads |= dict.fromkeys(names)
        for key, *row in self._db.execute(_HEADS, (listed,)):
            self._heads[key] = self._head_of(key, row)
        return contended

    def commit(self) -> None:
        try:
            self._db.commit()
        except OpenClawError:
            if not self._has_committed():
                raise
        finally:
            self._leave_group()

    def _has_committed(self) -> bool:
        """Whether a commit that got no reply took effect. Its row lock makes this wait for it."""
        query = _NUMBER.format(self._writer, 0, "commits.number")
        deadline = monotonic() + _DOUBT_SECONDS_MAX
        while monotonic() < deadline:
            with suppress(OpenClawError):
                ((number,),) = self._db.command(f"SET LOCAL lock_timeout = 1000; {query}")
                return bool(number == self._commits)
            sleep(0.1)
        return False

    def roll_back(self) -> None:
        self._db.roll_back()
        self._leave_group()

    def _leave_group(self) -> None:
        self._is_grouped, self._heads = False, {}
        self._db.pool.writers.discard(self)

    def is_writing(self) -> bool:
        return self._db.in_transaction

    # Queries

    def head(self, key: str) -> Head | None:
        return self._heads[key] if key in self._heads else super().head(key)

    def update(self, updates: Sequence[Update]) -> None:
        self._heads = {}
        super().update(updates)

    def start_generation(self, head: Head, session_id: str, now: int, drop: Iterable[str]) -> None:
        self._heads = {}
        super().start_generation(head, session_id, now, drop)

    def put_sessions(self, sessions: Sequence[Session]) -> list[int]:
        self._heads = {}
        return super().put_sessions(sessions)

    def _next_revision(self) -> int:
        """A gateway stamps rows with the counter's next value, and does not update the counter."""
        return self._stamp if self._is_grouped else super()._next_revision()

    def _new_refs(self, count: int) -> Iterable[int]:
        query = "SELECT nextval('transcript_ids') FROM generate_series(1, ?)"
        return [ref for (ref,) in self._db.execute(query, (count,))] if count else ()

    def key_batches(self, prefix: str = "", with_flags: int = 0) -> Iterator[KeyBatch]:
        if prefix:
            query = """SELECT s.id, key FROM keys k CROSS JOIN sessions s ON s.id = k.id
                WHERE s.flags & ?1 = ?1 AND key ^@ ?2 ORDER BY key"""
            for batch in batched(self._db.scan(query, (with_flags, prefix)), limits.SCAN_ROWS_MAX):
                yield [row_id for row_id, _ in batch], [key for _, key in batch]
            return
        query = f"""SELECT s.id, key FROM sessions s CROSS JOIN keys k ON k.id = s.id
            WHERE s.flags & ?1 = ?1 AND s.id > ?2 ORDER BY s.id LIMIT {limits.SCAN_ROWS_MAX}"""
        last = 0
        while rows := self._db.execute(query, (with_flags, last)):
            yield [row_id for row_id, _ in rows], [key for _, key in rows]
            last = rows[-1][0]

    # Space

    def space(self) -> Space:
        query = f"SELECT sum(pg_total_relation_size(oid)) {_TABLES} AND relname != 'pack_parts'"
        return Space(self._one(query, self._db.schema), 0, 0)

    def place(self) -> str:
        # A standby has the same ids, and a restored dump has new ones.
        query = """SELECT oid || ' ' || 'about'::regclass::oid FROM pg_database
            WHERE datname = current_database()"""
        return f"database {self._one(query)}"

    def used_bytes(self) -> int:
        """Count the data and not the files, since a table's files do not shrink on deletion."""
        query = "SELECT sum(sealed_bytes + tail_bytes + trajectory_bytes) FROM transcripts"
        return self._one(query) or 0

    def size_cache_for(self, rows: int) -> None:
        """The server has its own cache."""

    def release_space(self, *, only_if_much: bool = False) -> None:
        """Autovacuum frees the pages. This only clears the rows left by past connections."""
        if not only_if_much:
            with self.transaction():
                self._db.command(
                    """WITH old AS (DELETE FROM tallies WHERE writer != 0 RETURNING *)
                    INSERT INTO tallies SELECT flags, 0, sum(sessions) FROM old GROUP BY flags
                    ON CONFLICT (flags, writer)
                    DO UPDATE SET sessions = tallies.sessions + excluded.sessions;
                    DELETE FROM commits WHERE at < now() - interval '1 day'"""
                )

    def compact(self) -> list[str]:
        """This avoids VACUUM FULL, which would block every gateway while it runs."""
        self.analyze()
        return ["PostgreSQL's log and replicas, and the free space of its files until VACUUM FULL"]

    def analyze(self) -> None:
        names = self._db.execute(f"SELECT relname::text {_TABLES}", (self._db.schema,))
        self._db.command(f"VACUUM (ANALYZE) {', '.join(name for (name,) in names)}")

    def check(self) -> str:
        """Check that our tables agree with each other. pg_amcheck checks the server's files."""
        with self.snapshot():
            lacking = self._one(
                """SELECT count(*) FROM sessions s WHERE NOT (
                    EXISTS (SELECT 1 FROM keys WHERE id = s.id)
                    AND EXISTS (SELECT 1 FROM entries WHERE id = s.id)
                    AND EXISTS (SELECT 1 FROM transcripts WHERE id = s.transcript))"""
            )
        return f"{lacking} sessions lack their key, entry or transcript" if lacking else "ok"
