"""A cleanup that copies what stays gives the same store as one that deletes what goes."""

import shutil
from unittest import mock

import apsw
import pytest

from openclaw import clock
from openclaw.store.opening import open_at
from openclaw.store.packs.pack_store import PackStore
from openclaw.store.sqlite import rebuilding
from openclaw.store.types import OutboxItem
from tests import writing
from tests.support import MAIN, Site, joined, message, transcript


@pytest.fixture
def site(site, monkeypatch):
    monkeypatch.setattr(rebuilding, "_ROWS_MIN", 1)
    site.add("main", label="kept", skillsSnapshot={"prompt": "s" * 900})
    site.add("cron:job", sessionId="shared")
    site.add("cron:job:run:1", ["<cron:job>"], days_old=40, sessionId="shared")
    site.add("subagent:kept", spawnedBy=MAIN)
    for number in range(9):
        fields = {"label": str(number), "skillsSnapshot": {"prompt": "st"[number % 2] * 900}}
        site.add(f"subagent:{number}", days_old=40 + number, spawnedBy=MAIN, **fields)
    site.write("id0.trajectory.jsonl", b'{"type":"session.started"}\n')
    site.imported().write("stray.jsonl", joined(transcript("stray", ["x"])), days_old=40)
    with open_at(site.location) as store:
        for key in (MAIN, "agent:main:subagent:3"):
            writing.patch(store, key, {"sessionId": f"next {key}"})
            writing.append(store, key, [message("tail", "plum")])
        store.queues.acknowledge(store.queues.add_to_outbox([OutboxItem(MAIN, 1, b"{}")] * 2)[1:])
    return site


def tables(site):
    db = apsw.Connection(str(site.database))
    names = "SELECT name FROM sqlite_schema WHERE type = 'table'"
    rows = {name: sorted(db.execute(f"SELECT * FROM {name}")) for (name,) in db.execute(names)}
    rows["packs"] = [row[2:] for row in rows["packs"]]
    rows["tallies"] = [row for row in rows["tallies"] if row[1]]
    rows["search_due"] = [row[0] for row in rows["search_due"]]
    del rows["counters"], rows["state"]
    return rows, db.pragma("journal_mode"), db.pragma("auto_vacuum"), db.pragma("integrity_check")


def spied_commits():
    results, commit = [], rebuilding.Rebuild.commit

    def spy(*arguments):
        results.append(commit(*arguments))
        return results[-1]

    return results, mock.patch.object(rebuilding.Rebuild, "commit", spy)


def test_both_ways_leave_the_same_rows(site, tmp_path, monkeypatch):
    twin, (results, spying) = Site(shutil.copytree(site.state, tmp_path / "twin")), spied_commits()
    monkeypatch.setattr(clock, "now_ms", lambda: site.now)
    with spying, open_at(site.location) as reader:
        site.cleanup()
        assert reader.get("agent:main:subagent:0") is None
    monkeypatch.setattr(rebuilding, "_ROWS_MIN", 1000)
    twin.cleanup()
    assert (results, tables(site)) == ([True], tables(twin))
    assert len(site.ok("sessions", "search", "plum", "--json").json["results"]) == 2


@pytest.mark.parametrize("moment", ["while packing", "just before the swap"])
def test_a_write_meanwhile_is_not_lost(site, moment):
    key, line = "agent:main:subagent:0", message("late", "hello")
    owner, name = (
        (PackStore, "write_pack") if moment == "while packing" else (rebuilding.SqliteDb, "backup")
    )
    original, (results, spying) = getattr(owner, name), spied_commits()

    def after_a_write(*arguments):
        with open_at(site.location) as other:
            writing.append(other, key, [line])
        return original(*arguments)

    with spying, mock.patch.object(owner, name, after_a_write):
        site.cleanup()
    assert results == [False]
    assert key in site.keys()
    assert (site.export(key)[-1], len(site.keys())) == (line, 4)
