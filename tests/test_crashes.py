"""Real processes: killed at each step, and run side by side."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest

from bench.generate import Shape, generate
from tests import writing
from tests.support import IMPORT, MAIN

# Dies just before its nth file operation or commit.
KILLED = """
import os, signal, sys
import apsw
from openclaw import limits
from openclaw.cli.main import run
from openclaw.store.sqlite import rebuilding

left = int(sys.argv[1])

def step(*_):
    global left
    left -= 1
    if left < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return False

limits.REMOVAL_ROWS_MIN = 2
rebuilding._ROWS_MIN = int(os.environ.get("REBUILDS_FROM", 1000))
limits.SCAN_ROWS_MAX = int(os.environ.get("FOLD_ITEMS", limits.SCAN_ROWS_MAX))
apsw.connection_hooks.append(lambda db: db.set_commit_hook(step))
events = ("os.rename", "os.remove", "os.mkdir")
sys.addaudithook(lambda event, _: event in events and step())
sys.exit(run(sys.argv[2:]))
"""


def killed_at_each_step(site, *arguments):
    start = shutil.copytree(site.state, site.state.with_name("start"))
    for step in count():
        shutil.rmtree(site.state)
        shutil.copytree(start, site.state)
        command = [sys.executable, "-c", KILLED, str(step), *arguments]
        status = subprocess.run(
            command, env=os.environ | site.env, capture_output=True, check=False
        ).returncode
        if status != -signal.SIGKILL:
            break
        yield
    assert (status, step > 5) == (0, True)


@pytest.fixture
def filled(site):
    site.add("main")
    for number in range(5):
        site.add(f"hook:{number}", days_old=40 + number)
    return site


def test_import(filled):
    for _ in killed_at_each_step(filled, *IMPORT):
        assert filled.holds_everything()
        assert filled.imported().holds_everything()
        assert list(filled.sessions.iterdir()) == []


@pytest.mark.parametrize("rebuilds_from", ["1", "1000"], ids=["rebuilding", "deleting"])
def test_cleanup(filled, rebuilds_from, monkeypatch):
    monkeypatch.setenv("REBUILDS_FROM", rebuilds_from)
    site = filled.imported()
    for _ in killed_at_each_step(site, "sessions", "cleanup"):
        assert sorted(site.keys() + [each["key"] for each in site.removed()]) == sorted(site.lines)
        site.cleanup()
        assert site.keys() == [MAIN]
        site.ok("sessions", "restore", "--match", "*")
        assert site.holds_everything()
        assert list(site.sessions.iterdir()) == []


def test_fold(filled, monkeypatch):
    site = filled.imported()
    writing.leave_in_journal(
        site, [(key, f"word{n} {key}") for n in range(2) for key in site.lines]
    )
    monkeypatch.setenv("FOLD_ITEMS", "2")
    for _ in killed_at_each_step(site, "doctor", "--session-sqlite", "compact"):
        assert site.holds_everything()
        assert len(site.ok("sessions", "search", "word1", "--json").json["results"]) == 6
        assert site.holds_everything()


def test_two_imports_and_two_cleanups_at_once(site):
    totals = generate(Shape(1500, 2), site.state, seed=3)
    for arguments in (IMPORT, ("sessions", "cleanup")):
        processes = [site.spawn(*arguments) for _ in range(2)]
        assert [process.wait() for process in processes] == [0, 0]
    assert (len(site.removed()), len(site.packs())) == (totals["stale"], 1)
    site.ok("sessions", "restore", "--last")
    assert len(site.ok("sessions", "export", "--match", "*").raw.splitlines()) == totals["events"]
