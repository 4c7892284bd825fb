import json

import pytest

from tests.serving import eventually, use
from tests.support import MAIN, files_holding

OWNED = {"commands": {"ownerAllowFrom": ["irc:ann"]}}
EVERYTHING = {"tools": {"sessions": {"visibility": "agent"}}}


def result(client, tool, peer="ann", **arguments):
    return json.loads(client.inbound(peer, use(tool, **arguments))["replies"][0]["text"])


def children(client):
    return [row for row in client.call("sessions.list")["sessions"] if row.get("spawnedBy")]


def test_list_history_and_search(start, model):
    client = start(**model.config(), **OWNED, **EVERYTHING).connect()
    key = client.inbound("bob", "the plum key is sk-abcdefghijklmnopqrstuvwx")["sessionKey"]
    for number in range(5):
        client.inbound("bob", f"note {number} " + "x" * 5000, reply=False)
    listed = result(client, "sessions_list", kinds=["other"], limit=1, includeDerivedTitles=True)
    assert [(row["key"], row["derivedTitle"]) for row in listed["sessions"]] == [
        (key, "the plum key is [redacted]")
    ]
    assert result(client, "sessions_list", kinds=["main"])["sessions"][0]["key"] == MAIN
    page = result(client, "sessions_history", sessionKey=key, limit=2, offset=1)
    assert [each["content"][:6] for each in page["messages"]] == ["note 2", "note 3"]
    assert (page["nextOffset"], page["contentTruncated"], page["totalMessages"]) == (3, True, 7)
    client.call("sessions.reset", key=key)
    hit = result(client, "sessions_search", query="plum", sessionKey=key, limit=1)["results"][0]
    around = result(
        client,
        "sessions_history",
        sessionKey=hit["sessionId"],
        sessionId=hit["sessionId"],
        messageId=hit["messageId"],
        limit=2,
    )
    assert around["contentRedacted"]
    assert hit["messageId"] in [each["id"] for each in around["messages"]]
    assert "abcdefghij" not in json.dumps(model.requests[1:])


def test_a_result_is_bounded(start, model):
    client = start(**model.config(), **OWNED, **EVERYTHING).connect()
    for _ in range(40):
        key = client.inbound("bob", "语" * 3000, reply=False)["sessionKey"]
    page = result(client, "sessions_history", sessionKey=key)
    assert page["droppedMessages"]
    assert 60_000 < len(model.requests[-1][-1]["content"].encode()) <= 80 * 1024


def test_a_hidden_session_and_an_absent_one_look_alike(start, model):
    client = start(**model.config()).connect()
    answer = client.inbound("bob", "secret")
    names = (answer["sessionKey"], answer["sessionId"], "irc:direct:nobody", "agent:none:main")
    refusals = [result(client, "sessions_history", sessionKey=name) for name in names]
    assert refusals == [refusals[0] | {"status": "forbidden"}] * 4
    assert result(client, "sessions_history", sessionKey="current", limit="x")["status"] == "error"
    assert result(client, "exec")["status"] == "forbidden"


def test_status_shows_and_changes_the_model(start, model):
    config = model.config()
    config["models"]["providers"]["mock"]["models"].append({"id": "two"})
    client = start(**config).connect()
    assert "Model: mock/two" in result(client, "session_status", model="two")["statusText"]
    assert result(client, "session_status", model="else/where")["status"] == "error"
    assert "Model: mock/one" in result(client, "session_status", model="default")["statusText"]


def test_a_sub_agent_has_no_tools_and_its_result_reaches_the_chat(start, model):
    client = start(**model.config()).connect()
    spawned = result(client, "sessions_spawn", task="hold on", label="job")
    model.go.set()
    letter = client.event("outbound")
    assert (letter["to"], spawned["childSessionKey"] in letter["text"]) == ("ann", True)
    assert letter["text"].endswith("half")
    assert [row["label"] for row in children(client)] == ["job"]
    listed = result(client, "sessions_list")["sessions"]
    assert listed[0]["childSessions"] == [listed[1]["key"]] == [spawned["childSessionKey"]]
    reply = result(client, "sessions_send", label="job", message=use("sessions_list"))["reply"]
    assert json.loads(reply)["status"] == "forbidden"
    assert result(client, "sessions_list", peer="bob")["count"] == 1


def test_children_are_limited_and_stop_with_their_parent(start, model):
    client = start(**model.config(subagents={"maxChildrenPerAgent": 2})).connect()
    statuses = [result(client, "sessions_spawn", task="hold")["status"] for _ in range(3)]
    assert statuses == ["accepted", "accepted", "forbidden"]
    assert result(client, "sessions_spawn", task="x", agentId="work")["status"] == "forbidden"
    assert client.inbound("ann", "/stop")["replies"][0]["text"] == "Stopped."
    eventually(lambda: [row["status"] for row in children(client)] == ["killed"] * 2)
    assert client.events("outbound") == []


def test_a_parent_hears_of_a_child_that_someone_else_has_stopped(start, model):
    client = start(**model.config()).connect()
    child = result(client, "sessions_spawn", task="hold")["childSessionKey"]
    client.call("chat.abort", sessionKey=child)
    assert client.event("outbound")["text"].endswith("Failed: the run was aborted")


def test_a_parent_s_next_turn_hears_of_a_child_that_a_crash_has_ended(start, model):
    gateway = start(**model.config())
    child = result(gateway.connect(), "sessions_spawn", task="hold")["childSessionKey"]
    gateway.kill()
    start().kill()  # The child has gone on once, and is not resumed again.
    start().connect().inbound("ann", "any news?")
    assert f"{child} was cut short" in json.dumps(model.requests[-1])


def test_an_operator_s_fork_of_a_dm_is_out_of_its_reach_and_a_purge_names_it(start, model, site):
    client = start(**model.config()).connect()
    key = client.inbound("ann", "hello")["sessionKey"]
    fork = client.call("sessions.create", parentSessionKey=key, fork=True)["key"]
    assert result(client, "sessions_history", sessionKey=fork)["status"] == "forbidden"
    assert fork in site.ok("sessions", "purge", key, "--yes").out


def test_depth_is_bounded(start, model):
    client = start(**model.config(subagents={"maxSpawnDepth": 2})).connect()
    task = "the end"
    for _ in range(3):
        task = use("sessions_spawn", task=task)
    client.inbound("ann", task)
    eventually(lambda: any("not on offer" in each["text"] for each in client.events("outbound")))
    assert len(children(client)) == 2


def test_a_fork_knows_the_conversation_and_may_be_deleted_afterwards(start, model, site):
    client = start(**model.config()).connect()
    client.inbound("ann", "my cat is grey")
    child = result(client, "sessions_spawn", task="task", context="fork", cleanup="delete")[
        "childSessionKey"
    ]
    client.event("outbound")
    (asked,) = (each for each in model.requests if "You are a sub-agent" in each[0]["content"])
    assert "my cat is grey" in json.dumps(asked)
    eventually(lambda: not children(client))
    assert [each["key"] for each in site.removed()] == [child]


def test_send_waits_or_is_answered_later(start, model):
    two = model.config()
    two["agents"]["entries"] = {"main": {}, "work": {}}
    tools = {"sessions": {"visibility": "all"}, "agentToAgent": {"enabled": True}}
    client = start(**two, tools=tools).connect()
    assert result(client, "sessions_send", agentId="work", message="ping")["reply"].endswith("ping")
    (sent, _) = client.call("chat.history", sessionKey="agent:work:main")["messages"]
    assert sent["provenance"]["kind"] == "inter_session"
    assert client.events("outbound") == []
    assert (
        result(client, "sessions_send", agentId="work", message="later", timeoutSeconds=0)["status"]
        == "accepted"
    )
    assert client.event("outbound")["text"].endswith("later")
    assert result(client, "sessions_send", sessionKey="current", message="x")["status"] == "error"


def test_sessions_cannot_keep_each_other_busy(start, model):
    def always_send(handler, messages):
        if messages[-1]["role"] == "tool":
            handler.say("done")
        else:
            handler.call(
                "sessions_send", '{"sessionKey":"current","message":"again","timeoutSeconds":0}'
            )

    model.answer = always_send
    client = start(**model.config(), messages={"queue": {"cap": 100}}).connect()
    key = client.inbound("ann", "go")["sessionKey"]
    # The person's turn, then one for each message and one for its answer.
    eventually(lambda: len(model.requests) == 2 * (1 + 2 * 25))
    eventually(lambda: client.call("sessions.list")["sessions"][0]["status"] == "done")
    assert client.history(key, limit=1000).count("again") == 25


def test_incognito_children_stay_in_memory_and_nothing_is_sent_out(start, model, site):
    client = start(**model.config(), **EVERYTHING).connect()
    client.inbound("bob", "hello")
    key = client.call("sessions.create", incognito=True)["key"]
    sending = use("sessions_send", sessionKey="irc:direct:bob", message="quinceberry")
    for name, text in (("a", sending), ("b", use("sessions_spawn", task="quinceberry"))):
        client.call("chat.send", sessionKey=key, message=text, idempotencyKey=name)
        client.event("chat", runId=name, state="final")
    eventually(lambda: any("From the session" in (each or "") for each in client.history(key)))
    assert [row["incognito"] for row in children(client)] == [True]
    assert files_holding(site.state, "quinceberry") == []


@pytest.mark.parametrize(
    ("tools", "offered"),
    [
        (
            {"profile": "minimal", "alsoAllow": ["sessions_list"]},
            ["sessions_list", "session_status"],
        ),
        ({"deny": ["SESSIONS_*"]}, ["session_status"]),
        ({"allow": ["exec"]}, []),
        ({"profile": "coding", "deny": ["group:sessions"]}, []),
        ({"byProvider": {"mock": {"profile": "minimal"}}}, ["session_status"]),
        ({"toolsBySender": {"id:x": {"allow": ["sessions_search"]}}}, ["sessions_search"]),
    ],
)
def test_the_tool_policy_holds(start, model, tools, offered):
    client = start(**model.config(), tools=tools).connect()
    assert result(client, "sessions_spawn", task="x")["status"] == "forbidden"
    assert model.tools == offered


def test_a_server_that_refuses_tools_still_answers(start, model):
    def without_tools(handler, messages):
        if handler.tools:
            handler.refuse(400, "library/gemma:2b does not support tools")
        else:
            model.echo(handler, messages)

    model.answer = without_tools
    client = start(**model.config()).connect()
    assert [client.inbound("ann", text)["replies"][0]["text"] for text in "ab"] == [
        "re: a",
        "re: b",
    ]
    assert len(model.requests) == 3
