"""`chat.retry`, and the marks of turns that got no whole answer."""

from tests.serving import dm, eventually

KEY = "agent:main:main"


def cut_off(handler, _):
    handler.begin()
    handler.piece("The dose is 1")
    handler.event({"choices": [{"delta": {}, "finish_reason": "length"}]})


def item_types(client):
    return [item["type"] for item in client.call("sessions.transcript", key=KEY)["items"]]


def test_a_retry_asks_the_same_question_and_stores_it_once(start, model):
    client = start(**model.config()).connect()
    question = "why? " * 40_000
    for answer in (cut_off, lambda handler, _: handler.refuse(400), model.echo):
        model.answer = answer
        if answer is cut_off:
            client.call("chat.send", sessionKey=KEY, message=question, idempotencyKey="one")
        else:
            client.call("chat.retry", sessionKey=KEY)
        client.event("chat", state="final" if answer == model.echo else "error")
        assert model.requests[-1] == model.requests[0]
    assert item_types(client) == ["message", "message", "retried", "failed", "retried", "message"]
    assert "has not failed" in client.refused("chat.retry", sessionKey=KEY)["message"]


def test_a_person_s_message_is_not_retried_with_an_operator_s_rights(start, model):
    client = start(**model.config()).connect()
    model.answer = lambda handler, _: handler.refuse(400)
    client.reply(client.send("inbound.send", **dm("ann", "/new /send off")))
    refusal = client.refused("chat.retry", sessionKey="agent:main:irc:direct:ann")
    assert "came from a chat" in refusal["message"]


def test_a_reply_that_is_not_whole_says_so_outside_the_dashboard_too(site, start, model):
    client = start(**model.config()).connect()
    model.answer = cut_off
    client.call("chat.send", sessionKey=KEY, message="how much?", idempotencyKey="one")
    client.event("chat", state="error")
    for command in (["show", KEY], ["export", "--session-key", KEY, "--format", "markdown"]):
        assert "[This reply was cut off" in site.ok("sessions", *command).out


def test_a_queued_message_that_is_stopped_is_marked(start, model):
    client = start(**model.config()).connect()
    client.call("chat.send", sessionKey=KEY, message="hold", idempotencyKey="one")
    client.event("chat", state="delta")
    client.call("chat.send", sessionKey=KEY, message="next", idempotencyKey="two")
    client.call("chat.abort", sessionKey=KEY)
    eventually(lambda: item_types(client) == ["message", "message", "message", "stopped"])
