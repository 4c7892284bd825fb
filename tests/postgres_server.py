"""A throw-away PostgreSQL server on a Unix socket."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
import pytest

from openclaw.store.postgres.pool import pool_for
from tests.serving import eventually

PASSWORD = "hunter2-of-the-tests"


def programs():
    places = [*os.get_exec_path(), *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    initdb = shutil.which("initdb", path=os.pathsep.join(places))
    if initdb is None:
        (pytest.fail if os.environ.get("OPENCLAW_TEST_ALL") else pytest.skip)("no PostgreSQL")
    return Path(initdb).resolve().parent


class Postgres:
    def __init__(self, folder, options, primary=None):
        self.folder, self._options, self._numbers, self._bin = folder, options, count(), programs()
        self.user = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}
        Path(folder, "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(folder, "nobody")
        making = f"-D {folder}/data -U claw -A password --pwfile {folder}/password -E UTF8 --no-locale -N"
        if primary:
            self.run("pg_basebackup", "-d", primary.url(), "-D", f"{folder}/data", "-RNc", "fast")
        else:
            self.run("initdb", *making.split())
        self.start()

    def run(self, program, *arguments, given=None):
        return subprocess.run(
            [self._bin / program, *arguments],
            input=given,
            check=True,
            capture_output=True,
            **self.user,
        ).stdout

    def url(self, database="postgres"):
        return f"postgresql://claw:{PASSWORD}@/{database}?host={self.folder}"

    def start(self):
        command = [
            self._bin / "postgres",
            "-D",
            f"{self.folder}/data",
            "-k",
            self.folder,
            "-h",
            "",
            *self._options,
        ]
        with open(f"{self.folder}/log", "ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.user)
        eventually(self._answers, 60)

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def stop(self, how=signal.SIGQUIT):
        """By default as in a crash."""
        self.process.send_signal(how)
        self.process.wait()

    def sql(self, query, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []

    def standby(self):
        return running_postgres(primary=self)

    @contextmanager
    def database(self):
        name = f"test{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            pool_for(self.url(name)).close_idle()
            self.sql(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def running_postgres(options=("-F",), primary=None):
    with tempfile.TemporaryDirectory(prefix="openclaw-pg-") as folder:
        server = Postgres(folder, options, primary)
        try:
            yield server
        finally:
            server.stop()
