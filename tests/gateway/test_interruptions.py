"""Turns that a crash, a restart or a reset has cut short."""

import json
import threading

import pytest

from openclaw import clock
from openclaw.config import loading
from openclaw.config.paths import Paths
from openclaw.engine import commands
from openclaw.engine.batch import WriteBatch, run_batch
from openclaw.engine.rules import Rules
from openclaw.store.opening import open_at
from tests.serving import dm, eventually, use

ANN = "agent:main:irc:direct:ann"


def hold(gateway, **fields):
    client = gateway.connect()
    request = client.send("inbound.send", **dm("ann", "hold", **fields))
    client.event("chat", state="delta")
    return client, request


def is_idle(client):
    return not any(row["hasActiveRun"] for row in client.call("sessions.list")["sessions"])


def test_after_a_crash_the_turn_goes_on_and_so_do_those_that_waited(start, model):
    gateway = start(**model.config())
    client, _ = hold(gateway)
    client.send("inbound.send", **dm("ann", "next"))
    client.inbound("bob")
    gateway.kill()
    model.go.set()
    client = start().connect()
    assert [client.event("outbound", to="ann")["text"] for _ in "12"] == ["half", "re: next"]
    assert (client.history(ANN), is_idle(client)) == (["hold", "half", "next", "re: next"], True)


def test_after_a_restart_the_half_reply_is_kept_and_a_whole_one_is_sent(start, model):
    gateway = start(**model.config())
    client, request = hold(gateway, idempotencyKey="1")
    gateway.process.terminate()
    assert client.reply(request)["error"]["retryable"]
    gateway.process.wait()
    model.answer = lambda handler, _: handler.say("whole")
    client = start().connect()
    assert client.event("outbound")["text"] == "whole"
    assert (client.history(ANN), model.requests[-1][-1]["content"]) == (
        ["hold", "half", "whole"],
        "hold",
    )


def test_a_turn_goes_on_only_once(start, site, model):
    gateway = start(**model.config())
    client, _ = hold(gateway)
    client.call("chat.send", sessionKey=ANN, message="waiting", idempotencyKey="1")
    gateway.kill()
    gateway = start()
    eventually(lambda: len(model.requests) == 2)
    gateway.kill()
    client = start().connect()
    assert "send that again" in client.event("outbound", to="ann")["text"]
    assert (client.history(ANN), is_idle(client), len(model.requests)) == (
        ["hold", "waiting"],
        True,
        2,
    )
    assert "the gateway stopped" in json.loads(site.export(ANN)[-1])["data"]["error"]
    assert client.inbound("ann", "again")["replies"][0]["text"] == "re: again"


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_message_that_is_sent_again_gets_that_one_reply(start, site, model, is_finished):
    gateway = start(**model.config())
    hold(gateway, idempotencyKey="1")
    gateway.kill()
    gateway = start()
    if is_finished:
        model.go.set()
        eventually(lambda: b"half" in site.export(ANN)[-1])
    else:
        threading.Timer(0.5, model.go.set).start()
    for _ in range(2):
        answer = gateway.http("POST", "/v1/inbound", dm("ann", "hold", idempotencyKey="1"))[1]
        assert answer["replies"] == [
            {"text": "half", "channel": "irc", "to": "ann", "accountId": "default"}
        ]
    assert (gateway.connect().events("outbound"), len(model.requests)) == ([], 2)


def test_no_tool_call_is_repeated(start, model):
    gateway = start(**model.config())
    message = use("sessions_spawn", task="count")

    def stall_after_the_call(handler, messages):
        model.go.wait(30) if messages[-1]["role"] == "tool" else model.echo(handler, messages)

    model.answer = stall_after_the_call
    gateway.connect().send("inbound.send", **dm("ann", message))
    eventually(lambda: any(each[-1]["role"] == "tool" for each in model.requests))
    gateway.kill()
    answers = iter([lambda handler: handler.call(*message.split(" ", 2)[1:])])
    model.answer = lambda handler, messages: (
        next(answers, lambda h: model.echo(h, messages))(handler)
        if messages[-1]["role"] == "tool"
        else model.echo(handler, messages)
    )
    client = start().connect()
    assert "is not repeated" in client.event("outbound")["text"]
    assert len([key for key in client.keys() if "subagent" in key]) == 1


def change_offline(site, job, now=None):
    config = loading.load(Paths.find(site.env), site.env)
    with open_at(site.location) as store, store.transaction():
        batch = WriteBatch(store, Rules(config))
        batch.now = now or batch.now
        ((_, error),) = run_batch(batch, [job])
        assert error is None
        return batch.notifications


def test_a_turn_that_was_being_stopped_stays_stopped(start, site, model):
    gateway = start(**model.config())
    hold(gateway)
    gateway.kill()
    change_offline(site, lambda batch: commands.abort(batch, ANN, None, None))
    client = start().connect()
    assert (is_idle(client), client.events("outbound"), len(model.requests)) == (True, [], 1)


def test_a_turn_that_is_over_an_hour_old_is_not_resumed(start, site, model):
    gateway = start(**model.config())
    hold(gateway)
    gateway.kill()
    later = clock.now_ms() + 61 * clock.MINUTE_MS
    change_offline(
        site, lambda batch: commands.recover_lost_run(batch, ANN, None, may_resume=True), later
    )
    assert "send that again" in start().connect().event("outbound")["text"]
    assert len(model.requests) == 1


def test_an_imported_turn_is_not_resumed(start, site, model, tmp_path):
    gateway = start(**model.config())
    hold(gateway)
    gateway.kill()
    site.ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "old")
    (index,) = (tmp_path / "old").rglob("sessions.json")
    assert "resumableTurn" not in index.read_text()


def test_a_failed_run_s_error_outlasts_a_restart(start, model):
    gateway = start(**model.config())
    client = gateway.connect()
    model.answer = lambda handler, _: handler.refuse(400)
    repeated = {"sessionKey": "notes", "message": "hi", "idempotencyKey": "1"}
    client.call("agent", **repeated)
    client.event("chat", state="error")
    gateway.kill()
    assert "answered 400" in start().connect().refused("agent", **repeated)["message"]


@pytest.mark.parametrize(
    "reset",
    [
        lambda c: c.inbound("ann", "/new"),
        lambda c: c.inbound("ann", "/new fresh"),
        lambda c: c.call("sessions.reset", key=ANN),
    ],
)
def test_a_reset_keeps_the_reply_so_far_in_the_conversation_that_it_ends(start, site, model, reset):
    client, request = hold(start(**model.config()))
    reset(client)
    assert client.reply(request)["payload"]["replies"] == []
    last = json.loads(site.export(ANN, "--generation", 1)[-1])["message"]
    assert (last["content"][0]["text"], last["stopReason"]) == ("half", "aborted")
    assert "half" not in client.history(ANN)
    assert len(site.ok("sessions", "search", "half", "--json").json["results"]) == 1


def test_whoever_waited_is_told_of_another_s_reset(start, model):
    client, _ = hold(
        start(
            **model.config(), session={"dmScope": "main"}, commands={"ownerAllowFrom": ["irc:ann"]}
        )
    )
    client.send("inbound.send", **dm("bob", "mine"))
    client.inbound("ann", "/new")
    assert [
        (each["to"], "send that again" in each["text"]) for each in client.events("outbound")
    ] == [("bob", True)]
