"""`export --person` and `purge --person` reach all of one person, and nothing of another."""

import json
import shutil
import subprocess

import pytest

import openclaw
from openclaw.config import loading
from openclaw.config.paths import Paths
from openclaw.engine.truncation import truncate
from openclaw.sessions.authorship import direct_chat
from openclaw.store.opening import open_at
from tests.support import IMPORT, MAIN, contents, encode, files_holding, joined, transcript

CONFIG = {
    "session": {"identityLinks": {"ann": ["telegram:1", "Slack:UANN"]}},
    "agents": {"list": [{"id": "main"}, {"id": "work"}]},
}
GROUP = "agent:main:telegram:group:g"
PURGE = ("sessions", "purge", "--person", "ann", "--yes")


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def add_chat(site, rest, messages, **fields):
    key = site.add(rest, [], **fields)
    name = json.loads(site.lines[key][0])["id"]
    for number, message in enumerate(messages):
        parent = f"e{number - 1}" if number else None
        event = {"type": "message", "id": f"e{number}", "parentId": parent, "message": message}
        site.lines[key].append(encode(event | {"timestamp": "2026-01-05T10:00:01.000Z"}))
    site.write(f"{name}.jsonl", joined(site.lines[key]))
    return key


def history(site, key):
    with openclaw.open(site.state) as sessions:
        return [each["content"] for each in sessions.history(key)]


def fill(site):
    """Ann's words all hold "secret", and those of others "stays"."""
    site.configure(**CONFIG)
    dm = site.add("telegram:direct:ann", ["secret media://inbound/a.png"], sessionId="dm")
    site.write("dm.trajectory.jsonl", b'{"type":"prompt.submitted","data":"secret"}\n')
    site.add("telegram:direct:ann:thread:5", ["secret thread /x/media/inbound/both.png"])
    site.add("slack:acme:direct:uann", ["secret before the link"], days_old=40)
    child = site.add("subagent:a", ["secret task"], agent="work", spawnedBy=dm)
    site.add("subagent:b", ["secret subtask"], days_old=40, spawnedBy=child)
    site.add("dashboard:fork", ["secret fork"], parentSessionKey=dm, forkedFromParent=True)
    site.add("telegram:direct:11", ["stays media://inbound/both.png"])
    site.add("discord:direct:1", ["stays on another channel"])
    site.add("telegram:direct:ann:unlinked", ["stays under her name"])
    quoted = {"senderId": "2", "replyToId": "e0", "replyToPreview": {"text": "secret old"}}
    old = [user("secret old") | {"senderId": "1"}, assistant("stays reply")]
    add_chat(site, "telegram:group:g", [*old, user("stays old") | {"__openclaw": quoted}])
    media = site.state / "media/inbound"
    media.mkdir(parents=True, exist_ok=True)
    (media / "a.png").write_text("secret picture")
    (media / "both.png").write_text("a shared picture")


@pytest.fixture(params=["sqlite", "postgres"])
def install(request, site):
    fill(site)
    if request.param == "postgres":
        store = {"store": request.getfixturevalue("url")}
        site.configure(**CONFIG | {"session": CONFIG["session"] | store})
    site.ok("doctor", "--fix")
    site.cleanup()
    with openclaw.open(site.state) as sessions:
        for sender, text in (("1", "secret new"), ("2", "stays new")):
            for group in ("g", "deleted"):
                address = sessions.route("telegram", group, kind="group", sender=sender)
                sessions.append(address, user(text))
        sessions.reset("telegram:direct:ann")
        sessions.append(sessions.route("telegram", "1"), user("secret after a reset"))
        sessions.delete("telegram:group:deleted")
    with open_at(loading.load(Paths.find(site.env), site.env).location("main")) as store:
        assert truncate(store, GROUP, 5, site.now).compacted
    return site


def test_a_purge_leaves_nothing_of_the_person_and_all_of_the_others(install):
    before = contents(install.state / "media")
    planned = install.ok(*PURGE, "--dry-run", "--json").json["result"]
    assert contents(install.state / "media") == before
    result = install.ok(*PURGE, "--json").json["result"]
    assert (len(result["purged"]), result["purged"]) == (6, planned["purged"])
    assert files_holding(install.state, "secret") == []
    assert history(install, GROUP) == ["stays reply", "stays old", "stays new"]
    install.ok("sessions", "restore", "--match", "*")
    assert history(install, "telegram:group:deleted") == ["stays new"]
    assert b"secret" not in install.ok("sessions", "export", "--match", "*", "--all-agents").raw
    assert len(install.keys("--all-agents")) == 5
    assert list(contents(install.state / "media/inbound")) == ["both.png"]
    assert any("both.png" in place for place in result["mayStillHold"])
    assert install.ok("sessions", "search", "stays", "--json").json["results"]
    assert install.run("sessions", "search", "secret", "--json").json["results"] == []
    install.fails(*PURGE, saying="nothing of this is stored")


def test_an_export_has_all_of_the_person_and_nothing_of_the_others(install, tmp_path):
    install.ok("sessions", "export", "--person", "Slack:uann", "--output", tmp_path / "out")
    written = contents(tmp_path / "out")
    texts = ("thread", "before the link", "task", "subtask", "fork", "old", "new", "after a reset")
    for suffix in (".jsonl", ".md"):
        found = b"".join(data for name, data in written.items() if name.endswith(suffix)).decode()
        assert [text for text in texts if f"secret {text}" not in found] == []
        assert "stays" not in found
    assert json.loads(written["manifest.json"])["media"] == ["a.png", "both.png"]
    assert written["media/a.png"] == b"secret picture"


def test_a_store_of_node_s_is_exported_in_place_and_named_by_a_purge(site, tmp_path):
    fill(site)
    site.ok("sessions", "export", "--person", "ann", "--output", tmp_path / "out")
    assert files_holding(tmp_path / "out", "secret subtask")
    site.fails(*PURGE, saying="Import it first")


def test_what_was_purged_returns_with_no_import_and_no_pack(site, tmp_path):
    fill(site)
    site.ok("doctor", "--fix")
    site.ok("sessions", "delete", GROUP, "--yes")
    site.cleanup()
    for pack in site.packs():
        shutil.move(pack, tmp_path)
    assert "which is away" in site.ok(*PURGE).out
    for pack in tmp_path.glob("*.zst"):
        shutil.move(pack, site.sessions)
    site.ok("sessions", "restore", "--match", "*")
    assert history(site, GROUP) == ["stays reply", "stays old"]
    assert [
        name for name in files_holding(site.state, "secret") if "import-archive" not in name
    ] == []
    site.entries, site.lines = {}, {}
    fill(site)
    site.ok("doctor", "--fix")
    assert b"secret" not in site.ok("sessions", "export", "--match", "*", "--all-agents").raw
    assert site.removed("--all-agents") == []
    with openclaw.open(site.state) as sessions:
        sessions.append(sessions.route("telegram", "1"), user("back again"))
    site.ok("sessions", "delete", "telegram:direct:ann", "--yes")
    site.ok("sessions", "restore", "telegram:direct:ann")
    assert history(site, "telegram:direct:ann") == ["back again"]


def test_an_import_brings_only_what_was_written_after_the_purge(site):
    key = site.add("irc:direct:a", ["secret"], sessionId="s")
    site.imported().ok("sessions", "purge", key, "--yes")
    site.add("irc:direct:a", days_old=-0.01, sessionId="s")
    later = {"type": "message", "id": "x", "timestamp": "2099-01-01T00:00:00.000Z"}
    site.write(
        "s.jsonl", joined([*transcript("s", ["secret"]), encode(later | {"message": user("new")})])
    )
    site.ok(*IMPORT)
    assert history(site, key) == ["new"]


def test_messages_of_unknown_authorship_stay_and_fail_the_command(site, tmp_path):
    site.configure(session={"dmScope": "main"})
    site.add("main", ["from whom?"])
    site.add("telegram:group:g", ["from whom?"])
    site.add("slack:group:g", ["she is not on this channel"])
    with openclaw.open(site.imported().state) as sessions:
        for peer, text in (("1", "secret"), ("2", "stays")):
            sessions.append(sessions.route("telegram", peer), user(text), assistant(f"re {text}"))
    who = ("--person", "telegram:1", "--json")
    exported = site.fails("sessions", "export", *who, "--output", tmp_path / "out", saying=MAIN)
    assert exported.json["result"]["unknownAuthorship"] == [MAIN, GROUP]
    assert files_holding(tmp_path / "out", "re secret")
    assert (
        files_holding(tmp_path / "out", "from whom") + files_holding(tmp_path / "out", "stays")
        == []
    )
    assert site.fails("sessions", "purge", *who, "--yes", saying=MAIN).status == 1
    assert files_holding(site.state, "secret") == []
    assert history(site, MAIN)[1:] == ["stays", "re stays"]


@pytest.mark.parametrize("who", ["", "1", "nobody", "telegram:", "@ann:example.org"])
def test_a_person_needs_a_channel_or_a_link(site, who):
    site.add("telegram:direct:1")
    site.imported().fails("sessions", "purge", "--person", who, "--yes", saying="channel:id")


@pytest.mark.parametrize(
    ("rest", "chat"),
    [
        ("direct:a", ("?", "a")),
        ("irc:dm:a", ("irc", "a")),
        ("irc:work:direct:a:thread:1", ("irc", "a")),
        ("matrix:direct:@a:example.org", ("matrix", "@a:example.org")),
        ("irc:direct:x:direct:a", ("irc", "x:direct:a")),
        ("irc:group:x:direct:a", None),
        ("hook:direct:a", None),
    ],
)
def test_whose_chat_a_key_is(rest, chat):
    found = direct_chat(f"agent:main:{rest}")
    assert (found and (found.channel, found.peer)) == chat


def test_a_purge_by_key_names_what_it_leaves_at_any_depth(site):
    site.configure(**CONFIG)
    key = site.add("irc:direct:a")
    left = [site.add("irc:direct:a:thread:1"), site.add("subagent:a", agent="work", spawnedBy=key)]
    left.append(site.add("subagent:b", days_old=40, spawnedBy=left[1]))
    left.append(site.add("notes", [f"a tool has read {key}."]))
    other = site.add("irc:direct:ab")
    site.ok("doctor", "--fix")
    site.cleanup()
    out = site.ok("sessions", "purge", key, "--yes").out
    assert [each for each in (*left, other) if f"the session {each}," in out] == left


def test_match_takes_live_and_packed_sessions(site):
    site.add("irc:direct:a", ["secret"])
    site.add("irc:direct:b", ["secret"], days_old=40)
    site.add("main")
    site.imported().cleanup()
    assert site.ok("sessions", "export", "--match", "*:irc:*").out.count("secret") == 2
    site.fails("sessions", "purge", "--match", "*:irc:*", saying="--yes")
    site.ok("sessions", "purge", "--match", "*:irc:*", "--yes")
    assert (files_holding(site.state, "secret"), site.keys()) == ([], [MAIN])


def test_an_export_says_what_it_leaves_out(site):
    site.add("a")
    site.add("b")
    with openclaw.open(site.imported().state) as sessions:
        sessions.reset("a")
        sessions.delete("b")
    assert "1 earlier generation" in site.ok("sessions", "export", "--session-key", "a").err
    err = site.ok("sessions", "export", "--match", "*").err
    assert "1 earlier generation" in err
    assert "1 deleted session" in err


@pytest.mark.parametrize("choice", [("--match", "*"), ("--session-key", "long")])
def test_an_export_that_nobody_reads_holds_up_nothing(site, choice):
    site.add("long", ["words " * 100_000])
    site.add("other")
    with site.imported().spawn("sessions", "export", *choice, stdout=subprocess.PIPE) as export:
        export.stdout.read(1)
        assert "is reading" not in site.ok("sessions", "purge", "other", "--yes").out
        assert export.stdout.read().count(b"words") == 100_000


def test_a_second_purge_reaches_the_originals_of_a_second_import(site):
    for _ in range(2):
        site.entries, site.lines = {}, {}
        site.add("irc:direct:a", ["secret"])
        site.now -= 1000
        site.imported().ok("sessions", "purge", "--person", "irc:a", "--yes")
        assert files_holding(site.state, "secret") == []


def test_an_old_dm_is_known_by_its_route_and_a_link_s_name_by_its_channels(site):
    site.configure(**CONFIG)
    site.add("telegram:direct:old-name", delivery={"context": {"channel": "telegram", "to": "1"}})
    others = [
        site.add("irc:direct:ann"),
        site.add("slack:direct:ann", delivery={"context": {"channel": "slack", "to": "ann"}}),
        site.add("direct:1", lastChannel="discord"),
        site.add("dashboard:a", parentSessionKey=MAIN, forkedFromParent=True),
    ]
    result = site.imported().run(*PURGE, "--json").json["result"]
    assert (site.keys(), result["unknownAuthorship"]) == (sorted(others), sorted(others[2:]))


@pytest.mark.parametrize("name", ["my file (1).pdf", "ü.png", "a%b.png"])
def test_a_media_file_with_any_name_is_erased(site, name):
    media = site.state / "media/inbound"
    media.mkdir(parents=True)
    for each in (name, "my"):
        (media / each).touch()
    key = site.add("irc:direct:a", [])
    line = json.dumps(
        {"type": "message", "message": user("see") | {"MediaPath": str(media / name)}}
    )
    site.write("id0.jsonl", joined([*site.lines[key], line.encode()]))
    site.imported().ok("sessions", "purge", key, "--yes")
    assert list(contents(media)) == ["my"]


def test_purging_the_owner_does_not_keep_the_operator_s_threads_from_an_import(site):
    site.configure(commands={"ownerAllowFrom": ["irc:ann"]})
    with openclaw.open(site.state) as sessions:
        sessions.append(sessions.route("irc", "ann"), user("hers"))
    site.ok("sessions", "purge", "--person", "irc:ann", "--yes")
    thread = site.add("dashboard:a", parentSessionKey=MAIN)
    site.add("subagent:a", spawnedBy=MAIN)
    assert site.imported().keys() == [thread]
