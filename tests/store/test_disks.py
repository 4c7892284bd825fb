"""Stores on a disk that is read-only, small or full."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from openclaw.store.opening import open_at
from tests import writing
from tests.store.test_sqlite import RELEASED
from tests.support import COMMAND, MAIN, Site, contents, message

READ = """
import openclaw, sys
with openclaw.open(sys.argv[1]) as sessions:
    assert sessions.history(sys.argv[2])
    try:
        sessions.append(sys.argv[2], {"role": "user", "content": "more"})
    except openclaw.StoreError as error:
        print(error)
"""
FILL = """
import openclaw, os, sys
def write(count):
    for n in range(count):
        sessions.append(f"irc:direct:{n % 30}", {"role": "user", "content": f"message {n}"})
with openclaw.open(sys.argv[1]) as sessions:
    write(600)
    with open(sys.argv[1] + "/filler", "wb", buffering=0) as filler:
        filler.write(bytes(4 << 20))
    try:
        write(10_000)
    except openclaw.StoreError as error:
        print(error)
    os.unlink(filler.name)
    write(600)
"""


def on_mount(mount, site, *command):
    """Run a command in a namespace of its own, where `mount` has covered the state directory."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("this user cannot mount a file system")
    script = f'mount {mount} "$OPENCLAW_STATE_DIR" && exec "$@"'
    return subprocess.run(
        [*private, "sh", "-c", script, "sh", *map(str, command)],
        env=os.environ | site.env,
        capture_output=True,
        text=True,
        check=False,
    )


def read_only(site, *command):
    return on_mount('--bind -o ro "$OPENCLAW_STATE_DIR"', site, *command)


@pytest.fixture(params=["closed", "crashed", "crashed without -shm", "older"])
def frozen(request, site, tmp_path):
    """A store whose main session has the word `tail`."""
    if request.param == "older":
        with tarfile.open(RELEASED[0]) as archive:
            archive.extractall(tmp_path / "old", filter="data")
        return Site(tmp_path / "old/state")
    site.add("main")
    with open_at(site.imported().location) as store:
        writing.append(store, MAIN, [message("last", "tail")])
        crashed = Site(shutil.copytree(site.state, tmp_path / "crashed"))
    if "without" in request.param:
        os.unlink(f"{crashed.database}-shm")
    if request.param == "closed":
        shutil.rmtree(site.sessions)
    return site if request.param == "closed" else crashed


def test_a_read_only_store_is_read_and_refuses_writes(frozen, tmp_path):
    before, backup = contents(frozen.state), tmp_path / "backup.tar.zst"
    for arguments, shown in (
        (["sessions"], MAIN),
        (["sessions", "show", MAIN], "tail"),
        (["sessions", "export", "--session-key", MAIN], "tail"),
        (["sessions", "export", "--format", "legacy", "--output", tmp_path / "out"], ""),
        (["sessions", "search", "tail"], MAIN),
        (["sessions", "usage"], MAIN),
        (["sessions", "cleanup", "--dry-run"], ""),
        (["status"], ""),
        (["doctor"], ""),
        (["backup", "create", "--output", backup, "--verify"], ""),
    ):
        result = read_only(frozen, *COMMAND, *arguments)
        assert (result.returncode, shown in result.stdout) == (0, True), result
    result = read_only(frozen, sys.executable, "-c", READ, frozen.state, MAIN)
    assert (result.stderr, "is read-only" in result.stdout) == ("", True)
    for arguments in (["cleanup"], ["delete", "other", "--yes"], ["purge", MAIN, "--yes"]):
        result = read_only(frozen, *COMMAND, "sessions", *arguments)
        assert (result.returncode, "read-only" in result.stderr.lower()) == (1, True), result
        assert "Traceback" not in result.stderr
    assert contents(frozen.state) == before
    frozen.ok("backup", "restore", backup, "--target", tmp_path / "new")
    assert Site(tmp_path / "new").export(MAIN) == frozen.export(MAIN)


def test_the_wal_fits_a_small_disk_and_writes_go_on_after_a_full_one(site):
    result = on_mount("-t tmpfs -o size=3m tmpfs", site, sys.executable, "-c", FILL, site.state)
    assert (result.stderr, "the disk is full" in result.stdout) == ("", True)
