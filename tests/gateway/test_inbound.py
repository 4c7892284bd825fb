import pytest

from tests.serving import dm, serving
from tests.support import MAIN

LINKS = {"identityLinks": {"ann": ["irc:1", "discord:D2"]}}
MODELS = {"providers": {"acme": {"models": [{"id": "small"}, {"id": "enormous-2"}]}}}


def group(text, sender="1", **fields):
    return {
        "channel": "irc",
        "peer": {"kind": "group", "id": "#Room"},
        "senderId": sender,
        "text": text,
        **fields,
    }


def replies(answer):
    return [reply["text"] for reply in answer["replies"]]


def test_only_the_owner_shares_the_main_session(start):
    client = start(commands={"ownerAllowFrom": ["irc:1"]}, session=LINKS).connect()
    senders = [
        ("irc", "1"),
        ("discord", "d2"),
        ("irc", "2"),
        ("discord", "1"),
        ("discord", "irc:1"),
    ]
    keys = [client.inbound(peer, channel=channel)["sessionKey"] for channel, peer in senders]
    assert keys[:2] == [MAIN, MAIN]
    assert keys[2:] == [f"agent:main:{channel}:direct:{peer}" for channel, peer in senders[2:]]
    threaded = client.call("inbound.send", **group("hi", threadId="T1"))
    assert threaded["sessionKey"] == "agent:main:irc:group:#room:thread:t1"


def test_a_binding_chooses_the_agent_and_its_store(start, site):
    bindings = [{"agentId": "work", "match": {"channel": "slack"}}]
    client = start(agents={"entries": {"main": {}, "work": {}}}, bindings=bindings).connect()
    key = client.inbound("U1", channel="Slack")["sessionKey"]
    assert site.keys("--agent", "work") == [key] == ["agent:work:slack:direct:u1"]


def test_a_repeat_stores_nothing_also_after_a_restart(site):
    for _ in range(2):
        with serving(site) as gateway:
            client = gateway.connect()
            requests = [
                client.send("inbound.send", **dm("ann", idempotencyKey="1")) for _ in range(3)
            ]
            answers = [client.reply(each)["payload"] for each in requests]
            assert answers == [answers[0] | {"isNew": True}] * 3
            assert client.history(answers[0]["sessionKey"]) == ["hello"]
            assert client.inbound("bob", idempotencyKey="1")["sessionKey"].endswith("bob")


def test_reset_commands(start, site):
    client = start(models=MODELS).connect()
    first = client.inbound("ann", "before", reply=False)
    key = first["sessionKey"]
    client.call("sessions.patch", key=key, label="kept", sendPolicy="allow")
    answer = client.inbound("ann", " /NEW ")
    assert (answer["isNew"], replies(answer), client.history(key)) == (
        True,
        ["✅ New session started."],
        [],
    )
    assert answer["replies"][0] | {"text": ""} == {
        "text": "",
        "channel": "irc",
        "accountId": "default",
        "to": "ann",
    }
    assert answer["sessionId"] != first["sessionId"]
    assert [
        b"before" in line or b"/NEW" in line for line in site.export(key, "--generation", 1)
    ] == [False, True, True]
    assert replies(client.inbound("ann", "/new enormous what now?", reply=False)) == []
    (row,) = client.call("sessions.list")["sessions"]
    assert (row["label"], row["sendPolicy"], row["model"]) == ("kept", "allow", "enormous-2")
    client.inbound("ann", "/newer things")
    assert client.history(key) == ["what now?", "/newer things"]
    assert replies(client.inbound("ann", "/reset")) == ["✅ Session reset."]


def test_no_accepted_notice_is_dropped(start):
    client, notices = start().connect(), [f"{n:04}" * 1000 for n in range(25)]
    for text in (*notices, notices[0]):
        client.call("wake", mode="next-heartbeat", text=text)
    assert client.refused("wake", mode="next-heartbeat", text="one more")["retryable"]
    assert client.call("sessions.patch", key=MAIN)["entry"]["pendingNotices"] == notices


def test_a_stale_session_is_reset_by_the_message_that_it_keeps(start, site):
    key = site.add("irc:direct:ann", ["yesterday"], days_old=1)
    locked = site.add("irc:direct:bob", ["yesterday"], days_old=1, modelSelectionLocked=True)
    client = start(session={"reset": {"mode": "idle", "idleMinutes": 60}}).connect()
    client.call("wake", mode="now", text="a notice", sessionKey=key)
    client.call("chat.inject", sessionKey=key, message="an aside")
    assert client.call("sessions.patch", key=key)["entry"]["pendingNotices"] == ["a notice"]
    assert client.inbound("ann", "today")["isNew"]
    assert not client.inbound("ann", "again")["isNew"]
    assert client.history(key) == ["today", "again"]
    assert "pendingNotices" not in client.call("sessions.patch", key=key)["entry"]
    assert not client.inbound("bob", "/new")["isNew"]
    assert client.history(locked) == ["yesterday"]


def test_who_is_admitted(start):
    channels = {
        "irc": {
            "allowFrom": ["1"],
            "groupPolicy": "allowlist",
            "accounts": {"shop": {"allowFrom": ["*"]}},
        },
        "sms": {"dmPolicy": "pairing"},
    }
    client = start(channels=channels).connect()
    messages = [
        dm("1"),
        dm("2"),
        dm("2", accountId="shop"),
        dm("2", channel="sms"),
        dm("2", channel="other"),
    ]
    messages += [group("hi"), group("hi", "2"), group("hi", "")]
    admitted = [client.reply(client.send("inbound.send", **each))["ok"] for each in messages]
    assert admitted == [True, False, True, False, True, True, False, False]
    assert len(client.keys()) == 4


def test_a_command_from_someone_who_may_not_give_it_is_just_a_message(start):
    client = start(commands={"ownerAllowFrom": ["irc:1"]}).connect()
    answer = client.call("inbound.send", **group("/new", "2"))
    assert (answer["replies"], client.history(answer["sessionKey"])) == ([], ["/new"])
    assert replies(client.call("inbound.send", **group("/new", "1")))
    assert replies(client.inbound("2", "/new"))
    assert not replies(client.inbound("2", "/send off"))


def test_send_policy(start):
    policy = {"rules": [{"action": "deny", "match": {"channel": "irc"}}]}
    client = start(commands={"ownerAllowFrom": ["1"]}, session={"sendPolicy": policy}).connect()
    assert not replies(client.inbound("1", "/new"))
    assert (
        "policy"
        in client.refused("chat.send", sessionKey="main", message="x", idempotencyKey="1")[
            "message"
        ]
    )
    client.inbound("1", "/send on")
    assert replies(client.inbound("1", "/new"))


def test_a_rule_for_dms_holds_for_a_sender_who_may_not_move_the_route(start, model):
    policy = {"rules": [{"action": "deny", "match": {"chatType": "direct"}}]}
    client = start(
        **model.config(),
        channels={"irc": {"allowFrom": ["1", "*"]}},
        session={"dmScope": "main", "sendPolicy": policy},
    ).connect()
    assert replies(client.inbound("2", "hello")) == []
    assert client.history("main") == ["hello", "re: hello"]


def test_docked_replies_wait_in_the_outbox_until_acknowledged(site):
    site.configure(session=LINKS)
    with serving(site) as gateway:
        client = gateway.connect()
        assert replies(client.inbound("2", "/dock-discord"))[0].startswith("Cannot dock to discord")
        assert replies(client.inbound("1", "/dock_discord")) == ["Docked replies to discord."]
        assert replies(client.inbound("1", "/dock-discord")) == ["Already docked to discord."]
        assert replies(client.inbound("1", "/new")) == []
        letter = client.event("outbound")
        assert (letter["channel"], letter["to"], letter["text"]) == (
            "discord",
            "D2",
            "✅ New session started.",
        )
    with serving(site) as gateway:
        assert gateway.connect(scopes=["operator.read"]).events("outbound") == []
        client = gateway.connect()
        assert client.event("outbound") == letter
        assert client.call("outbound.ack", id=letter["id"])["acked"] == 1
        assert gateway.connect().events("outbound") == []
        client.inbound("1", "/dock-irc")
        assert replies(client.inbound("1", "/new"))


@pytest.mark.parametrize(
    "message",
    [
        dm(" "),
        dm("1:thread:2"),
        dm("x" * 600),
        dm("1", " "),
        dm("1", channel="a:direct"),
        {"channel": "irc", "text": "x"},
    ],
)
def test_a_message_with_no_safe_route_is_refused(start, message):
    client = start().connect()
    assert client.refused("inbound.send", **message)["code"] == "INVALID_REQUEST"
    assert client.keys() == []


@pytest.mark.parametrize("peer", ["\u212aate", "\ud83d"])
def test_an_id_that_could_pass_for_another_is_refused(start, peer):
    assert "pass for another" in start().connect().refused("inbound.send", **dm(peer))["message"]


def test_an_owners_id_has_the_spellings_of_any_list(start):
    client = start(commands={"ownerAllowFrom": ["tg:7", "discord:user:5"]}).connect()
    senders = [("7", "telegram"), ("5", "discord"), ("user:5", "discord")]
    keys = [client.inbound(peer, channel=channel)["sessionKey"] for peer, channel in senders]
    assert [key == "agent:main:main" for key in keys] == [True, True, False]


def test_a_message_sent_after_a_delete_stays(start):
    client = start().connect()
    key = client.inbound("ann", "before")["sessionKey"]
    deleting = client.send("sessions.delete", key=key)
    client.inbound("ann", "after")
    assert (client.reply(deleting)["ok"], client.history(key)) == (True, ["after"])


def test_a_session_that_returns_does_not_share_a_label(start):
    client = start(session={"maintenance": {"maxEntries": 1, "mode": "warn"}}).connect()
    first, second = (client.inbound(peer)["sessionKey"] for peer in ("ann", "bob"))
    client.call("sessions.patch", key=first, label="X")
    client.inbound("bob")
    client.call("sessions.cleanup", enforce=True)
    client.call("sessions.patch", key=second, label="X")
    client.inbound("ann")
    assert client.call("sessions.resolve", label="X")["key"] == second


def test_subscribers_hear_of_a_message_that_takes_no_turn(start):
    client = start().connect()
    key = client.inbound("ann", reply=False)["sessionKey"]
    client.call("sessions.subscribe")
    client.inbound("ann", reply=False)
    assert client.event("sessions.changed", reason="message")["sessionKey"] == key
