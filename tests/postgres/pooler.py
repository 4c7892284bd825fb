"""PgBouncer in front of the tests' database."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.postgres.proxy import SOCKET
from tests.postgres_server import PASSWORD
from tests.serving import eventually


@contextmanager
def pooler(postgres, url, mode, size=20):
    """Gives the URL of the same database behind the pooler."""
    program = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if program is None:
        (pytest.fail if os.environ.get("OPENCLAW_TEST_ALL") else pytest.skip)("no PgBouncer")
    with tempfile.TemporaryDirectory() as folder:
        if postgres.user:
            shutil.chown(folder, "nobody")
        Path(folder, "users").write_text(f'"claw" "{PASSWORD}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host={postgres.folder}\n[pgbouncer]\npool_mode = {mode}\n"
            f"unix_socket_dir = {folder}\nlisten_port = 5432\nauth_file = {folder}/users\n"
            f"admin_users = claw\ndefault_pool_size = {size}\n"
        )
        with subprocess.Popen([program, "-q", f"{folder}/ini"], **postgres.user) as process:
            try:
                eventually(Path(folder, SOCKET).exists)
                yield url.replace(postgres.folder, folder)
            finally:
                process.kill()
