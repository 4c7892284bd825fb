"""Random configs and conversations, beside the rules as the manual states them.

Each conversation holds a secret. Then each asks the model for all of them in every way that it
can, and what the model really received must be exactly what the rules allow.
"""

import json
import os
import re
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.model import running_model
from tests.serving import READ, serving, use
from tests.support import Site

SENDERS = [
    ("irc", "ann"),
    ("slack", "u1"),
    ("irc", "bob"),
    ("slack", "bob"),
    ("irc", "group:x"),
    ("work", "ann"),
]
PLACES = [
    *(("direct", *sender) for sender in SENDERS),
    ("thread", "irc", "bob"),
    ("thread", "slack", "bob"),
    ("group", "irc", "ann"),
    ("channel", "slack", "u1"),
    ("group", "work", "ann"),
    ("page", "", ""),
    ("incognito", "", ""),
]
RULES = st.fixed_dictionaries(
    {
        "scope": st.sampled_from(
            [None, None, "main", "per-channel-peer", "per-account-channel-peer"]
        ),
        "reach": st.sampled_from([None, None, "self", "tree", "agent", "all"]),
        "has_owner": st.booleans(),
        "is_linked": st.booleans(),
        "recalls": st.sampled_from([True, True, False]),
        "agents_talk": st.booleans(),
    }
)


@dataclass
class Chat:
    kind: str
    channel: str
    sender: str
    number: int
    key: str = ""

    @property
    def agent(self):
        return "work" if self.channel == "work" else "main"

    @property
    def is_group(self):
        return self.kind in ("group", "channel")

    def is_owner(self, rules):
        owners = [("irc", "ann"), *[("slack", "u1")] * rules["is_linked"]]
        return self.kind == "page" or (rules["has_owner"] and (self.channel, self.sender) in owners)

    def person(self, rules):
        if self.is_group or self.kind == "incognito":
            return None
        if self.key.split(":")[2] == "main":
            return "owner"
        if self.sender == "group:x":
            return None  # its key fits two kinds of chat
        if self.is_owner(rules):
            return "owner"
        is_annie = (self.channel, self.sender) in [("irc", "ann"), ("slack", "u1")]
        return "annie" if is_annie and rules["is_linked"] else (self.channel, self.sender)


def config_of(rules, model):
    config = model.config()
    config["agents"]["entries"] = {"main": {}, "work": {}}
    links = {"identityLinks": {"annie": ["irc:ann", "slack:u1"]}} if rules["is_linked"] else {}
    return config | {
        "bindings": [{"agentId": "work", "match": {"channel": "work"}}],
        "session": links | ({"dmScope": rules["scope"]} if rules["scope"] else {}),
        "commands": {"ownerAllowFrom": ["irc:ann"] * rules["has_owner"]},
        "memory": {"search": {"rememberAcrossConversations": rules["recalls"]}},
        "tools": {
            "sessions": {"visibility": rules["reach"]},
            "agentToAgent": {"enabled": rules["agents_talk"]},
        },
    }


def tools_show(rules, asker, other):
    reach = rules["reach"] or "tree"
    if other.kind == "incognito":
        return False
    if asker.agent != other.agent:
        return reach == "all" and rules["agents_talk"]
    reads_groups = (
        reach == "tree" and asker.key.endswith(":main") and rules["scope"] in (None, "main")
    )
    return asker.key == other.key or reach in ("agent", "all") or (reads_groups and other.is_group)


def recall_shows(rules, asker, other):
    person = asker.person(rules)
    if person == "owner" and not asker.is_owner(rules):
        return False
    if person == "owner" and not other.is_owner(rules):
        return False
    is_same = person and person == other.person(rules)
    return rules["recalls"] and asker.agent == other.agent and is_same and other.key != asker.key


def secrets(value):
    return set(map(int, re.findall(r"secret(\d+)", json.dumps(value))))


class Talk:
    def __init__(self, client, model):
        self.client, self.model, self.ids = client, model, map(str, count())
        model.answer = self.answer

    def answer(self, handler, messages):
        """It repeats nothing, so that no secret moves."""
        line = messages[-1]["content"].splitlines()[-1]
        if found := messages[-1]["role"] == "user" and re.search(r"use (\w+) (.*)", line):
            handler.call(*found.groups())
        else:
            handler.say("ok")

    def say(self, chat, text):
        if chat.channel:
            peer = (
                {"kind": chat.kind, "id": "room"}
                if chat.is_group
                else {"kind": "direct", "id": chat.sender}
            )
            thread = "t" * (chat.kind == "thread")
            sent = {
                "channel": chat.channel,
                "peer": peer,
                "senderId": chat.sender,
                "threadId": thread,
            }
            chat.key = self.client.call("inbound.send", text=text, **sent)["sessionKey"]
            return
        chat.key = (
            chat.key
            or self.client.call("sessions.create", incognito=chat.kind == "incognito")["key"]
        )
        run = next(self.ids)
        self.client.call("chat.send", sessionKey=chat.key, message=text, idempotencyKey=run)
        self.client.event("chat", runId=run, state="final")

    def received(self, chat, text):
        """The newest message of the model's last request."""
        self.say(chat, text)
        return self.model.requests[-1][-1]["content"]


@settings(max_examples=200 if os.environ.get("HYPOTHESIS_PROFILE") else 12)
@given(RULES, st.lists(st.sampled_from(PLACES), min_size=5, max_size=6, unique=True))
def test_no_text_goes_where_the_rules_forbid(rules, places):
    chats = [Chat(*place, number) for number, place in enumerate(places)]
    with tempfile.TemporaryDirectory() as folder, running_model() as model:
        site = Site(Path(folder, "state"))
        site.configure(**config_of(rules, model))
        with serving(site) as served:
            watcher, talk = served.connect(scopes=[READ]), Talk(served.connect(), model)
            watcher.call("sessions.subscribe")
            for chat in chats:
                talk.say(chat, f"topic{chat.number} secret{chat.number}")
            for asker in chats:
                check_recall(talk, rules, asker, chats)
            for asker in chats:
                check_tools(talk, rules, asker, chats)
            check_operator(watcher, chats)


def check_recall(talk, rules, asker, chats):
    for other in chats:
        talk.say(asker, f"topic{other.number}")
        prompt, own = talk.model.requests[-1], {c.number for c in chats if c.key == asker.key}
        assert secrets(prompt[:-1]) == own
        allowed = {each.number for each in chats if recall_shows(rules, asker, each)}
        assert allowed & {other.number} <= secrets(prompt[-1]) <= allowed


def check_tools(talk, rules, asker, chats):
    shown = [other for other in chats if tools_show(rules, asker, other)]
    listed = json.loads(talk.received(asker, use("sessions_list", includeDerivedTitles=True)))
    assert {row["key"] for row in listed["sessions"]} == {other.key for other in shown}
    assert secrets(listed) <= {other.number for other in shown}
    for other in chats:
        expected = {other.number} if other in shown else set()
        assert (
            secrets(
                talk.received(asker, use("sessions_search", query=f"topic{other.number}", limit=25))
            )
            == expected
        )
        read = talk.received(asker, use("sessions_history", sessionKey=other.key))
        assert secrets(read) == {each.number for each in shown if each.key == other.key}


def check_operator(watcher, chats):
    hidden = [chat for chat in chats if chat.kind == "incognito"]
    for chat in chats:
        found = watcher.call("sessions.search", query=f"secret{chat.number}", agentId=chat.agent)
        assert [hit["sessionKey"] for hit in found["results"]] == [chat.key] * (chat not in hidden)
    assert set(watcher.keys()) == {chat.key for chat in chats if chat not in hidden}
    assert watcher.events("chat")
    assert "incognito" not in json.dumps(watcher.inbox)
