import json
import shutil
from pathlib import Path

from openclaw.store.chunks import zstd
from tests.serving import eventually
from tests.support import MAIN, Site, contents, encode, files_holding, joined, message


def test_start_imports_and_prunes_nothing_until_a_write(start, site):
    old = site.add("irc:direct:ann", ["long ago"], days_old=40)
    site.add("main")
    client = start().connect()
    assert (client.keys(), client.history(old)) == ([MAIN, old], ["long ago"])
    client.call("chat.inject", sessionKey="main", message="x")
    eventually(lambda: client.keys() == [MAIN])
    assert (client.history(old), client.keys()) == (["long ago"], [MAIN])
    assert not client.inbound("ann", "back")["isNew"]
    assert (client.history(old), site.removed()) == (["long ago", "back"], [])


def test_an_agent_whose_import_failed_is_not_started_empty(start, site):
    site.add("main", agent="work")
    site.write("sessions.json", bytes(100))
    client = start(agents={"entries": {"main": {}, "work": {}}}).connect()
    assert "sessions.json" in client.refused("sessions.create")["message"]
    assert client.keys() == ["agent:work:main"]
    assert not site.database.exists()


def test_lists(start, site):
    pinned = site.add("pinned", days_old=9, pinnedAt=1, label="Ünï")
    retired = site.add("x", agent="retired", days_old=2)
    newest = [site.add(f"n{n}", days_old=n / 10) for n in range(3)]
    site.add("cron:job:run:1")
    shelved = site.add("shelved", archivedAt=1)
    client = start().connect()
    assert client.keys() == [pinned, *newest, retired]
    assert client.keys(limit=2, offset=1) == newest[:2]
    assert client.keys(configuredAgentsOnly=True, activeMinutes=200) == newest[:2]
    assert (client.keys(archived=True), client.keys(agentId="retired")) == ([shelved], [retired])
    assert client.keys(search="üN") == client.keys(label="Ünï") == [pinned]
    assert len(client.keys(search="GPT")) == 5
    found = client.call("sessions.list", limit=10**6, includeLastMessage=True)
    assert (found["limitApplied"], found["sessions"][0]["lastMessagePreview"]) == (1000, "<pinned>")
    assert "retired" in client.refused("sessions.create", agentId="retired")["message"]


def test_history_pages_along_the_active_path(start, site):
    key = site.add("dm", [str(n) for n in range(5)])
    site.write("id0.jsonl", joined([*site.lines[key], message("branch", "other", "id0.2")]))
    client = start().connect()
    client.call("chat.inject", sessionKey=key, message="note", label="Op")
    assert client.history(key) == ["0", "1", "2", "other", "[Op]\n\nnote"]
    assert client.history(key, limit=2, offset=2) == ["1", "2"]
    previews = client.call("sessions.preview", keys=[key, "none"], limit=1, maxChars=3)["previews"]
    assert [(each["status"], each["items"]) for each in previews] == [
        ("ok", [{"role": "assistant", "text": "[O…"}]),
        ("missing", []),
    ]
    assert client.call("sessions.resolve", sessionId="id0")["key"] == key
    assert not client.call("sessions.resolve", label="none", allowMissing=True)["ok"]
    fork = client.call("sessions.create", parentSessionKey=key, fork=True)["key"]
    assert client.history(fork) == client.history(key)


def test_a_reset_gives_a_new_id_and_keeps_the_old_transcript(start, site):
    key = site.add("dm", totalTokens=9, label="kept", skillsSnapshot={"prompt": "p" * 900})
    client = start().connect()
    client.call("sessions.subscribe")
    entry = client.call("sessions.reset", key=key)["entry"]
    assert (entry["sessionId"] != "id0", entry["totalTokens"], entry["label"]) == (True, 0, "kept")
    assert client.event("sessions.changed", reason="reset")["sessionId"] == entry["sessionId"]
    assert (client.history(key), site.export(key, "--generation", 1)) == ([], site.lines[key])


def test_requests_in_one_commit_fail_alone(start, site):
    site.add("cron:job", sessionId="shared")
    site.add("cron:job:run:1", ["<cron:job>"], sessionId="shared")
    client = start().connect()
    requests = [
        ("sessions.create", {"key": "a", "label": "one"}, True),
        ("sessions.create", {"key": "b", "label": "one"}, False),
        ("chat.inject", {"sessionKey": "a", "message": "before"}, True),
        ("sessions.reset", {"key": "a"}, True),
        ("chat.inject", {"sessionKey": "a", "message": "after"}, True),
        ("chat.inject", {"sessionKey": "b", "message": "x"}, False),
        ("sessions.patch", {"key": "a", "label": "two", "archived": True, "pinned": True}, False),
        ("chat.inject", {"sessionKey": "cron:job", "message": "1"}, True),
        ("chat.inject", {"sessionKey": "cron:job:run:1", "message": "2"}, True),
    ]
    for part in (requests[:7], requests[7:]):
        # In one write, so that they reach the same commit.
        frames = [
            encode({"type": "req", "id": f"r{n}", "method": m, "params": p})
            for n, (m, p, _) in enumerate(part)
        ]
        client.socket.socket.sendall(
            b"".join(
                b"\x81\xfe%b\0\0\0\0%b" % ((200).to_bytes(2), each.ljust(200)) for each in frames
            )
        )
        assert [client.reply(f"r{n}")["ok"] for n in range(len(part))] == [ok for _, _, ok in part]
    assert (client.keys(label="one"), client.history("a")) == (["agent:main:a"], ["after"])
    assert b"before" in site.export("a", "--generation", 1)[1]
    assert client.history("cron:job") == ["<cron:job>", "1", "2"]


def test_max_lines_keeps_a_call_with_its_result_and_everything_in_a_bak(start, site):
    key = site.add("dm", ["one", "two"])
    more = [
        message("call", "call", "id0.1", "assistant"),
        message("r", "result", "call", "toolResult"),
        message("e", "end", "r"),
    ]
    site.write("id0.jsonl", joined(site.lines[key] + more))
    client = start().connect()
    result = site.ok("sessions", "compact", "dm", "--max-lines", 3, "--json").json
    assert (result["kept"], client.history(key)) == (4, ["call", "result", "end"])
    assert json.loads(site.export(key)[1])["parentId"] is None
    assert zstd.decompress(Path(result["archived"]).read_bytes()) == joined(site.lines[key] + more)
    assert site.export(key, "--generation", 1) == site.lines[key] + more


def test_writing_commands_go_through_the_gateway(start, site):
    site.retain(mode="warn")
    old, dm = site.add("old", days_old=40), site.add("dm", ["hush-hush"])
    client = start().connect()
    client.call("sessions.subscribe")
    for arguments, reason in (
        (["cleanup", "--enforce"], "cleanup"),
        (["restore", "--last"], "restore"),
        (["archive", old], "patch"),
        (["delete", "--match", "*:dm", "--yes"], "delete"),
        (["purge", dm, "--yes"], "purge"),
    ):
        site.ok("sessions", *arguments)
        client.event("sessions.changed", reason=reason)
    assert (client.keys(archived=True), files_holding(site.state, "hush-hush")) == ([old], [])
    site.fails("sessions", "archive", "nobody", saying="nobody")
    site.fails("doctor", "--session-sqlite", "compact", saying="stop it first")


def test_cleaning_a_copy_never_cleans_the_original(start, site, tmp_path):
    old = site.add("old", days_old=40)
    gateway = start()
    client, copy = gateway.connect(), Site(shutil.copytree(site.state, tmp_path / "copy"))
    port = int(gateway.url.rpartition(":")[2])
    copy.configure(gateway={"port": port, "auth": {"token": "test-token"}})
    assert copy.ok("gateway", "call", "sessions.list", "--json").json["count"] == 1
    copy.fails("sessions", "compact", old, "--max-lines", 1, saying="no gateway serves")
    assert (copy.cleanup()["pruned"], client.keys()) == (1, [old])
    client.call("sessions.subscribe")
    copy.ok("sessions", "cleanup", "--store", site.sessions / "sessions.json")
    client.event("sessions.changed", reason="cleanup")


def test_a_backup_of_a_running_gateway_holds_no_lock(start, site, tmp_path):
    key = start().connect().inbound("ann")["sessionKey"]
    site.ok("backup", "create", "--output", tmp_path / "b.tar.zst")
    site.ok("backup", "restore", tmp_path / "b.tar.zst", "--target", tmp_path / "copy")
    assert Site(tmp_path / "copy").export(key) == site.export(key)
    assert not [name for name in contents(tmp_path / "copy") if "lock" in name]
