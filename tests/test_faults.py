"""Fail operation 1, then 2, and so on: what is left is always the old state or the new one."""

import json
import shutil
from contextlib import suppress
from itertools import count

import pytest

import openclaw
from openclaw import limits
from openclaw.errors import StoreError
from openclaw.store.opening import open_at
from openclaw.store.sqlite import rebuilding
from tests import writing
from tests.faults import Faults, injected
from tests.support import IMPORT, MAIN, contents, files_holding, joined, message, transcript

pytestmark = pytest.mark.parametrize("lasting", [False, True], ids=["io-error", "full-disk"])


@pytest.fixture
def site(site):
    site.add("main")
    site.add("hook:old", ["secret"], days_old=40, skillsSnapshot={"prompt": "p" * 900})
    site.add("hook:older", days_old=50)
    site.write("orphan.jsonl", joined(transcript("orphan", ["alone"])))
    return site


def sweep(site, lasting, job):
    """Yields after each failed run, from the same start. `job` says whether it succeeded."""
    start = shutil.copytree(site.state, site.state.with_name("start"))
    failures = 0
    for after in count():
        shutil.rmtree(site.state)
        shutil.copytree(start, site.state)
        faults = Faults(after, lasting)
        with injected(faults):
            succeeded = job()
        failures += not succeeded
        yield succeeded
        assert site.ok("doctor", "--session-sqlite", "inspect").status == 0
        if not faults.struck:
            break
    assert succeeded
    assert failures >= 3


def command(site, *arguments):
    return lambda: site.run(*arguments).status == 0


def test_append(site, lasting):
    site.imported()
    line = message("new", "long enough to seal the tail " * 2000)

    def append():
        try:
            with open_at(site.location) as store:
                writing.append(store, MAIN, [line])
        except StoreError:
            return False
        return True

    for succeeded in sweep(site, lasting, append):
        new = [*site.lines[MAIN], line]
        assert site.export(MAIN) in ([new] if succeeded else [new, site.lines[MAIN]])


def test_fold(site, lasting):
    texts = [(key, f"{key} {n}") for n in range(2) for key in site.lines]
    writing.leave_in_journal(site.imported(), texts)

    def fold():
        try:
            with open_at(site.location) as store:
                while store.journal.step(1):
                    pass
        except StoreError:
            return False
        return True

    for _ in sweep(site, lasting, fold):
        for _ in ("as it was left", "when the fold is done again"):
            assert site.holds_everything()
            with open_at(site.location) as store:
                assert all(store.queues.receipt(writing.digest_of(text)) for _, text in texts)
                store.journal.fold_all()


def test_the_library_goes_on_after_a_failed_commit(site, lasting, monkeypatch):
    site.imported()
    monkeypatch.setattr(limits, "FOLD_STEP_BYTES", 600)
    acknowledged = []

    def append():
        acknowledged.clear()
        with suppress(StoreError), openclaw.open(site.state) as sessions:
            for text in "abcd":
                with suppress(StoreError):
                    sessions.append(MAIN, {"role": "assistant", "content": text})
                    acknowledged.append(text)
        return len(acknowledged) == 4

    for _ in sweep(site, lasting, append):
        events = [json.loads(line) for line in site.export(MAIN)[1:]]
        stored = [event["message"]["content"] for event in events[1:]]
        assert [text for text in stored if text in acknowledged] == acknowledged
        assert stored == sorted(set(stored))
        assert [each["parentId"] for each in events[1:]] == [each["id"] for each in events[:-1]]


def test_import(site, lasting):
    originals = set(contents(site.state).values())
    for _ in sweep(site, lasting, command(site, *IMPORT)):
        assert site.holds_everything()
        site.imported()
        assert site.holds_everything()
        assert [each["sessionId"] for each in site.removed()] == ["orphan"]
        assert list(site.sessions.iterdir()) == site.packs()
        assert originals <= set(contents(site.state).values())


@pytest.mark.parametrize("rebuilds_from", [1, 1000], ids=["rebuilding", "deleting"])
def test_cleanup(site, lasting, rebuilds_from, monkeypatch):
    monkeypatch.setattr(rebuilding, "_ROWS_MIN", rebuilds_from)
    site.imported()
    for succeeded in sweep(site, lasting, command(site, "sessions", "cleanup")):
        assert site.keys() in ([[MAIN]] if succeeded else [[MAIN], list(site.lines)])
        assert {key: site.export(key) for key in site.lines} == site.lines
        assert site.cleanup()["appliedCount"] == 1
        assert (len(site.removed()), len(list(site.sessions.iterdir()))) == (3, 2)
        site.ok("sessions", "restore", "--last")
        assert site.holds_everything()


def test_restore(site, lasting):
    site.imported().cleanup()
    for succeeded in sweep(site, lasting, command(site, "sessions", "restore", "--last")):
        assert site.keys() in ([list(site.lines)] if succeeded else [[MAIN], list(site.lines)])
        site.run("sessions", "restore", "--last")
        assert site.holds_everything()
        assert len(site.removed()) == 1


def test_purge(site, lasting):
    site.imported().cleanup()
    purge = ("sessions", "purge", "hook:old", "--yes")
    for succeeded in sweep(site, lasting, command(site, *purge)):
        if not succeeded:
            site.run(*purge)
        assert files_holding(site.state, "secret") == []
        assert site.export("hook:older") == site.lines["agent:main:hook:older"]


def test_backup(site, lasting, tmp_path):
    site.imported().cleanup()
    archive = tmp_path / "backup.tar.zst"
    for succeeded in sweep(site, lasting, command(site, "backup", "create", "--output", archive)):
        if succeeded or archive.exists():
            site.ok("backup", "verify", archive)
            archive.unlink()
        assert {key: site.export(key) for key in site.lines} == site.lines


def test_backup_restore(site, lasting, tmp_path):
    archive, target = tmp_path / "backup.tar.zst", tmp_path / "restored"
    site.imported().ok("backup", "create", "--output", archive)
    site.ok("backup", "restore", archive, "--target", tmp_path / "whole")
    restore = command(site, "backup", "restore", archive, "--target", target)
    for succeeded in sweep(site, lasting, restore):
        if succeeded or target.exists():
            assert contents(target) == contents(tmp_path / "whole")
            shutil.rmtree(target)


@pytest.mark.parametrize(
    "choice", [("hook:old",), ("--match", "*:old"), ("--older-than", "0"), ("--person", "irc:a")]
)
def test_a_purge_of_any_form_is_finished_by_running_it_again(site, lasting, choice):
    site.configure(agents={"list": [{"id": "main"}, {"id": "work"}]})
    parent = site.add("irc:direct:a", ["hers"])
    site.add("subagent:a", ["hers too"], agent="work", spawnedBy=parent)
    site.ok("doctor", "--fix")
    site.ok("sessions", "purge", "--import-archive", "--all-agents")
    site.ok("sessions", "purge", MAIN, "--yes")
    site.cleanup()
    purge = command(site, "sessions", "purge", *choice, "--yes")
    for succeeded in sweep(site, lasting, purge):
        if not succeeded:
            purge()
        assert files_holding(site.state, "hers" if "--person" in choice else "secret") == []
