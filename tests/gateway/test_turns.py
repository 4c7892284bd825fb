import json

import pytest

from openclaw.client import gateway_lock
from openclaw.store.opening import open_at
from tests.serving import READ, WRITE, dm, eventually
from tests.support import DAY, files_holding, joined, transcript

ANN = "agent:main:irc:direct:ann"
OWNER = {"commands": {"ownerAllowFrom": ["irc:boss"]}}


def said(answer):
    return [reply["text"] for reply in answer["replies"]]


def turn(client, key, message):
    request = client.send(
        "agent", sessionKey=key, message=message, idempotencyKey=f"run{next(client.ids)}"
    )
    assert client.reply(request)["payload"]["status"] == "accepted"
    return client.reply(request)


def held(client, peer="ann"):
    request = client.send("inbound.send", **dm(peer, "hold"))
    client.event("chat", state="delta", sessionKey=f"agent:main:irc:direct:{peer}")
    return request


def write_workspace(site, **texts):
    (site.state / "workspace").mkdir()
    for name, text in texts.items():
        (site.state / f"workspace/{name}.md").write_text(text)


def test_turns_of_a_session_wait_in_order_while_others_go_on(start, model):
    client = start(**model.config()).connect()
    requests = [held(client), *(client.send("inbound.send", **dm("ann", n)) for n in "123")]
    assert said(client.inbound("bob", "hi")) == ["re: hi"]
    model.go.set()
    replies = [said(client.reply(each)["payload"]) for each in requests]
    assert replies == [["half"], ["re: 1"], ["re: 2"], ["re: 3"]]
    assert client.history(ANN) == ["hold", "half", "1", "re: 1", "2", "re: 2", "3", "re: 3"]


def test_a_repeated_message_gets_the_same_reply_from_one_call(start, model):
    client = start(**model.config()).connect()
    requests = [client.send("inbound.send", **dm("ann", "hi", idempotencyKey="1")) for _ in "12"]
    answers = [client.reply(each)["payload"] for each in requests]
    answers.append(client.inbound("ann", "hi", idempotencyKey="1"))
    assert (list(map(said, answers)), len(model.requests)) == ([["re: hi"]] * 3, 1)


def test_with_no_model_a_turn_says_what_to_set_and_keeps_the_message(start):
    client = start().connect()
    assert "models.providers" in said(client.inbound("ann", "hi"))[0]
    assert client.history(ANN) == ["hi"]


def test_a_reply_whose_bridge_has_gone_waits_in_the_outbox(start, model):
    gateway = start(**model.config())
    first = gateway.connect()
    held(first)
    first.socket.close()
    second = gateway.connect()
    model.go.set()
    assert second.event("outbound", to="ann")["text"] == "half"


def test_stop_reset_and_delete_each_end_a_running_turn(start, model):
    client = start(**model.config()).connect()
    requests = [held(client, peer) for peer in ("ann", "bob", "eve")]
    assert client.refused("sessions.patch", key=ANN, archived=True)["code"] == "INVALID_REQUEST"
    assert client.refused("sessions.compact", key=ANN)["retryable"]
    assert said(client.inbound("ann", "/stop")) == ["Stopped."]
    client.inbound("bob", "/new")
    assert client.call("sessions.delete", key="irc:direct:eve")["deleted"]
    assert [said(client.reply(each)["payload"]) for each in requests] == [[], [], []]
    assert (client.history(ANN), client.history("irc:direct:bob")) == (["hold", "half"], [])
    assert [row["hasActiveRun"] for row in client.call("sessions.list")["sessions"]] == [False] * 2


FAULTS = {
    "hangs": lambda handler: handler.server.go.wait(30),
    "refuses": lambda handler: handler.refuse(400, "internal detail"),
    "fails": lambda handler: handler.refuse(500, "internal detail", retry_after_ms="1"),
    "garbage": lambda handler: (handler.begin(), handler.wfile.write(b"data: \xff{<html>\n\n")),
    "breaks off": lambda handler: (handler.begin(), handler.piece("half")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_provider_fails_that_turn_alone(start, site, model, fault):
    client = start(**model.config(timeout=1)).connect()
    model.answer = lambda handler, _: FAULTS[fault](handler)
    assert said(client.inbound("ann", "hi")) == ["⚠️ The model could not answer. Try again later."]
    assert len(model.requests) == (3 if fault == "fails" else 1)
    site.fails("sessions", "compact", ANN, saying="was not compacted")
    model.answer = model.echo
    assert said(client.inbound("ann", "again")) == ["re: again"]
    assert client.history(ANN)[0] == "hi"


def test_no_words_and_no_memory_reach_another_senders_prompt(start, site, model):
    write_workspace(site, SOUL="be kind", MEMORY="the safe code", USER="lives in Oslo")
    client = start(**model.config(), **OWNER).connect()
    client.inbound("ann", "a secret of hers")
    client.inbound("boss", "a secret of his")
    assert ["safe code" in model.last_prompt(), "of hers" in model.last_prompt()] == [True, False]
    group = {"peer": {"kind": "group", "id": "#all"}, "senderId": "boss"}
    for ask in (
        lambda: client.inbound("bob"),
        lambda: client.call("inbound.send", **dm("") | group),
        lambda: turn(client, "irc:direct:eve", "hi"),
    ):
        ask()
        assert [
            word for word in ("kind", "secret", "safe code", "Oslo") if word in model.last_prompt()
        ] == ["kind"]


def test_near_the_limit_a_turn_saves_notes_and_compacts_first(start, site, model):
    client = start(**model.config(window=4000), **OWNER).connect()
    for number in range(6):
        client.inbound("boss", f"<{number}>" + "word " * 300)
    assert "the summary" in model.last_prompt()
    assert "<0>" not in model.last_prompt()
    assert len(client.history("main")) == 12
    assert "- a note" in next((site.state / "workspace/memory").iterdir()).read_text()


def test_an_overflow_compacts_and_parts_no_call_from_its_result(start, site, model):
    key, lines = site.add("main", []), transcript("id0", [])
    for number in range(8):
        call = {"type": "toolCall", "id": f"c{number}", "name": "read", "arguments": {}}
        result = {"role": "toolResult", "toolCallId": f"c{number}", "content": "x " * 400}
        for message in (
            {"role": "user", "content": "go"},
            {"role": "assistant", "content": [call]},
            result,
        ):
            lines.append(
                json.dumps({"type": "message", "id": str(len(lines)), "message": message}).encode()
            )
    site.write("id0.jsonl", joined(lines))

    def answer(handler, messages):
        if len(messages) > 12:
            handler.refuse(400, "maximum context length exceeded")
        else:
            model.echo(handler, messages)

    model.answer = answer
    assert turn(start(**model.config()).connect(), key, "hi")["ok"]
    assert "the summary" in model.last_prompt()
    calls = [call["id"] for message in model.requests[-1] for call in message.get("tool_calls", [])]
    assert calls == [m["tool_call_id"] for m in model.requests[-1] if m["role"] == "tool"] != []


def test_an_incognito_message_is_in_no_file_and_only_admins_see_it(start, site, model):
    gateway = start(**model.config(window=4000))
    admin, other = gateway.connect(), gateway.connect(scopes=[READ, WRITE])
    other.call("sessions.subscribe")
    key = admin.call("sessions.create", incognito=True)["key"]
    for _ in range(6):
        assert turn(admin, key, "whisper " * 200)["ok"]
    child = admin.call("sessions.create", parentSessionKey=key, fork=True)["key"]
    assert (sorted(admin.keys()), other.keys()) == (sorted([key, child]), [])
    assert other.refused("chat.history", sessionKey=key)["code"] == "FORBIDDEN"
    assert other.events("chat") + other.events("agent") + other.events("sessions.changed") == []
    audit = site.state / "audit/audit.jsonl"
    eventually(lambda: audit.exists() and audit.read_text().count("sessionHmac") == 6)
    assert files_holding(site.state.parent, "whisper") + files_holding(site.state.parent, key) == []
    gateway.process.terminate()
    gateway.process.wait()
    assert start().connect().keys() == []


def test_the_commands_of_a_conversation(start, site, model, tmp_path):
    client = start(**model.config(), **OWNER).connect()
    secret = "sk-" + "a1" * 12
    assert site.ok("agent", "--agent", "main", "-m", f"key {secret}").out == f"re: key {secret}\n"
    site.fails("agent", "--agent", "main", "-m", " /COMPACT now", saying="sessions compact")
    assert "mock/one" in said(client.inbound("boss", "/status"))[0]
    tail = site.ok("sessions", "tail").out
    assert ["mock/one done" in tail, secret in tail] == [True, False]
    site.ok(
        "sessions",
        "export-trajectory",
        "--session-key",
        "main",
        "--workspace",
        tmp_path,
        "--output",
        "bug",
    )
    bundle = tmp_path / ".openclaw/trajectory-exports/bug"
    assert "prompts.json" in files_holding(bundle, "key [redacted]")
    assert files_holding(bundle, secret) + files_holding(bundle, str(site.state)) == []
    assert said(client.inbound("ann", "/export-trajectory")) == []
    assert said(client.inbound("boss", "/export-trajectory own")) == [
        "Exported to .openclaw/trajectory-exports/own"
    ]
    assert "Compacted" in site.ok("sessions", "compact", "main").out
    client.inbound("boss", "after")
    assert ["the summary" in model.last_prompt(), secret in model.last_prompt()] == [True, False]


def test_tail_follows(start, site, model):
    client = start(**model.config()).connect()
    client.inbound("ann")
    log = site.state.with_name("tail.log")
    with log.open("wb") as out, site.spawn("sessions", "tail", "--follow", stdout=out) as tail:
        for turns in (1, 2):
            eventually(lambda: log.read_text().count("session.ended") == turns)  # noqa: B023
            client.inbound("ann")
        tail.terminate()
    assert tail.returncode == 0


def test_a_local_turn_needs_no_gateway_and_leaves_none(site, model):
    site.configure(**model.config())
    assert site.ok("agent", "--local", "--agent", "main", "-m", "hi").out == "re: hi\n"
    assert "re: hi" in site.ok("sessions", "show", "main").out
    assert gateway_lock.find(str(site.state)) is None


def test_a_purge_answers_the_requests_that_wait_in_its_session(start, site, model):
    client = start(**model.config()).connect()
    requests = [held(client), client.send("inbound.send", **dm("ann", "queued secret"))]
    client.inbound("bob")
    site.ok("sessions", "purge", ANN, "--yes")
    assert [said(client.reply(each)["payload"]) for each in requests] == [[], []]
    assert files_holding(site.state, "queued secret") == []


def test_a_turn_for_a_peer_runs_in_that_peers_session(start, site, model):
    client = start(**model.config(), **OWNER).connect()
    client.inbound("boss", "my pin")
    site.ok("agent", "--agent", "main", "--to", "ann", "--channel", "irc", "--deliver", "-m", "hi")
    assert (client.event("outbound")["sessionKey"], "my pin" in model.last_prompt()) == (ANN, False)
    site.fails("agent", "--session-key", "notes", "--deliver", "-m", "hi", saying="deliver needs")


@pytest.mark.parametrize(("mode", "is_cut"), [("off", False), ("cache-ttl", True)])
def test_old_tool_results_are_pruned_from_the_prompt_only(start, site, model, mode, is_cut):
    key, lines, output = (
        site.add("main", []),
        transcript("id0", []),
        "x" * 9000 + "middle" + "x" * 9000,
    )
    call = {"type": "toolCall", "id": "c", "name": "read", "arguments": {}}
    chat = [
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": "done", "timestamp": 1},
    ]
    result = {"role": "toolResult", "toolCallId": "c", "toolName": "read", "content": output}
    for message in (chat[0], {"role": "assistant", "content": [call]}, result, *chat * 4):
        lines.append(
            json.dumps({"type": "message", "id": str(len(lines)), "message": message}).encode()
        )
    site.write("id0.jsonl", joined(lines))
    config = model.config(
        window=12_000, contextPruning={"mode": mode}, compaction={"enabled": False}
    )
    client = start(**config).connect()
    assert turn(client, key, "hi")["ok"]
    assert ("middle" not in model.last_prompt(), output in client.history(key)) == (is_cut, True)


def test_trajectories_expire_and_the_conversation_stays(start, site, model):
    client = start(**model.config()).connect()
    client.inbound("ann", "hi")
    for days_ahead, is_kept in ((-1, True), (1, False)):
        with open_at(site.location) as store:
            store.trajectories.expire(site.now + days_ahead * DAY)
        assert ("session.ended" in site.ok("sessions", "tail").out) == is_kept
    assert client.history(ANN) == ["hi", "re: hi"]
