import json
import os
import shutil
from collections import namedtuple
from pathlib import Path

import pytest

from openclaw import files, limits
from openclaw.migrate.legacy import import_archive
from openclaw.store.sql.streams import ChunkWriter
from tests.support import IMPORT, MAIN, Site, contents, encode, joined, message, transcript

STAMP = "2026-01-05T10-00-00.000Z"
ROLL_BACK = ("doctor", "--session-sqlite", "restore")


def codes(result):
    return [issue["code"] for target in result.json["targets"] for issue in target["issues"]]


def test_originals_are_moved_aside_and_come_back(site):
    site.add("main")
    site.write("notes.txt", b"mine")
    before = contents(site.sessions)
    target = site.ok(*IMPORT, "--json").json["targets"][0]
    assert [Path(path).name for path in target["archivedTranscriptFiles"]] == ["id0.jsonl"]
    assert list(contents(site.sessions)) == ["notes.txt"]
    site.ok(*ROLL_BACK)
    assert contents(site.sessions) == before
    assert not site.database.exists()
    assert "not imported" in site.ok("sessions").err


def test_importing_again_adds_what_is_new_and_keeps_what_is_newer(site):
    site.add("main", ["one"], label="old")
    other = site.add("other")
    site.imported().ok("sessions", "archive", other)
    site.ok(*ROLL_BACK)
    site.add("main", ["one", "two"], days_old=0, sessionId="id0", label="new")
    totals = site.ok(*IMPORT, "--json").json["totals"]
    assert (totals["importedEntries"], totals["importedTranscriptEvents"]) == (1, 1)
    assert site.holds_everything()
    assert [row.get("label") for row in site.rows("--match", MAIN)] == ["new"]
    assert "already archived" in site.ok("sessions", "archive", other).out


def test_importing_again_leaves_packed_sessions_in_their_pack(site):
    site.add("hook:old", days_old=40)
    site.imported().cleanup()
    site.ok(*ROLL_BACK)
    site.ok("doctor", "--session-sqlite", "validate")
    assert (site.imported().keys(), len(site.removed())) == ([], 1)


def test_start_times_fall_back_to_the_header(site):
    site.add("main", sessionStartedAt=None, lastInteractionAt=None)
    (row,) = site.imported().rows()
    assert row["sessionStartedAt"] == row["lastInteractionAt"] == 1767607200000


def test_reserved_keys_are_renamed_around_a_clash(site):
    parent = site.add("dashboard:incognito-1")
    site.add("subagent:incognito-2", spawnedBy=parent)
    taken = site.add("dashboard:legacy-incognito-1")
    site.ok("doctor", "--fix")
    site.ok(*ROLL_BACK)
    rows = {row["key"]: row for row in site.imported().rows()}
    assert sorted(rows) == [taken, f"{taken}-1", "agent:main:subagent:legacy-incognito-2"]
    assert rows["agent:main:subagent:legacy-incognito-2"]["spawnedBy"] == f"{taken}-1"
    assert site.export(f"{taken}-1") == site.lines[parent]


def test_leftovers_are_packed_under_the_key_they_had(site):
    site.add("main", usageFamilySessionIds=["family"], previousSessionId="previous")
    for name in (
        "previous.jsonl",
        f"family.jsonl.reset.{STAMP}",
        f"traced.jsonl.deleted.{STAMP}",
        "lost.jsonl",
    ):
        site.write(name, joined(transcript(name.split(".")[0], [name])))
    site.write(
        "traced.trajectory.jsonl", encode({"type": "x", "sessionKey": "agent:main:gone"}) + b"\n"
    )
    site.imported()
    assert {each["sessionId"]: each["key"] for each in site.removed()} == {
        "family": MAIN,
        "traced": "agent:main:gone",
        "lost": "agent:main:recovered:lost",
    }
    site.fails("sessions", "show", "gone", saying="restore --list")
    assert site.export(MAIN, "--generation", 1) == transcript("previous", ["previous.jsonl"])
    site.ok("sessions", "restore", "family", "gone")
    assert site.export(MAIN) == site.lines[MAIN]
    assert b"traced" in site.export("gone")[1]


def test_an_old_copy_of_the_index_does_not_undo_a_delete(site):
    site.add("main")
    site.add("deleted")
    (site.sessions / "sessions.json").rename(site.sessions / "sessions.json.bak.1")
    (site.sessions / "id1.jsonl").rename(site.sessions / f"id1.jsonl.deleted.{STAMP}")
    assert codes(site.run(*IMPORT, "--json")) == ["store_recovered"]
    assert site.keys() == [MAIN]


def test_an_index_edited_by_hand_is_read(site):
    site.add("main")
    text = '// mine\n{\n/* first */ "agent:main:main": {sessionId: "id0", // id\n"updatedAt": 1800000000000,},\n}'
    site.write("sessions.json", text.encode())
    assert site.imported().holds_everything()


def test_a_pretty_printed_transcript_is_read(site):
    site.add("main")
    site.write("id0.jsonl", json.dumps(list(map(json.loads, site.lines[MAIN])), indent=2).encode())
    assert site.imported().holds_everything()


@pytest.mark.parametrize("depth", [limits.STORED_DEPTH_MAX + 1, 50_000])
def test_an_event_past_a_limit_costs_only_itself(site, monkeypatch, depth):
    monkeypatch.setattr(limits, "CHUNK_BYTES_MAX", 100)
    monkeypatch.setattr(limits, "EVENT_BYTES_MAX", 300_000)
    site.add("main", ["one", "two"])
    deep = b'{"a":' * depth + b"1" + b"}" * depth
    lines = site.lines[MAIN]
    site.write("id0.jsonl", joined([*lines[:2], message("big", "x" * 400_000), deep, lines[2]]))
    assert codes(site.run(*IMPORT, "--json")) == ["transcript_malformed"]
    assert site.holds_everything()


def test_nothing_is_moved_when_the_store_does_not_read_back(site, monkeypatch):
    site.add("main")
    before = contents(site.sessions)
    monkeypatch.setattr(ChunkWriter, "flush", lambda self: None)
    assert codes(site.run(*IMPORT, "--json")) == ["sqlite_entry_mismatch"]
    assert contents(site.sessions) == before


def test_a_store_that_changes_meanwhile_stays(site, monkeypatch):
    site.add("main")
    begin = import_archive.begin

    def write_then_begin(location, run_id, began_ns):
        while (site.sessions / "sessions.json").stat().st_ctime_ns <= began_ns:
            site.add("main", ["<main>", "late"], sessionId="id0")
        return begin(location, run_id, began_ns)

    with monkeypatch.context() as patch:
        patch.setattr(import_archive, "begin", write_then_begin)
        assert codes(site.run(*IMPORT, "--json")) == ["store_changed"]
    assert site.imported().holds_everything()


def test_free_space_is_checked_first(site, monkeypatch):
    site.add("main")
    before = contents(site.state)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10))
    site.fails(*IMPORT, saying="free some space")
    assert contents(site.state) == before


def test_a_bad_store_costs_only_that_agent(site):
    site.configure(agents={"entries": {"main": {}, "work": {}}})
    site.add("main", agent="work")
    site.write("sessions.json", b"[]")
    assert codes(site.run(*IMPORT, "--json")) == ["store_not_object"]
    assert "agent main" in site.ok("sessions", "--all-agents").err
    assert site.keys("--all-agents") == ["agent:work:main"]


def test_discovery_does_not_follow_links(site, tmp_path):
    site.add("main")
    outside = Site(tmp_path / "outside")
    outside.add("main")
    (site.state / "agents/linked").symlink_to(outside.sessions.parent)
    (site.state / "agents/half").mkdir()
    (site.state / "agents/half/sessions").symlink_to(outside.sessions)
    before = contents(outside.state)
    assert site.ok(*IMPORT, "--json").json["totals"]["targets"] == 1
    assert contents(outside.state) == before


def test_stores_that_share_a_directory_keep_to_their_own_files(site):
    site.configure(
        agents={"list": [{"id": "a"}, {"id": "b"}]},
        session={"store": f"{site.sessions}/{{agentId}}.json"},
    )
    for agent in "ab":
        site.write(
            f"{agent}.json",
            encode({f"agent:{agent}:x": {"sessionId": agent, "updatedAt": site.now}}),
        )
        site.write(f"{agent}.jsonl", joined(transcript(agent, [agent])), days_old=90)
    site.ok("doctor", "--session-sqlite", "import", "--session-sqlite-agent", "a")
    site.cleanup("--agent", "a")
    assert site.imported().export("agent:b:x") == transcript("b", ["b"])


def test_a_running_node_gateway_stops_an_import_but_not_of_a_copy(site, tmp_path):
    site.add("main")
    lock = site.state / f"tmp/openclaw-{os.getuid()}/gateway.state.lock"
    files.make_directory(str(lock.parent))
    lock.write_bytes(encode({"pid": os.getpid(), "stateDir": str(site.state)}))
    site.fails(*IMPORT, saying="Node gateway")
    assert Site(shutil.copytree(site.state, tmp_path / "copy")).imported().keys() == [MAIN]


def test_the_report_says_what_stays_behind_and_what_is_due(site):
    site.add("hook:old", days_old=40)
    site.write("../../../devices/paired.json", b"{}")
    out = site.ok("doctor", "--fix").out
    assert "paired devices" in out
    assert "will move 1 session into packs" in out


def test_legacy_export_gives_back_every_field_and_event(site, tmp_path):
    site.add("main", label="cut \ud83d", skillsSnapshot={"prompt": "p" * 900}, odd=[1.5, None])
    site.add("cron:job", sessionId="shared")
    site.add("cron:job:run:1", ["<cron:job>"], sessionId="shared")
    site.write("id0.trajectory.jsonl", b'{"type":"session.started"}\n')
    before = contents(site.sessions)
    site.imported().ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    after = contents(tmp_path / "out/agents/main/sessions")
    assert json.loads(after.pop("sessions.json")) == json.loads(before.pop("sessions.json"))
    assert after == before
    site.fails(
        "sessions", "export", "--format", "legacy", "--output", tmp_path / "out", saying="empty"
    )


def test_legacy_export_never_points_or_writes_elsewhere(site, tmp_path):
    site.add("main", sessionFile="/srv/live/agents/main/sessions/id0.jsonl")
    site.add("evil", sessionId="../../evil", sessionFile="id0.jsonl")
    site.imported().ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    out = tmp_path / "out/agents/main/sessions"
    for entry in json.loads((out / "sessions.json").read_bytes()).values():
        assert (out / entry["sessionFile"]).resolve(strict=True).parent == out


@pytest.mark.parametrize(
    "arguments",
    [
        ["--session-sqlite", "mend"],
        ["--session-sqlite-all-agents"],
        ["--session-sqlite", "compact", "--from", "x"],
    ],
)
def test_a_misused_mode_exits_2(site, arguments):
    assert site.run("doctor", *arguments).status == 2
