"""What is particular to one network, and what the gateway does around its bridges."""

import json
import sys
import time

import pytest

from openclaw import clock
from tests.bridges import discord_server, telegram_server
from tests.bridges.conftest import account, only, wait_for_state
from tests.bridges.test_every_network import bridge_processes, replies
from tests.serving import eventually, serving
from tests.support import Site


@only("telegram")
def test_telegram(connect, network, model, site):
    ann, network.webhook = network.ann, "https://example.com/old"
    network.dm(ann, "Node has answered this")
    offset = {"lastUpdateId": network.updates[0]["update_id"], "botId": "4242"}
    (site.state / "telegram").mkdir()
    (site.state / "telegram/update-offset-default.json").write_text(json.dumps(offset))
    network.say(ann, "/new@other_bot")
    network.say(ann, "/whoami@claw_bot")
    connect()
    assert ann in replies(network, 1)[0][2]

    earlier = {"message_id": 3, "date": 1, "chat": {"id": 1, "type": "group"}, "text": "at eight"}
    network.say(ann, "why?", reply_to_message=earlier | {"from": telegram_server.BOT})
    assert "at eight" in replies(network, 2)[1][2]

    forum = {"id": int(network.room), "type": "supergroup", "is_forum": True}
    network.post(forum, ann, text="@claw_bot **in** <general>")
    _, thread, text = replies(network, 3)[2]
    assert (thread, text.endswith("<b>in</b> &lt;general&gt;")) == ("", True)

    network.dm(ann, "hold")
    eventually(lambda: ann in network.typing)
    assert len(model.requests) <= 3


@only("discord")
def test_discord(connect, network, model):
    ann = network.ann
    guilds = {discord_server.GUILD: {"roles": [discord_server.ROLE]}}
    served = connect(guilds=guilds)
    network.say(network.bob, "without the role", mention=True)
    network.post(
        network.room,
        discord_server.user_object("77") | {"bot": True},
        "a bot",
        mentions=[discord_server.BOT],
    )
    network.say(ann, "@everyone hold", mention=True)
    replies(network, 1)
    assert network.sent[0].request["allowed_mentions"] == {"parse": []}

    served.stop()
    for number in range(120):
        network.say(ann, f"missed {number}")
    network.say(ann, "what have I said?", mention=True)
    served = connect(guilds=guilds)
    replies(network, 2)
    history = served.client.history(f"agent:main:discord:channel:{network.room}", limit=500)
    assert history[2:-2] == [f"missed {number}" for number in range(120)]

    network.may_resume = False
    network.go_down()
    network.is_down = False
    network.say(ann, "in a new session", mention=True)
    assert replies(network, 3)[2][2].endswith("in a new session")
    assert len(model.requests) == 3


@only("discord")
def test_a_missing_intent_is_named(start, network):
    network.may_read_content = False
    client = wait_for_state(start(channels={"discord": network.config()}), "discord", "failed")
    assert "Message Content intent" in account(client, "discord")["lastError"]


@only("slack")
def test_slack(connect, network, model):
    ann, served = network.ann, connect()
    network.dm(ann, "&lt;!channel&gt; see <https://example.com|this> &amp; <#C1|news>")
    text = "re: &lt;!channel&gt; see this (https://example.com) &amp; #news"
    assert replies(network, 1) == [(ann, "", text)]
    network.dm(ann, "edited", subtype="message_changed")
    network.say(ann, "one", mention=True, in_thread=True)
    replies(network, 2)
    eventually(lambda: not network.unacknowledged)

    served.stop()
    for number in range(20):
        network.dm(ann, str(number))
    network.say(ann, "two", mention=True, in_thread=True)
    connect()
    assert [text for chat, _, text in replies(network, 23) if chat == ann][1:] == [
        f"re: {n}" for n in range(20)
    ]
    assert len(model.requests) == 23


@only("slack")
def test_the_off_switches(start, network, monkeypatch):
    for settings, variable in (({"bridge": False}, ""), ({"enabled": False}, ""), ({}, "1")):
        monkeypatch.setenv("OPENCLAW_SKIP_CHANNELS", variable)
        served = start(channels={"slack": network.config(**settings)})
        time.sleep(0.2)
        assert bridge_processes(served) == []
        served.stop()


def test_a_missing_token_or_extra_is_named_by_doctor(site, monkeypatch, with_bridges):
    site.configure(channels={"telegram": {"botToken": "1:a"}, "slack": {"botToken": "x"}})
    monkeypatch.setitem(sys.modules, "aiogram", None)
    report = site.run("doctor").out
    assert "the extra [telegram]" in report
    assert "channels.slack.appToken or SLACK_APP_TOKEN" in report


@only("slack")
def test_among_several_gateways_one_runs_the_bridge(network, model, url, tmp_path):
    sites = [Site(tmp_path / name / "state") for name in "ab"]
    for site in sites:
        channels = {"slack": network.config(allowFrom=[network.ann])}
        site.configure(**model.config(), session={"store": url}, channels=channels)
    with serving(sites[0]) as first:
        wait_for_state(first, "slack")
        with serving(sites[1]) as second:
            client = wait_for_state(second, "slack", "off")
            assert account(client, "slack")["lastError"] == "another gateway runs it"
            network.dm(network.ann, "one")
            replies(network, 1)
            assert (len(network.sockets), bridge_processes(second)) == (1, [])
            first.stop()
            wait_for_state(second, "slack")
            network.dm(network.ann, "two")
            assert [text for *_, text in replies(network, 2)] == ["re: one", "re: two"]


@only("telegram")
def test_telegrams_albums_forwards_and_novelties(connect, network, model):
    served, ann = connect(), network.ann
    for number in range(3):
        file = f"{number}.txt", "text/plain", b"x"
        network.dm(ann, "" if number else "compare", file=file, media_group_id="a")
        time.sleep(0.1)
    assert all(word in replies(network, 1)[0][2] for word in ("compare", "0.txt", "2.txt"))

    link = {"type": "text_link", "offset": 0, "length": 4, "url": "https://example.com"}
    network.dm(ann, "/new", forward_origin={"type": "a new kind", "date": 1}, entities=[link])
    assert replies(network, 2)[1][2] == "re: [forwarded]\n/new\n[link https://example.com]"
    network.post({"id": "not a number"}, ann, text="unreadable")
    network.dm(ann, "next")
    assert replies(network, 3)[2][2] == "re: next"
    assert "was skipped" in served.log.read_text()


@only("telegram")
def test_a_busy_chat_holds_up_no_other(connect, network, model):
    connect(allowFrom=[network.ann, network.bob])
    for text in ("hold", *map(str, range(130))):
        network.dm(network.ann, text)
    network.dm(network.bob, "me too")
    assert replies(network, 1) == [(network.bob, "", "re: me too")]
    model.go.set()
    assert [text for *_, text in replies(network, 132)[2:]] == [f"re: {n}" for n in range(130)]


@only("slack")
def test_slacks_threads_commands_and_shared_messages(connect, network, model):
    served, ann = connect(), network.ann
    root = network.say(ann, "the plan is for Friday")["ts"]
    network.say(ann, "<@UBOT22> not for the bot", thread_ts=root)
    network.say(ann, "when?", mention=True, thread_ts=root)
    replies(network, 1)
    assert "the plan is for Friday" in model.last_prompt()
    network.command(ann, "/openclaw", "/whoami")
    assert ann in replies(network, 2)[1][2]
    network.dm(ann, "", attachments=[{"is_share": True, "text": "a shared word"}])
    assert "a shared word" in replies(network, 3)[2][2]

    served.stop()
    network.say(ann, "and where?", thread_ts=root)
    network.dm(ann, "a new thread", thread_ts=network.messages[-2][1]["ts"])
    served = connect()
    assert sorted(text[-10:] for *_, text in replies(network, 5)[3:]) == [
        "and where?",
        "new thread",
    ]

    served.stop()
    network.limited.add(network.room)
    connect()
    network.dm(ann, "live")
    assert replies(network, 6)[5][2] == "re: live"


@pytest.mark.parametrize("network", ["discord", "slack"], indirect=True)
def test_a_first_start_fetches_what_was_written_since_node_but_nothing_refused(
    connect, network, site
):
    ann = network.ann
    network.dm(ann, "Node has answered this")
    time.sleep(0.01)
    site.now = clock.now_ms()
    site.add(
        f"{network.name}:direct:{ann}".lower(),
        ["old"],
        days_old=0,
        lastChannel=network.name,
        lastTo=f"user:{ann}",
    )
    time.sleep(0.01)
    network.dm(ann, "in between")
    served = connect()
    assert replies(network, 1)[0][2].endswith("in between")
    served.stop()

    served = connect(allowFrom=[network.bob], dmPolicy="allowlist")
    network.dm(ann, "while shut out")
    network.dm(network.bob, "one")
    replies(network, 2)
    served.stop()
    connect()
    network.dm(ann, "two")
    assert [text for *_, text in replies(network, 3)[1:]] == ["re: one", "re: two"]


@pytest.mark.parametrize("network", ["discord", "slack"], indirect=True)
def test_a_chat_s_first_message_is_fetched_but_nothing_older_or_refused(
    connect, network, model, site
):
    ann, bob = network.ann, network.bob
    network.say(ann, "before the bot's time", mention=True)
    served = connect(groupPolicy="disabled")
    network.say(ann, "refused", mention=True)
    time.sleep(0.02)
    refused_at = time.time() - 0.01
    network.dm(bob, "a stranger")
    assert "pairing code" in replies(network, 1)[0][2]
    # A bridge that is stopped before it has caught up reads the same gap again.
    path = site.state / f"bridges/{network.name}-default.json"
    eventually(lambda: json.loads(path.read_text())["all_seen"] > refused_at)
    eventually(lambda: not getattr(network, "unacknowledged", None))
    served.stop()

    network.say(ann, "first in the room", mention=True)
    expected = ["first in the room"]
    if network.name == "slack":  # Discord lists no DMs.
        expected += [network.dm(each, f"first of {each}")["text"] for each in (ann, bob)]
    connect(allowFrom=[ann, bob])
    answered = [text for *_, text in replies(network, 1 + len(expected))[1:]]
    assert all(any(text.endswith(each) for text in answered) for each in expected)
    asked = json.dumps(model.requests)
    assert not any(word in asked for word in ("bot's time", "refused", "a stranger"))


@only("slack")
def test_a_first_start_that_is_stopped_while_it_catches_up_loses_nothing(connect, network):
    network.say(network.ann, "before the bot's time")
    network.limited.add(network.room)
    connect().stop()
    network.limited.clear()
    network.dm(network.ann, "in between")
    connect()
    assert replies(network, 1) == [(network.ann, "", "re: in between")]


@pytest.mark.parametrize("network", ["discord", "slack"], indirect=True)
def test_a_chat_that_was_quiet_for_weeks_is_fetched_too(connect, network, site):
    network.listable = set()
    served = connect()
    network.dm(network.ann, "long ago")
    replies(network, 1)
    served.stop()
    [path] = (site.state / "bridges").iterdir()
    saved = json.loads(path.read_text())
    saved["seen"] = {chat: at - 30 * 86400 for chat, at in saved["seen"].items()}
    path.write_text(json.dumps(saved))
    network.dm(network.ann, "back again")
    connect()
    assert [text for *_, text in replies(network, 2)] == ["re: long ago", "re: back again"]


def test_replies_that_no_bridge_takes_are_shown(start, site, model):
    start(**model.config())
    job = "--name", "j", "--every", "1s", "--message", "x", "--channel", "whatsapp", "--to", "1"
    site.ok("cron", "add", *job)
    eventually(lambda: "Replies for whatsapp (default): " in site.ok("channels", "status").out)


def test_doctor_says_why_a_second_bot_is_silent_in_groups(site):
    site.configure(channels={"telegram": {"groups": {"-1": {}}, "accounts": {"a": {}, "b": {}}}})
    assert "account b answers in no group until a binding" in site.ok("doctor").out
