"""A state directory that is still Node's."""

import json
import os
import subprocess
import threading
from contextlib import closing
from unittest import mock

import apsw
import pytest
from websockets.sync.server import serve

from openclaw import clock
from openclaw.migrate import in_place
from openclaw.migrate.findings import Findings
from openclaw.migrate.marks import is_forgotten
from openclaw.store.locating import locate
from openclaw.store.opening import open_at
from tests.migrate.node_store import add, connect, node_writes
from tests.serving import serving
from tests.support import IMPORT, MAIN, Site, contents, encode, joined


def lock(site, **fields):
    path = site.state / f"tmp/openclaw-{os.getuid()}/gateway.state.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode({"pid": os.getpid(), **fields}))


@pytest.fixture
def node_gateway(site):
    """It answers as Node's gateway does, and gives the list of the cleanups asked of it."""
    cleanups = []

    def answer(socket):
        challenge = {"type": "event", "event": "connect.challenge", "payload": {"nonce": "n"}}
        socket.send(json.dumps(challenge))
        for request in map(json.loads, socket):
            payload = {"type": "hello-ok", "protocol": 4}
            if request["method"] == "sessions.cleanup":
                cleanups.append(request["params"])
                payload = {"storePath": "there", "beforeCount": 7, "appliedCount": 5}
            reply = {"type": "res", "id": request["id"], "ok": True, "payload": payload}
            socket.send(json.dumps(reply))

    site.configure(gateway={"auth": {"token": "t"}}, agents={"entries": {"main": {}, "work": {}}})
    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        lock(site, port=server.socket.getsockname()[1])
        yield cleanups


def test_a_cleanup_that_node_would_do_is_predicted_by_its_rules(site, node_gateway):
    with closing(connect(site)) as node:
        for name in (
            "main",
            "hook:a",
            "cron:b",
            "irc:direct:a",
            "irc:direct:b",
            "notes",
            "dashboard:a",
        ):
            add(node, f"agent:main:{name}", name.replace(":", "-"), ["words"])
    with mock.patch.object(clock, "now_ms", return_value=2**42):
        found = site.ok("sessions", "cleanup", "--dry-run", "--json")
    assert (found.json["beforeCount"], found.json["afterCount"], node_gateway) == (7, 5, [])
    assert sorted(found.json["archivedKeys"]) == ["agent:main:dashboard:a", "agent:main:notes"]
    assert "cannot undo" in found.err
    site.fails("sessions", "cleanup", "--dry-run", "--fix-missing", saying="cannot predict")
    out = site.ok("sessions", "cleanup").out
    assert ("7 -> 5" in out, "cannot reverse" in out, "restore" in out) == (True, True, False)


def test_node_cleans_the_store_that_was_named(site, node_gateway):
    site.add("x", agent="work")
    site.ok("sessions", "cleanup", "--store", site.state / "agents/work/sessions/sessions.json")
    assert node_gateway == [{"agent": "work"}]


def test_a_gateway_of_another_user_counts_as_running(site):
    site.add("main")
    lock(site, pid=1)  # Only root may signal this process.
    site.fails(*IMPORT, saying="Node gateway")


def test_a_lock_without_its_process_stops_nothing(site):
    site.add("main")
    with subprocess.Popen(["true"]) as ended:
        pass
    for pid in (ended.pid, 0, -1, 2**40):
        lock(site, pid=pid)
        site.imported()


@pytest.mark.parametrize("is_legacy", [True, False])
def test_usage_measures_nodes_files_in_place(site, is_legacy):
    texts = {"main": ["short"], "big": [os.urandom(3000).hex(), "more"]}
    for name, each in texts.items():
        if is_legacy:
            site.add(name, each)
        else:
            node_writes(site, f"agent:main:{name}", name, each)
    site.write("gone.jsonl.deleted.2026-12-01T00-00-00.000Z", b"{}\n")
    before = contents(site.state)
    found = site.ok("sessions", "usage", "--json").json
    assert contents(site.state) == before
    assert found["totalBytes"] == sum(found["bytes"].values()) == sum(map(len, before.values()))
    assert (found["sessions"], found["bytes"]["oldArchives"]) == (2, 3)
    largest = [(each["key"], each["events"]) for each in found["largestSessions"]]
    assert largest == [("agent:main:big", 3), (MAIN, 2)]
    assert found["bytes"]["transcripts"] > 3000
    if is_legacy:
        assert found["bytes"]["transcripts"] == sum(map(len, map(joined, site.lines.values())))


def test_a_preview_in_place_knows_of_earlier_generations(site):
    node_writes(site, MAIN, "before", ["said"])
    node_writes(site, MAIN, "after", [])
    node_writes(site, "agent:main:empty", "empty", [])
    location = site.location
    with in_place.view(location, locate(location), Findings(), probe_messages=True) as (store, _):
        assert [each.session_id for each in store.generations()] == ["before"]
    preview = site.cleanup("--dry-run", "--fix-missing")["missing"]
    assert preview == site.imported().cleanup("--fix-missing")["missing"]


def test_what_node_was_told_to_forget_is_marked_also_by_a_later_import(site):
    node_writes(site, MAIN, "kept", ["a"])
    lines = node_writes(site, "agent:main:other", "forgotten", ["b"])
    site.imported()
    with closing(connect(site)) as node:
        node.execute("INSERT INTO memory_session_tombstones VALUES ('forgotten', 'main', '', 1)")
    assert site.imported().export("agent:main:other") == lines
    with open_at(site.location) as store:
        assert (is_forgotten(store, "forgotten"), is_forgotten(store, "kept")) == (True, False)


def test_each_kind_that_stays_behind_is_named_if_it_is_there(site, tmp_path):
    with closing(connect(site)) as node:
        add(node, MAIN, "s", ["a"])
        node.execute("CREATE TABLE standing_intents AS SELECT 1; CREATE TABLE board_tabs (id)")
    site.write("../../../delivery-queue/one.json", b"{}")
    site.write("../../../workspace/MEMORY.md", b"")
    (site.state / "state").mkdir()
    with closing(apsw.Connection(str(site.state / "state/openclaw.sqlite"))) as shared:
        shared.execute(
            """CREATE TABLE schema_meta (role); CREATE TABLE task_runs AS SELECT 1;
            CREATE TABLE device_pairing_paired (id)"""
        )

    def kinds(where, *options):
        left = where.ok("doctor", "--fix", "--json", *options).json["notImported"]
        return {line.partition(":")[0] for line in left}

    usual = {"undelivered replies", "the history of cron jobs and tasks", "standing intents"}
    copied = kinds(Site(tmp_path / "new"), "--from", site.state)
    assert (kinds(site), copied - usual) == (usual, {"workspaces, with their memory notes"})


def test_a_database_without_sessions_never_makes_our_copy_stale(site):
    site.add("main")
    site.database.parent.mkdir(parents=True)
    for statement in ("CREATE TABLE schema_meta (role)", "CREATE TABLE auth_profile_store (id)"):
        with closing(apsw.Connection(str(site.database))) as node:
            node.execute(f"PRAGMA user_version = 1; {statement}")
        assert site.imported().ok("sessions").err == ""


@pytest.mark.parametrize("options", [[], ["--max-lines", 5]])
def test_compacting_an_unknown_key_fails(site, options):
    site.add("empty", [])
    with serving(site):
        site.ok("sessions", "compact", "empty", *options)
        site.fails("sessions", "compact", "typo", *options, saying="no session typo")
        result = site.fails("sessions", "compact", "typo", "--json", *options, saying="typo")
        assert result.json["ok"] is False
