import json

from openclaw.store.opening import open_at
from openclaw.store.search import indexing
from tests.serving import eventually, use
from tests.support import MAIN


def keys(client, query, **params):
    found = client.call("sessions.search", query=query, **params)
    assert not found.get("indexing")
    return [hit["sessionKey"] for hit in found["results"]]


def test_what_was_just_said_is_found_also_after_a_reset(start):
    client = start().connect()
    key = client.inbound("ann", "我把会话存在磁盘上", reply=False)["sessionKey"]
    (hit,) = client.call("sessions.search", query="磁盘")["results"]
    assert (hit["sessionKey"], hit["role"], hit["highlights"]) == (key, "user", [[6, 8]])
    client.call("sessions.reset", key=key)
    assert client.call("sessions.search", query="会")["results"][0]["generation"] == 1
    client.call("sessions.delete", key=key)
    assert keys(client, "会") == []


def test_filters_and_refusals(start):
    client = start(agents={"entries": {"main": {}, "work": {}}}).connect()
    hidden = client.call("sessions.create", incognito=True)["key"]
    for key in (MAIN, "agent:main:b", "agent:work:main", hidden):
        client.call("sessions.patch", key=key)
        client.call("chat.inject", sessionKey=key, message="plum")
    assert sorted(keys(client, "plum")) == ["agent:main:b", MAIN]
    assert keys(client, "plum", agentId="work") == ["agent:work:main"]
    assert (
        keys(client, "plum", sessionKeys=["main"]) == keys(client, "plum", match="*:main") == [MAIN]
    )
    assert keys(client, "plum", sessionKeys=[hidden]) == keys(client, "plum", until=5) == []
    assert keys(client, '"*( NEAR') == keys(client, "?") == []
    both = client.refused("sessions.search", query="plum", sessionKeys=[MAIN, "agent:work:main"])
    assert "several agents" in both["message"]


def test_imported_history_is_indexed_in_the_background_and_removed_history_taken_out(
    site, start, location
):
    for number in range(30):
        site.add(f"hook:{number}", [f"word{number} {'filler ' * 900}"] * 20)
    client = start().connect()
    with open_at(location) as store:
        eventually(lambda: not store.search.is_behind())
        assert keys(client, "word7", limit=1) == ["agent:main:hook:7"]
        assert client.call("sessions.search", query="filler")["truncated"]
        client.call("sessions.delete", key="hook:7")
        eventually(lambda: not store.search.has_stale())
    assert keys(client, "word7") == []


def test_the_command_has_the_gateway_catch_up(site, start):
    client = start().connect()
    client.inbound("ann", "quince " * 30_000, reply=False)
    assert len(site.ok("sessions", "search", "quince", "--json").json["results"]) == 1


def test_the_tool_finds_a_packed_child_and_says_when_it_settles_for_some_words(site, start, model):
    site.add("irc:direct:ann")
    child = site.add("subagent:a", ["the parcel left"], 40, spawnedBy="agent:main:irc:direct:ann")
    site.add("subagent:b", ["the parcel came"], 40, spawnedBy=MAIN)
    with open_at(site.imported().location) as store:
        indexing.catch_up(store)
    site.cleanup()
    client = start(**model.config()).connect()
    answer = client.inbound("ann", use("sessions_search", query="parcels zebra", sessionKey=child))
    found = json.loads(answer["replies"][0]["text"])
    assert [(hit["sessionKey"], hit["packed"]) for hit in found["results"]] == [(child, True)]
    assert "No message has all" in found["note"]
    answer = client.inbound("ann", use("sessions_search", query="parcels"))
    assert ("parcel left" in str(answer), "parcel came" in str(answer)) == (True, False)


def test_the_question_itself_does_not_keep_the_tool_from_settling_for_some_words(start, model):
    client = start(**model.config()).connect()
    client.inbound("ann", "the parcel comes on Friday", reply=False)
    answer = client.inbound("ann", use("sessions_search", query="parcel delivery date"))
    found = json.loads(answer["replies"][0]["text"])["results"]
    assert [hit["snippet"] for hit in found] == ["the parcel comes on Friday"]
