"""Who is admitted on a configured channel, and who gets a turn."""

import pytest

import openclaw
from openclaw import clock, limits
from tests.gateway.test_turns import said
from tests.serving import READ, dm


def in_group(group, sender, text="hello", channel="telegram", **fields):
    peer = {"kind": "group" if channel == "telegram" else "channel", "id": group}
    return {"channel": channel, "peer": peer, "senderId": sender, "text": text, **fields}


def outcome(client, message):
    reply = client.reply(client.send("inbound.send", **message))
    if reply["ok"]:
        return "answered" if reply["payload"]["replies"] else "stored"
    assert reply["error"]["code"] == "FORBIDDEN"
    return "pairing" if "pairingCode" in reply["error"].get("details", {}) else "refused"


def test_rules_of_groups_topics_guilds_and_mentions(start, model):
    topics = {"7": {"requireMention": False, "allowFrom": ["3"]}}
    telegram = {"allowFrom": ["accessGroup:staff"], "groups": {"-1": {"topics": topics}}}
    guild = {"roles": ["r1"], "channels": {"c1": {}, "c2": {"enabled": False}}}
    client = start(
        **model.config(),
        accessGroups={"staff": {"type": "message.senders", "members": {"telegram": ["1"]}}},
        messages={"groupChat": {"mentionPatterns": [r"\bclaw\b"]}},
        channels={
            "telegram": telegram,
            "discord": {"guilds": {"g": guild}, "dm": {"enabled": False}},
        },
    ).connect()
    member = {"channel": "discord", "guildId": "g", "memberRoleIds": ["r1"], "wasMentioned": True}
    cases = [
        (dm("1", channel="telegram"), "answered"),
        (dm("2", channel="telegram"), "pairing"),
        (dm("2", channel="discord"), "refused"),
        (dm("2", channel="irc"), "answered"),
        (in_group("-1", "1"), "stored"),
        (in_group("-1", "1", "Claw, hello"), "answered"),
        (in_group("-1", "1", wasMentioned=True), "answered"),
        (in_group("-1", "1", "/status@claw_bot"), "answered"),
        (in_group("-1", "2", wasMentioned=True), "refused"),
        (in_group("-2", "1", wasMentioned=True), "refused"),
        (in_group("-1", "3", threadId="7"), "answered"),
        (in_group("-1", "1", threadId="7"), "refused"),
        (in_group("c1", "5", **member), "answered"),
        (in_group("c2", "5", **member), "refused"),
        (in_group("c3", "5", **member), "refused"),
        (in_group("c1", "5", **member | {"memberRoleIds": []}), "refused"),
        (in_group("c1", "5", **member | {"guildId": "other"}), "refused"),
    ]
    assert [(message, outcome(client, message)) for message, _ in cases] == cases


def test_pairing_on_each_store(start, site, anywhere, model):
    session = {"store": anywhere.url} if anywhere.url else {}
    channels = {"telegram": {"bridge": False, "accounts": {"a": {}, "b": {}}}}
    served = start(**model.config(), session=session, channels=channels)
    client = served.connect()

    def write(peer, account="a"):
        return dm(peer, "hi", channel="telegram", accountId=account)

    first, again = (client.refused("inbound.send", **write("1"))["details"] for _ in "12")
    assert (first["pairingCode"], first["isNewRequest"]) == (again["pairingCode"], True)
    assert not again["isNewRequest"]
    others = [
        outcome(client, write(str(peer))) for peer in range(2, limits.PAIRING_REQUESTS_MAX + 2)
    ]
    assert others == ["pairing", "pairing", "refused"]
    listed = site.ok("pairing", "list", "telegram", "--json").json["requests"]
    assert [each["id"] for each in listed] == ["1", "2", "3"]
    assert served.connect(scopes=[READ]).refused("pairing.list")["code"] == "FORBIDDEN"
    assert client.keys() == []

    site.fails("pairing", "approve", "discord", first["pairingCode"], saying="no request")
    site.ok("pairing", "approve", "Telegram", first["pairingCode"])
    client.call("pairing.approve", channel="telegram", code=listed[1]["code"])
    client.call("pairing.dismiss", channel="telegram", code=listed[2]["code"])
    assert client.call("pairing.list")["requests"] == []
    served.stop()
    client = start().connect()
    assert [outcome(client, write(peer)) for peer in "123"] == ["answered", "answered", "pairing"]
    assert outcome(client, write("1", "b")) == "pairing"
    assert outcome(client, in_group("-1", "1", accountId="a", wasMentioned=True)) == "refused"

    site.ok("pairing", "revoke", "telegram", "1")
    assert outcome(client, write("1")) == "pairing"
    assert "telegram:2" in site.ok("pairing", "list", "--approved").out


def test_a_code_lasts_an_hour(start, site, monkeypatch):
    client = start(channels={"irc": {}}).connect()
    code = client.refused("inbound.send", **dm("ann"))["details"]["pairingCode"]
    later = clock.now_ms() + 61 * clock.MINUTE_MS
    monkeypatch.setattr(clock, "now_ms", lambda: later)
    site.fails("pairing", "approve", "irc", code, saying="a code lasts an hour")


def test_the_library_admits_whom_the_gateway_has_paired(start, site):
    client = start(channels={"irc": {}}).connect()
    code = client.refused("inbound.send", **dm("ann"))["details"]["pairingCode"]
    site.ok("pairing", "approve", "irc", code)
    with openclaw.open(site.state) as sessions:
        assert sessions.route("irc", "ann").key == "agent:main:irc:direct:ann"
        with pytest.raises(openclaw.NotAllowedError):
            sessions.route("irc", "bob")


def test_the_model_is_told_what_a_message_replies_to(start, model):
    client = start(**model.config()).connect()
    quoted = {"id": 5, "text": "dinner at eight", "senderName": "Bob"}
    (reply,) = said(client.inbound("ann", "is that right?", replyTo=quoted, messageId=6))
    assert "dinner at eight" in reply
    assert client.history("agent:main:irc:direct:ann")[0] == "is that right?"


def test_the_owner_decides_whether_a_group_needs_a_mention(start, model):
    channels = {"telegram": {"allowFrom": ["1", "2"], "groups": {"-1": {}}}}
    client = start(
        **model.config(), channels=channels, commands={"ownerAllowFrom": ["telegram:1"]}
    ).connect()
    steps = [("2", "/activation always"), ("2", "hi"), ("1", "/activation always"), ("2", "hi")]
    found = [outcome(client, in_group("-1", *step)) for step in steps]
    assert found == ["stored", "stored", "answered", "answered"]
