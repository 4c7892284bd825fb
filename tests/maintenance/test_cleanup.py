import hashlib
import random

import pytest

from openclaw.config import retention
from openclaw.config.checking import check
from openclaw.config.variables import Variables
from openclaw.maintenance.plan import PlanRequest, make_plan
from openclaw.store.opening import open_at
from openclaw.store.packs import reasons
from tests import writing
from tests.support import DAY, MAIN, contents, entry, files_holding, joined, message, transcript

UUID = "00000001-1111-4222-8333-444444444444"
OLD_STAMP = "2020-01-01T00-00-00.000Z"


def left_after(site, *options):
    planned = site.imported().cleanup("--dry-run", *options)
    applied = site.cleanup(*options)
    assert applied["afterCount"] == applied["appliedCount"] == planned["afterCount"]
    return sorted(key.split(":", 2)[2] for key in site.keys())


def test_what_age_leaves(site):
    site.configure(session={"mainKey": "home"})
    kept = {
        "home": {},
        "slack:acct:group:1": {},
        "pinned": {"pinnedAt": 1},
        "running": {"status": "running"},
        "archived": {"archivedAt": 1},
        "locked": {"modelSelectionLocked": True},
        "room": {"delivery": {"origin": {"chatType": "group"}}},
        "active": {"parentSessionKey": "Agent:main:parent"},
        "parent": {"parentSessionKey": "agent:main:active"},
    }
    for rest, fields in (kept | {"subagent:1": {"chatType": "group"}, "plain": {}}).items():
        site.add(rest, days_old=40, **fields)
    assert left_after(site, "--active-key", "Active") == sorted(kept)


def test_the_cap_breaks_ties_by_key_and_archived_rows_take_no_place(site):
    site.retain(maxEntries=3)
    for rest in ("d", "b", "c", "main"):
        site.add(rest)
    site.add("shelved", archivedAt=1)
    assert left_after(site) == ["b", "c", "main", "shelved"]


def test_a_cap_that_cannot_be_met_is_reported(site):
    site.retain(maxEntries=1)
    site.add("main")
    site.add("irc:group:1")
    assert "maxEntries" in site.imported().cleanup()["warnings"][0]


def test_the_first_rule_that_matches_decides(site):
    rules = [("*:cron:keep*", "never"), ("AGENT:*:cron:*", "1d"), ("*:hook:?", "90d")]
    site.retain(maxEntries=3, rules=[{"match": glob, "pruneAfter": age} for glob, age in rules])
    ages = {"cron:keep": 900, "cron:a": 2, "cron:b": 0.5, "hook:a": 60, "hook:b": 61, "hook:ab": 60}
    for rest, days_old in ages.items():
        site.add(rest, days_old=days_old)
    assert left_after(site) == ["cron:b", "cron:keep", "hook:a"]


@pytest.mark.parametrize(
    ("config", "left"),
    [
        ({}, ["irc:direct:1", "irc:direct:2"]),
        ({"commands": {"ownerAllowFrom": ["irc:1"]}}, ["irc:direct:2"]),
        ({"channels": {"irc": {"allowFrom": [1]}}}, ["irc:direct:2"]),
        ({"channels": {"irc": {"allowFrom": [1, 2]}}}, ["irc:direct:1", "irc:direct:2"]),
        ({"session": {"dmScope": "main"}}, []),
        (
            {"session": {"dmScope": "main"}, "bindings": [{"session": {"dmScope": "per-peer"}}]},
            ["direct:3"],
        ),
        ({"session": {"dmScope": "per-peer"}}, ["direct:3", "irc:direct:1", "irc:direct:2"]),
    ],
)
def test_fix_dm_scope_retires_only_what_routing_cannot_reach(site, config, left):
    site.configure(**config)
    for rest in ("irc:direct:1", "irc:direct:2", "direct:3"):
        site.add(rest)
    assert left_after(site, "--fix-dm-scope") == left


def test_warn_mode_applies_repairs_only_and_says_so(site):
    site.retain(mode="warn")
    site.add("old", days_old=40)
    site.add("empty", [])
    site.add("in-use", [])
    summary = site.imported().cleanup("--fix-missing", "--active-key", "in-use")
    assert (summary["missing"], summary["pruned"], summary["afterCount"]) == (1, 0, 2)


@pytest.mark.parametrize(("rows", "capped"), [(74, 0), (75, 25)])
def test_at_run_time_the_cap_waits_for_a_batch(store, rows, capped):
    settings, _ = check({"session": {"maintenance": {"maxEntries": 50}}}, Variables({}))
    with store.transaction():
        for number in range(rows):
            writing.put(store, f"agent:main:{number}", entry("s", number))
    plan = make_plan(store, settings, PlanRequest("main", 100, after_write=True))
    assert plan.counts[reasons.CAPPED] == capped


def test_last_undoes_exactly_one_cleanup(site, tmp_path):
    site.configure(agents={"entries": {"main": {}, "work": {}}})
    site.add("first", days_old=40, agent="work")
    site.add("cron:job", days_old=40, sessionId="shared", skillsSnapshot={"prompt": "p" * 900})
    site.add("cron:job:run:1", ["<cron:job>"], sessionId="shared")
    site.write("shared.trajectory.jsonl", b'{"type":"session.started"}\n')
    site.imported().cleanup("--agent", "work")
    stray = site.write("stray.jsonl", b"\xff no newline", days_old=40)
    modified = stray.stat().st_mtime_ns // 10**6
    site.ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "before")
    site.cleanup("--all-agents")
    assert not stray.exists()
    site.ok("sessions", "restore", "--last", "--all-agents")
    site.ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "after")
    assert contents(tmp_path / "after") == contents(tmp_path / "before")
    assert (stray.read_bytes(), stray.stat().st_mtime_ns // 10**6) == (b"\xff no newline", modified)
    site.fails("sessions", "restore", "--last", saying="no cleanup")


def test_a_key_still_finds_its_session_and_a_write_brings_it_back(site):
    key = site.add("dm", days_old=40)
    site.imported().cleanup()
    assert (site.keys(), site.export(key)) == ([], site.lines[key])
    site.ok("sessions", "archive", key)
    assert (site.holds_everything(), site.packs()) == (True, [])


def test_a_restore_under_a_live_key_is_an_earlier_generation(site):
    key = site.add("dm", days_old=40)
    site.imported().cleanup()
    with open_at(site.location) as store:
        writing.put(store, key, entry("new"))
        writing.append(store, key, [message("m", "today")])
    assert site.ok("sessions", "restore", key, "--json").json["restored"]["earlierGenerations"] == 1
    assert site.export(key) == [message("m", "today")]
    assert site.export(key, "--generation", 1) == site.lines[key]


def test_the_database_shrinks(site):
    noise = random.Random(1)
    for number in range(40):
        site.add(f"hook:{number}", [noise.randbytes(20_000).hex()], days_old=20 + number)
    size = site.imported().database.stat().st_size
    site.cleanup()
    assert site.database.stat().st_size < size / 2
    usage = site.ok("sessions", "usage", "--json").json
    on_disk = sum(map(len, contents(site.state / "agents").values()))
    assert sum(usage["bytes"].values()) == usage["totalBytes"] == on_disk


def test_which_files_are_unreferenced(site):
    named, unnamed = (hashlib.sha256(text).hexdigest() for text in (b"a", b"b"))
    checkpoint = {"preCompaction": {"sessionFile": f"/old/x.checkpoint.{UUID}.jsonl"}}
    site.add(
        "main", compactionCheckpoints=[checkpoint], skillsSnapshot={"promptRef": {"hash": named}}
    )
    site.imported()
    stay = [
        "id0.jsonl",
        f"x.checkpoint.{UUID}.jsonl",
        "a.jsonl.migrated",
        f"a.jsonl.reset.{OLD_STAMP}",
    ]
    stay.append(f"skills-prompts/sha256/{named[:2]}/{named}.txt")
    for name in (
        *stay,
        "a.jsonl",
        f"sessions.json.{UUID}.tmp",
        f"skills-prompts/sha256/3e/{unnamed}.txt",
    ):
        site.write(name, b"x", days_old=40)
    assert site.cleanup()["unreferencedArtifacts"]["removedFiles"] == 3
    assert set(contents(site.sessions)) == {*stay, site.packs()[0].name}


def test_files_that_await_an_import_are_not_swept(site):
    site.add("main")
    site.imported().add("later")
    path = site.write("id1.jsonl", joined(site.lines["agent:main:later"]), days_old=90)
    site.cleanup()
    assert path.exists()


@pytest.fixture
def history(site):
    """Something of each kind that a budget or a retention may or may not destroy."""
    site.add("main", ["live words"])
    site.add("shelved", ["shelved words"], archivedAt=1)
    site.add("deleted", ["deleted words"])
    site.add("was-shelved", ["packed archive words"], archivedAt=1)
    site.imported().ok("sessions", "delete", "deleted", "was-shelved", "--yes")
    site.ok("sessions", "purge", "--import-archive")
    with open_at(site.location) as store:
        for key in (MAIN, "agent:main:shelved"):
            writing.patch(store, key, {"sessionId": f"new-{key}", "updatedAt": site.now - DAY})
        writing.append(store, MAIN, [message("m", "current words")])
    for reason in ("reset", "bak"):
        site.write(f"x.jsonl.{reason}.{OLD_STAMP}", joined(transcript("x", [f"{reason} words"])))
    return site


def surviving(site):
    site.ok("doctor", "--session-sqlite", "compact")
    names = ("live", "current", "shelved", "deleted", "packed archive", "reset", "bak")
    return [name for name in names if files_holding(site.state, f"{name} words")]


def test_a_budget_that_was_set_destroys_all_but_the_live_and_the_archived(history):
    history.retain(maxDiskBytes=1)
    assert history.cleanup("--dry-run")["wouldMutate"]
    assert len(surviving(history)) == 7
    budget = history.cleanup()["diskBudget"]
    assert (budget["overBudget"], budget["removedFiles"], budget["removedEntries"]) == (True, 1, 2)
    assert surviving(history) == ["current", "shelved", "packed archive", "bak"]


def test_a_budget_stops_at_its_high_water_mark(history):
    big = history.write(f"y.jsonl.deleted.{OLD_STAMP}", bytes(2_000_000), days_old=9)
    history.retain(maxDiskBytes="1mb")
    assert history.cleanup()["diskBudget"]["removedFiles"] == 1
    assert (big.exists(), len(surviving(history))) == (False, 7)


def test_the_default_budget_and_a_budget_of_zero_destroy_nothing(history, monkeypatch):
    monkeypatch.setattr(retention, "DISK_BYTES_DEFAULT", 10)
    assert "sessions purge" in history.cleanup()["warnings"][0]
    history.retain(maxDiskBytes=0)
    assert history.cleanup()["diskBudget"] is None
    assert len(surviving(history)) == 7


def test_archive_retention(history):
    history.retain(resetArchiveRetention="12h")
    expired = {"removedFiles": 2, "removedEntries": 1}
    assert (
        history.cleanup("--dry-run")["expiredArchives"]
        == history.cleanup()["expiredArchives"]
        == expired
    )
    assert surviving(history) == ["current", "shelved", "deleted", "packed archive"]
    history.retain(resetArchiveRetention="1ms")
    history.cleanup()
    assert surviving(history) == ["current", "shelved", "packed archive"]
