"""What all bridges do alike, each through its real library."""

import os
import re
import signal
import time
from pathlib import Path

from openclaw.store.opening import open_at
from tests.bridges.conftest import account, wait_for_state
from tests.serving import eventually
from tests.support import files_holding


def replies(network, count):
    eventually(lambda: len(network.sent) >= count, 60)
    return [(each.chat, each.thread, each.text) for each in network.sent]


def test_dms_groups_and_threads_are_answered_in_place(connect, network, model):
    served, ann = connect(), network.ann
    network.dm(ann, "hello")
    assert replies(network, 1) == [(ann, "", "re: hello")]

    network.say(ann, "the plan is for Friday")
    network.say(ann, "when is it?", mention=True)
    chat, thread, text = replies(network, 2)[1]
    assert (chat, thread) == (network.room, "")
    assert text.endswith("when is it?")
    assert "the plan is for Friday" in model.last_prompt()
    assert f"Name{ann}" in model.last_prompt()

    network.say(ann, "and here?", mention=True, in_thread=True)
    assert replies(network, 3)[2][:2] == network.thread_address()
    assert len(model.requests) == 3
    assert len(served.client.keys()) == 3


def test_a_stranger_pairs_and_nothing_of_theirs_is_kept_before(connect, network, site):
    served, bob = connect(), network.bob
    network.dm(bob, "a private matter", file=("a.txt", "text/plain", b"a private file"))
    network.dm(bob, "hello?")
    ((chat, _, text),) = replies(network, 1)
    code = re.search(rf"pairing approve {network.name} (\w{{8}})", text)[1]
    network.dm(network.ann, "first")
    assert (chat, replies(network, 2)[1][2]) == (bob, "re: first")
    assert not network.downloads
    assert not files_holding(site.state, "a private")

    site.ok("pairing", "approve", network.name, code.lower())
    network.dm(bob, "again")
    assert replies(network, 3)[2] == (bob, "", "re: again")
    assert len(served.client.keys()) == 2


def test_a_long_answer_comes_whole_and_in_order_through_faults(connect, network, model):
    words = [f"w{number}😀" for number in range(2000)]
    model.answer = lambda handler, _: handler.say(" ".join(words))
    network.faults = [None, 429, 503]
    connect()
    began = time.monotonic()
    network.dm(network.ann, "tell me all")
    eventually(lambda: words[-1] in "".join(network.texts()), 60)
    assert " ".join(network.texts()).split() == words
    assert max(map(len, network.texts())) <= network.limit
    assert time.monotonic() - began > 1  # It has waited as long as the network has asked.


def test_a_file_is_stored_and_one_too_large_is_named(connect, network, model, site):
    served = connect()
    network.dm(network.ann, "", file=("notes.txt", "text/plain", b"some notes"))
    replies(network, 1)
    assert "notes.txt" in model.last_prompt()
    (key,) = served.client.keys()
    assert b'"sizeBytes":10' in b"".join(site.export(key))

    network.dm(network.ann, "see", file=("film.mp4", "video/mp4", bytes(21 << 20)))
    assert "film.mp4 is too large" in replies(network, 2)[1][2]
    assert network.downloads == ["notes.txt"]


def test_restarts_answer_nothing_twice_and_drop_nothing(connect, network, model, site):
    served, ann = connect(), network.ann
    network.dm(ann, "one")
    replies(network, 1)
    served.stop()
    network.dm(ann, "two")
    served = connect()
    replies(network, 2)

    with open_at(site.location) as store:
        eventually(lambda: not list(store.side_table("outbox")))
    (bridge,) = bridge_processes(served)
    os.kill(bridge, signal.SIGKILL)
    network.dm(ann, "three")
    replies(network, 3)

    network.dm(ann, "hold on")
    eventually(lambda: "hold on" in model.last_prompt())
    (bridge,) = bridge_processes(served)
    served.kill()
    eventually(lambda: not Path(f"/proc/{bridge}/fd/1").exists())
    model.answer = lambda handler, _: handler.say("resumed")
    connect()
    replies(network, 4)
    network.dm(ann, "last")
    replies(network, 5)
    assert network.texts() == ["re: one", "re: two", "re: three", "resumed", "resumed"]


def test_what_is_written_during_an_outage_is_answered_once(connect, network):
    served = connect()
    network.dm(network.ann, "before")
    replies(network, 1)
    network.go_down()
    network.dm(network.ann, "during")
    wait_for_state(served, network.name, "disconnected")
    network.is_down = False
    replies(network, 2)
    network.dm(network.ann, "after")
    replies(network, 3)
    assert network.texts() == ["re: before", "re: during", "re: after"]


def test_someone_who_has_blocked_the_bot_holds_nobody_up(connect, network):
    served = connect(allowFrom=[network.ann, network.bob])
    network.blocked.add(network.bob)
    network.dm(network.bob, "one")
    eventually(lambda: "cannot be delivered" in served.log.read_text())
    network.dm(network.ann, "two")
    assert replies(network, 1) == [(network.ann, "", "re: two")]


def test_a_bad_token_is_one_message_and_the_rest_runs_on(start, model, network, site):
    section, real = network.config(), network.token
    network.token = real + "-new"
    served = start(**model.config(), channels={network.name: section})
    client = wait_for_state(served, network.name, "failed")
    assert "token" in account(client, network.name)["lastError"]
    assert client.inbound("ann")["replies"][0]["text"] == "re: hello"
    log = served.log.read_text()
    assert log.count("bridge of account default") == 1
    assert "secret" not in log + site.fails("channels", "status", "--probe", saying="token").out

    site.configure(**model.config(), channels={network.name: network.config()})
    wait_for_state(served, network.name)
    assert "its token works" in site.ok("channels", "status", "--probe").out
    assert f"{network.name} (default): connected" in site.ok("health").out


def bridge_processes(served):
    pid = served.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [
        int(each) for each in children if b"bridges" in Path(f"/proc/{each}/cmdline").read_bytes()
    ]
