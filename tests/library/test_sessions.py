import ast
import datetime
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

import openclaw
from openclaw import clock, limits
from openclaw.engine.batch import WriteBatch
from openclaw.store.opening import open_at
from tests.model import running_model
from tests.serving import eventually, serving, texts
from tests.support import DAY, MAIN, contents

ROOT = Path(__file__).parents[2]


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": [{"type": "text", "text": text}]}


def days_ago(days):
    return mock.patch.object(clock, "now_ms", return_value=clock.now_ms() - days * DAY)


def python(*arguments):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, check=False, text=True
    )


def nested(levels):
    return [nested(levels - 1)] if levels else []


def test_what_is_appended_is_there_for_the_api_and_the_command_line(site, sessions):
    messages = [user("Olá 🌍\n"), assistant("window seat") | {"own": [1.5, None, 10**30]}]
    session_id = sessions.append("Notes", *messages)
    assert sessions.history("agent:main:notes") == messages
    assert [sessions.history("notes", n) for n in (0, 1, 9)] == [[], messages[1:], messages]
    info = sessions.get("notes")
    assert (info.key, info.session_id, info.is_running) == ("agent:main:notes", session_id, False)
    assert sessions.list() == [info]
    assert "window seat" in site.ok("sessions", "show", "notes").out
    assert site.database.stat().st_mode & 0o777 == 0o600


def test_reading_creates_nothing_and_sees_a_store_that_appears_later(site, sessions):
    assert sessions.history("a") == sessions.list() == sessions.search("a") == []
    assert sessions.get("a") is None
    assert sessions.cleanup().after_count == 0
    assert os.listdir(site.state) == []
    with openclaw.open(site.state) as other:
        other.append("a", user("one"))
    assert sessions.history("a") == [user("one")]


def test_the_environment_chooses_the_directory_only_if_none_is_named(site, tmp_path, monkeypatch):
    site.configure(agents={"entries": {"work": {}}})
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(site.state))
    monkeypatch.setenv("OPENCLAW_CONFIG_PATH", str(site.state / "openclaw.json"))
    with openclaw.open() as usual, openclaw.open(tmp_path / "other") as other:
        assert (usual.address("a").key, other.address("a").key) == ("agent:work:a", "agent:main:a")


def test_routes_are_the_gateways(site):
    site.configure(
        commands={"ownerAllowFrom": ["irc:1"]},
        agents={"entries": {"main": {}, "work": {}}},
        bindings=[{"agentId": "work", "match": {"channel": "slack", "teamId": "T"}}],
        channels={"signal": {"allowFrom": ["1"]}},
    )
    with openclaw.open(site.state) as sessions, serving(site) as gateway:
        client, group = gateway.connect(), {"kind": "group", "id": "G"}
        for address, fields in [
            (sessions.route("irc", 1), {"channel": "irc", "peer": {"kind": "direct", "id": 1}}),
            (sessions.route("IRC", "2"), {"channel": "irc", "peer": {"kind": "direct", "id": 2}}),
            (
                sessions.route("slack", "G", kind="group", thread=7, team="T"),
                {"channel": "slack", "peer": group, "threadId": 7, "teamId": "T"},
            ),
        ]:
            sent = client.call("inbound.send", **fields, text="theirs", reply=False)
            assert sessions.append(address, user("ours")) == sent["sessionId"]
            assert client.history(address.key) == ["theirs", "ours"]
        assert [each.agent_id for each in sessions.list(agent="work")] == ["work"]
        with pytest.raises(openclaw.NotAllowedError):
            sessions.route("signal", "2")


def test_under_the_global_scope_each_agent_has_its_own_main_session(site):
    site.configure(session={"scope": "global"}, agents={"entries": {"main": {}, "work": {}}})
    with openclaw.open(site.state) as sessions:
        sessions.append("agent:work:main", user("at work"))
        assert sessions.history("main") == []
        assert [each.key for each in sessions.list(agent="work")] == ["global"]


def test_only_a_users_message_meets_the_reset_policy(site):
    site.configure(session={"resetByChannel": {"irc": {"mode": "idle", "idleMinutes": 60}}})
    with openclaw.open(site.state) as sessions:
        chat, other = sessions.route("irc", "1"), sessions.route("slack", "1")
        with days_ago(1):
            first, lasting = sessions.append(chat, user("old")), sessions.append(other, user("old"))
        assert sessions.append(chat, assistant("late")) == first
        assert sessions.append(chat, user("new")) != first
        assert sessions.append(other, user("new")) == lasting
        assert texts(sessions.history(chat)) == ["new"]
        assert texts(sessions.history(chat, generation=1)) == ["old", "late"]


def test_a_reset_keeps_the_old_conversation(sessions):
    ids = [sessions.append("a", user("first")), sessions.reset("a")]
    sessions.append("a", user("second"))
    ids.append(sessions.reset("a"))
    assert len(set(ids)) == 3
    generations = [texts(sessions.history("a", generation=n)) for n in range(3)]
    assert generations == [[], ["second"], ["first"]]
    assert sessions.search("first")[0].generation == 2
    with pytest.raises(openclaw.NotFoundError):
        sessions.history("a", generation=3)


def test_search_and_list_narrow_down(sessions):
    with days_ago(1):
        sessions.append("trip:1", user("a window seat to Lisbon"))
    sessions.append("trip:2", user("the seat by the window"))
    sessions.append("other", user("nothing"))
    assert len(sessions.search("window seat")) == 2
    assert len(sessions.search("window seat", limit=1)) == 1
    assert [hit.session_key for hit in sessions.search('"window seat"')] == ["agent:main:trip:1"]
    assert sessions.search("lisbon", session="trip:2") == []
    assert [each.key[-1] for each in sessions.list("*:trip:*")] == ["2", "1"]
    assert len(sessions.list(limit=2)) == 2
    assert sessions.list("none") == []


@pytest.fixture(params=["alone", "beside a gateway"])
def listener(request, site):
    """A client that hears of the gateway's changes, if there is a gateway."""
    if request.param == "alone":
        yield None
        return
    with serving(site) as gateway:
        client = gateway.connect()
        client.call("sessions.subscribe")
        yield client


def test_a_deleted_session_comes_back_only_by_restore(sessions, listener):
    for key in ("a", "main"):
        sessions.append(key, user("kept"))
    assert [sessions.delete("a"), sessions.delete("a")] == [True, False]
    if listener:
        listener.event("sessions.changed", reason="delete")
    assert sessions.history("a") == []
    sessions.restore("a")
    assert sessions.history("a") == [user("kept")]
    with pytest.raises(openclaw.InvalidInputError, match="main session"):
        sessions.delete("main")


def test_a_cleanup_causes_no_amnesia(sessions, listener):
    with days_ago(90):
        for name in "abc":
            sessions.append(name, user(f"old {name}"))
    assert (sessions.cleanup(dry_run=True).pruned, len(sessions.list())) == (3, 3)
    assert (sessions.cleanup().pruned, sessions.list()) == (3, [])
    if listener:
        listener.event("sessions.changed", reason="cleanup")
    assert texts(sessions.history("a")) == ["old a"]
    assert sessions.get("a").key == "agent:main:a"
    assert sessions.list() == []
    sessions.append("a", user("new"))
    assert texts(sessions.history("a")) == ["old a", "new"]
    assert sessions.restore("b").sessions == 1
    assert sessions.undo_cleanup().sessions == 1
    assert len(sessions.search("old")) == len(sessions.list()) == 3
    with pytest.raises(openclaw.NotFoundError):
        sessions.restore("b")
    with pytest.raises(openclaw.NotFoundError, match="no cleanup"):
        sessions.undo_cleanup()


def test_a_store_of_nodes_is_read_in_place_and_not_written(site, sessions):
    site.add("main", ["from node"])
    before = contents(site.state)
    assert texts(sessions.history("main")) == ["from node"]
    assert [each.key for each in sessions.list()] == [sessions.get("main").key] == [MAIN]
    assert sessions.search("node")[0].session_key == MAIN
    with pytest.raises(openclaw.StoreError, match="Import it first"):
        sessions.append("main", user("more"))
    assert contents(site.state) == before
    site.imported()
    sessions.append("main", user("more"))
    assert texts(sessions.history("main")) == ["from node", "more"]


def test_archived_and_locked_sessions_are_respected(site, sessions):
    site.add("shelved", archivedAt=1)
    site.add("locked", modelSelectionLocked=True)
    site.imported()
    assert sessions.get("shelved").is_archived
    with pytest.raises(openclaw.InvalidInputError, match="unarchive"):
        sessions.append("shelved", user("no"))
    with pytest.raises(openclaw.InvalidInputError, match="locked"):
        sessions.reset("locked")


def test_a_session_whose_turn_is_running_refuses_writes(site):
    with running_model() as model:
        site.configure(**model.config())
        with serving(site) as gateway, openclaw.open(site.state) as sessions:
            client = gateway.connect()
            sessions.append("main", user("before"), assistant("noted"))
            client.call("chat.send", sessionKey="main", message="hold", idempotencyKey="1")
            eventually(lambda: model.requests)
            assert "noted" in model.last_prompt()
            assert sessions.get("main").is_running
            with pytest.raises(openclaw.BusyError):
                sessions.append("main", user("between"))
            with pytest.raises(openclaw.BusyError):
                sessions.reset("main")
            with pytest.raises(openclaw.InvalidInputError, match="main session"):
                sessions.delete("main")
            sessions.append("other", user("free"))
            model.go.set()
            eventually(lambda: not sessions.get("main").is_running)
            sessions.append("main", user("after"))
            assert client.history("main") == ["before", "noted", "hold", "half", "after"]


def test_threads_and_a_gateway_write_to_one_session_and_lose_nothing(site, sessions):
    sessions.append("main", user("start"))

    def write(name):
        for n in range(40):
            sessions.append("main", user(f"{name} {n}"), assistant(f"re {name} {n}"))
            assert f"{name} {n}" in texts(sessions.history("main"))
        assert sessions.search(f'"re {name} 39"')

    with serving(site) as gateway, ThreadPoolExecutor(4) as pool:
        client = gateway.connect()
        writers = [pool.submit(write, name) for name in "abcd"]
        for n in range(40):
            client.call("chat.inject", sessionKey="main", message=f"g {n}")
        for writer in writers:
            writer.result()
        said = texts(sessions.history("main"))
        assert said == client.history("main", limit=1000)
    for name in "abcdg":
        assert [text for text in said if text.startswith(f"{name} ")] == [f"{name} {n}" for n in range(40)]  # fmt: skip
    assert all(said[n - 1] == text[3:] for n, text in enumerate(said) if text.startswith("re "))


def test_several_first_writers_make_one_store(site):
    def write(n):
        with openclaw.open(site.state) as own:
            own.append("main", user(str(n)))

    with ThreadPoolExecutor(8) as pool, openclaw.open(site.state) as sessions:
        list(pool.map(write, range(8)))
        assert sorted(texts(sessions.history("main"))) == list("01234567")


def test_an_append_outlives_a_kill_right_after_it(site, sessions):
    program = """import openclaw, os, sys
openclaw.open(sys.argv[1]).append("a", {"role": "user", "content": "kept"})
os.kill(os.getpid(), 9)"""
    assert python("-c", program, site.state).returncode == -9
    assert sessions.history("a") == [user("kept")]


def test_a_write_that_fails_half_way_stores_nothing_and_holds_no_lock(sessions):
    flush = WriteBatch.flush

    def interrupted(work):
        flush(work)
        raise KeyboardInterrupt

    with mock.patch.object(WriteBatch, "flush", interrupted), pytest.raises(KeyboardInterrupt):
        sessions.append("a", user("lost"))
    sessions.append("a", user("kept"))
    assert sessions.history("a") == [user("kept")]


def test_a_write_waits_for_another_program_only_so_long(sessions, location, monkeypatch):
    sessions.append("a", user("one"))
    monkeypatch.setattr(limits, "BUSY_WAIT_MS_MAX", 20)
    with open_at(location) as other, other.transaction():
        with pytest.raises(openclaw.BusyError):
            sessions.append("a", user("two"))
        assert sessions.history("a") == [user("one")]


@pytest.mark.parametrize(
    "bad",
    [
        "text",
        [user("in a list")],
        {"content": "no role"},
        {"role": "user"},
        user("half an emoji \ud83d"),
        user([float("nan")]),
        user([b"bytes"]),
        user([{1: "key"}]),
        user([10**5000]),
        user(nested(200)),
        user("x") | {"at": datetime.date.min},
        user("x" * limits.EVENT_BYTES_MAX),
    ],
    ids=range(12),
)
def test_one_bad_message_keeps_the_whole_append_out(sessions, bad):
    sessions.append("a", user("one"))
    with pytest.raises(openclaw.InvalidInputError, match="message"):
        sessions.append("a", user("two"), bad)
    assert sessions.history("a") == [user("one")]


@pytest.mark.parametrize(
    "call",
    [
        lambda s: s.append("a"),
        lambda s: s.append(" ", user("x")),
        lambda s: s.append(None, user("x")),
        lambda s: s.append("k" * 5000, user("x")),
        lambda s: s.append("k" * limits.KEY_CHARS_MAX, user("x")),
        lambda s: s.append(openclaw.Address("agent:work:a", "main", "", "direct"), user("x")),
        lambda s: s.append("agent:main", user("x")),
        lambda s: s.append("agent:nobody:a", user("x")),
        lambda s: s.append("dashboard:incognito-1", user("x")),
        lambda s: s.append("half\ud83d", user("x")),
        lambda s: s.history("a", -1),
        lambda s: s.history("a", "5"),
        lambda s: s.history("a", generation=-1),
        lambda s: s.list(limit=2**70),
        lambda s: s.list(agent="nobody"),
        lambda s: s.list(agent=3),
        lambda s: s.search(" "),
        lambda s: s.search(None),
        lambda s: s.search("a", session="a", agent="main"),
        lambda s: s.route("", "1"),
        lambda s: s.route("irc", ""),
        lambda s: s.route("irc", None),
        lambda s: s.route("irc", "1", kind="room"),
        lambda s: s.route("irc", "1:thread:2"),
        lambda s: s.route("irc", "half\ud83d"),
    ],
)
def test_a_bad_argument_is_a_typed_error(sessions, call):
    with pytest.raises(openclaw.InvalidInputError):
        call(sessions)
    assert sessions.list() == []


def test_what_cannot_be_opened_is_a_typed_error(site):
    site.configure(session={"dmScope": "mian"})
    with pytest.raises(openclaw.ConfigError, match="dmScope"):
        openclaw.open(site.state)
    for path in ("", 7, site.state / "openclaw.json"):
        with pytest.raises(openclaw.InvalidInputError):
            openclaw.open(path)
    with openclaw.open(site.state / "openclaw.json/below") as sessions:
        with pytest.raises(openclaw.StoreError):
            sessions.append("a", user("x"))


def test_a_damaged_database_is_a_typed_error(site):
    with openclaw.open(site.state) as sessions:
        sessions.append("agent:main:findme", user("x"))
    data = site.database.read_bytes()
    pages = [data[start : start + 4096] for start in range(0, len(data), 4096)]
    site.database.write_bytes(b"".join(b"?" * 4096 if b"findme" in p else p for p in pages))
    with openclaw.open(site.state) as sessions:
        for call in (sessions.history, sessions.reset, lambda key: sessions.append(key, user("y"))):
            with pytest.raises(openclaw.StoreError, match="corrupt"):
                call("findme")


def test_closing_frees_the_files_and_ends_all_use(site, sessions):
    sessions.append("a", user("x"))
    sessions.history("a")
    sessions.close()
    assert os.listdir(site.database.parent) == [site.database.name]
    with pytest.raises(openclaw.InvalidInputError, match="closed"):
        sessions.history("a")


def test_importing_the_package_loads_nothing_else():
    program = "import sys, openclaw; print([m for m in sys.modules if 'openclaw.' in m or m == 'msgspec'])"
    assert python("-c", program).stdout == "[]\n"


def test_the_stub_declares_the_public_names():
    stub = ast.parse(Path(openclaw.__file__).with_suffix(".pyi").read_text())
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    declared = {name.asname: node.module for node in imports for name in node.names}
    assert declared.keys() == openclaw._MODULES.keys()
    for name, module in declared.items():
        assert getattr(openclaw, name) is getattr(import_module(module), name)


def test_the_example_runs(site):
    done = python(ROOT / "examples/support_desk.py", site.state)
    assert (done.stderr, done.stdout.splitlines()) == (
        "",
        [
            "Found in agent:main:telegram:direct:1001:",
            "  user: My parcel to Lisbon is late.",
            "  assistant: It arrives on Friday.",
            "After a reset: 0 messages, and 2 in the generation before.",
            "A cleanup would keep 2 of 2 sessions.",
        ],
    )


def test_messages_in_openai_s_format_are_kept_shown_and_given_to_a_model(site, sessions):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "weather", "arguments": '{"city": "Oslo"}'},
    }
    chat = [
        {"role": "user", "content": "Is it cold?"},
        {"role": "assistant", "content": None, "tool_calls": [call], "refusal": None},
        {"role": "tool", "tool_call_id": "c", "content": "-3 C"},
    ]
    sessions.append("notes", *chat)
    assert sessions.history("notes") == chat
    assert '[calls weather {"city":"Oslo"}]' in site.ok("sessions", "show", "notes").out
    with running_model() as model:
        site.configure(**model.config())
        site.ok("agent", "--local", "--session-key", "notes", "-m", "So?")
    asked, answered = model.requests[0][2:4]
    assert (answered["tool_call_id"], answered["content"]) == (asked["tool_calls"][0]["id"], "-3 C")
