"""Opening SQLite files, ours and others', and what their errors mean to a user."""

import os
from array import array
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from time import monotonic, sleep
from typing import Any

import apsw
import msgspec

from openclaw import files, limits
from openclaw.errors import CorruptStoreError, StoreError, UpgradeBlockedError
from openclaw.store.sqlite import schema, wal

SIDE_FILE_SUFFIXES = ("-wal", "-shm")
SEARCH_SUFFIX = "-search"  # of the directory that has the search index
_MIGRATION_WAIT_SECONDS = 3
_URI_ESCAPES = {ord(character): f"%{ord(character):02x}" for character in "%?#"}


class SqliteDb(apsw.Connection):
    scan = peek = apsw.Connection.execute
    is_read_only = False  # It is one of our databases, in a place that cannot be written to.

    def numbers(self, values: Sequence[int]) -> Any:
        return apsw.carray(array("q", values)) if values else None

    def texts(self, values: Iterable[str]) -> str:
        return msgspec.json.encode(list(values)).decode()


class explained:  # noqa: N801 - used like a function, and cheaper than a generator
    """Turns SQLite's errors into ours."""

    __slots__ = ("_path",)

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, apsw.Error):
            raise _explain(error, self._path) from None


def _explain(error: apsw.Error, path: str) -> StoreError:
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return CorruptStoreError(
            f"{path} is corrupt ({error}): restore a backup, or run "
            "`openclaw doctor --session-sqlite recover` to set it aside"
        )
    if isinstance(error, apsw.FullError):
        return StoreError(f"{path}: the disk is full; free some space and try again")
    if isinstance(error, apsw.ReadOnlyError):
        return StoreError(
            f"{path} is read-only, so nothing was changed: make it and its directory writable, "
            "or work on a copy"
        )
    if isinstance(error, apsw.BusyError):
        return StoreError(f"{path} is locked by another program; try again later")
    return StoreError(
        f"{path}: {error}; check its permissions, and that the disk works and has room"
    )


def connect(path: str) -> SqliteDb:
    """Open one of our databases, and migrate it to the current schema."""
    if not _is_writable(path):
        return _connect_unwritable(path)
    deadline = monotonic() + _MIGRATION_WAIT_SECONDS
    while True:
        with ExitStack() as unless_current:
            db = unless_current.enter_context(closing(_connect_writable(path)))
            if schema.version_of(db, path) == len(schema.MIGRATIONS):
                unless_current.pop_all()
                return db
            if _migrate_if_alone(db, path):
                continue
        if monotonic() > deadline:
            raise UpgradeBlockedError(
                f"{path} must be upgraded, but another program has it open: stop the gateway of "
                "the older openclaw, and any program that uses its library, then try again"
            )
        sleep(0.01 + os.urandom(1)[0] / 5000)  # Another process may be trying the same.


def _connect_writable(path: str) -> SqliteDb:
    db = SqliteDb(path, flags=apsw.SQLITE_OPEN_READWRITE)
    try:
        db.set_busy_timeout(limits.BUSY_WAIT_MS_MAX)
        # Without this, SQLite plans a statement again whenever a value is bound to it.
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        db.transaction_mode = "IMMEDIATE"
        db.pragma("synchronous", "FULL")
        db.pragma("fullfsync", True)  # On macOS, a commit then gets past the drive's cache.
        db.pragma("journal_size_limit", wal.KEPT_BYTES_MAX)
    except BaseException:
        db.close()
        raise
    return db


def _migrate_if_alone(db: SqliteDb, path: str) -> bool:
    """An older release that has the database open would go on writing in its own format."""
    # Every open connection to a WAL database holds a shared lock, which this mode must exclude.
    db.pragma("locking_mode", "EXCLUSIVE")
    db.set_busy_timeout(0)
    try:
        schema.migrate(db, path)
    except apsw.BusyError:
        return False
    return True


def _is_writable(path: str) -> bool:
    """SQLite needs the directory too, for the files of the WAL."""
    return os.access(path, os.W_OK) and os.access(os.path.dirname(path) or ".", os.W_OK)


def _connect_unwritable(path: str) -> SqliteDb:
    db = connect_untouched(path)
    try:
        if db.pragma("user_version") < len(schema.MIGRATIONS):
            with closing(db):
                db = temporary_copy(db)
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        schema.migrate(db, path)
        db.pragma("query_only", True)
        db.transaction_mode = "IMMEDIATE"  # A job then fails before it has written any file.
    except BaseException:
        db.close()
        raise
    db.is_read_only = True
    return db


def temporary_copy(db: SqliteDb) -> SqliteDb:
    """A private copy, which SQLite deletes. It is in memory if no directory can take it."""
    # SQLite tries these directories: https://sqlite.org/tempfiles.html
    places = (*map(os.getenv, ("SQLITE_TMPDIR", "TMPDIR")), "/var/tmp", "/usr/tmp", "/tmp", ".")
    copy = SqliteDb("" if any(each and os.access(each, os.W_OK) for each in places) else ":memory:")
    _copy_pages(db, copy)
    return copy


def _copy_pages(source: SqliteDb, target: SqliteDb) -> None:
    with target.backup("main", source, "main") as backup:
        backup.step()


def connect_new(path: str) -> SqliteDb:
    """Create a database that nobody else sees, so it needs neither a journal nor syncs.

    An empty path makes a temporary one, which SQLite deletes.
    """
    db = SqliteDb(path)
    db.execute(
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"
    ).fetchall()
    schema.migrate(db, path)
    db.execute("PRAGMA incremental_vacuum").fetchall()  # Later steps drop tables of earlier ones.
    return db


def connect_in_memory() -> SqliteDb:
    db = SqliteDb(":memory:")
    db.pragma("temp_store", "MEMORY")
    db.pragma("auto_vacuum", "FULL")
    db.pragma("max_page_count", limits.INCOGNITO_BYTES_MAX // db.pragma("page_size"))
    schema.migrate(db, "")
    return db


def connect_untouched(path: str) -> SqliteDb:
    """Read a database, its WAL included, without changing or adding any file."""
    if not os.path.exists(path + "-wal"):
        return _connect_read_only(path, "immutable=1")
    if os.path.exists(path + "-shm"):
        db = _connect_read_only(path, "readonly_shm=1")
    else:
        # No process has the database open. In exclusive mode SQLite indexes the WAL in memory.
        db = _connect_read_only(path, "vfs=unix-none")
        db.pragma("locking_mode", "EXCLUSIVE")
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    db.set_busy_timeout(limits.BUSY_WAIT_MS_MAX)
    return db


def _connect_read_only(path: str, option: str) -> SqliteDb:
    uri = f"file:{path.translate(_URI_ESCAPES)}?{option}"
    return SqliteDb(uri, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)


def is_ours(path: str) -> bool:
    """Whether an existing file is one of our databases. This never writes to the file."""
    # Read through SQLite: closing the file after a plain open() would drop this process's locks.
    with explained(path), closing(_connect_read_only(path, "immutable=1")) as db:
        # During a checkpoint the header can promise more pages than the file has yet.
        db.pragma("writable_schema", True)
        return bool(db.pragma("application_id") == schema.APPLICATION_ID)


def copy_database(source: str, target: str) -> None:
    """Make a consistent copy of any database, even while other processes write to it."""
    files.create(target).close()
    with explained(source):
        ours = is_ours(source) and _is_writable(source)
        reader = connect(source) if ours else connect_untouched(source)
        with closing(reader), closing(SqliteDb(target)) as copy:
            copy.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").fetchall()
            _copy_pages(reader, copy)
