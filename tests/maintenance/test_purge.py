import json

import pytest

from openclaw.store.chunks import compress
from openclaw.store.opening import open_at
from tests import writing
from tests.support import MAIN, encode, files_holding, joined, message, transcript

STAMP = "2026-01-05T10-00-00.000Z"


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize("is_packed", [False, True])
def test_the_text_is_in_no_file_afterwards(site, position, is_packed):
    for number in range(3):
        if number != position:
            site.add(f"other-{number}", days_old=40)
            continue
        fields = {"label": "secret", "notes": "secret " * 200, "usageFamilySessionIds": ["old"]}
        key = site.add("secret-key", ["secret"], days_old=40, sessionId="s", **fields)
    site.write("sessions.json.bak.1", (site.sessions / "sessions.json").read_bytes())
    site.write("s.trajectory.jsonl", encode({"type": "prompt.submitted", "data": "secret"}) + b"\n")
    site.write(f"old.jsonl.reset.{STAMP}.zst", compress(joined(transcript("old", ["secret"]))))
    site.imported()
    # A second connection keeps the WAL from being deleted.
    with open_at(site.location) as store:
        for number in range(5):
            writing.append(store, key, [message(f"m{number}", "secret " * 2000)])
        site.cleanup()
        if not is_packed:
            site.ok("sessions", "restore", key)
        site.fails("sessions", "purge", key, saying="--yes")
        assert len(files_holding(site.state, "secret")) >= 5
        site.ok("sessions", "purge", key, "--yes")
        assert files_holding(site.state, "secret") == []
    del site.lines[key]
    site.ok("sessions", "restore", "--last")
    assert site.holds_everything()
    site.ok("doctor", "--session-sqlite", "restore")
    assert json.loads((site.sessions / "sessions.json").read_bytes()).keys() == site.lines.keys()


def test_a_shared_transcript_stays_and_is_named(site):
    site.add("cron:job", sessionId="s")
    run = site.add("cron:job:run:1", ["<cron:job>"], sessionId="s")
    assert run in site.imported().ok("sessions", "purge", "cron:job", "--yes").out
    assert site.export(run) == site.lines[run]
    assert files_holding(site.sessions.parent / "session-sqlite-import-archive", "<cron:job>")


def test_an_unknown_key_fails_and_a_dry_run_erases_nothing(site):
    site.add("main")
    site.imported().fails("sessions", "purge", "nobody", "--yes", saying="nobody")
    site.ok("sessions", "purge", "main", "--dry-run")
    assert site.keys() == [MAIN]


def test_older_than_and_import_archive(site):
    site.add("old", days_old=40)
    site.imported().cleanup()
    site.ok("sessions", "purge", "--older-than", "1d")
    assert len(site.removed()) == 1
    site.ok("sessions", "purge", "--older-than", "0", "--import-archive")
    assert (site.removed(), site.packs(), files_holding(site.state, "<old>")) == ([], [], [])


def test_the_import_archive_stays_while_it_is_the_only_copy(site):
    site.add("main")
    site.add("old", days_old=40)
    site.imported().cleanup()
    site.database.unlink()
    site.fails("sessions", "purge", "--import-archive", saying="only copy")
    assert files_holding(site.state, "<main>")


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("purged", [0, 1])
def test_a_key_with_another_id_and_the_same_file_is_named(site, is_packed, purged):
    keys = [
        site.add("a", days_old=40, sessionId="a"),
        site.add("b", days_old=40, sessionFile=str(site.sessions / "a.jsonl")),
    ]
    stranger = site.add("c")
    site.imported()
    if is_packed:
        site.cleanup()
    site.ok("sessions", "purge", "--import-archive")
    out = site.ok("sessions", "purge", keys[purged], "--yes").out
    assert f"the session {keys[1 - purged]}," in out
    assert stranger not in out


def test_a_reader_that_keeps_the_old_pages_alive_is_named(site, location, monkeypatch):
    key = site.add("gone")
    site.imported()
    monkeypatch.setattr("openclaw.limits.BUSY_WAIT_MS_MAX", 10)
    monkeypatch.setattr("openclaw.store.sqlite.wal._READER_WAIT_SECONDS", 0.05)
    with open_at(location) as store, store.snapshot():
        store.barrier()
        site.fails("sessions", "purge", key, "--yes", saying="a program reads the store")
    site.run("sessions", "purge", key, "--yes")
    assert files_holding(site.state, "<gone>") == []
