"""What OpenAI-compatible servers do differently."""

import json
import time

import pytest

OWNED = {"commands": {"ownerAllowFrom": ["irc:ann"]}}


def stream(handler, *deltas, reason="stop"):
    handler.begin()
    for delta in deltas:
        handler.event({"choices": [{"delta": delta}]})
    handler.event({"choices": [{"delta": {}, "finish_reason": reason}]})


def call(name, arguments="{}", **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def reply(start, model, *answers):
    """Each request gets the next of the answers."""
    waiting = iter(answers)
    model.answer = lambda handler, _: next(waiting)(handler)
    return start(**model.config(), **OWNED).connect().inbound("ann")["replies"][0]["text"]


def done(handler):
    handler.say("done")


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_are_told_apart_by_id_and_their_traces_go_back(start, model, index):
    deltas = [
        {"reasoning_content": "hm"},
        call("sessions_list", id="a", extra_content={"signature": "s"}, **index),
        call("session_status", "{", id="b", **index),
        call(None, "}", **index),
    ]
    assert reply(start, model, lambda handler: stream(handler, *deltas), done) == "done"
    asked, listed, status = model.requests[-1][-3:]
    assert (asked["reasoning_content"], asked["tool_calls"][0]["extra_content"]) == (
        "hm",
        {"signature": "s"},
    )
    assert (json.loads(listed["content"])["count"], json.loads(status["content"])["ok"]) == (
        1,
        True,
    )


def test_a_call_that_is_cut_off_is_not_run(start, model):
    reply(
        start,
        model,
        lambda h: stream(h, call("sessions_list", '{"lim', id="a"), reason="length"),
        done,
    )
    assert "not a whole JSON" in model.requests[-1][-1]["content"]


def test_a_model_that_takes_tools_only_without_reasoning_keeps_them(start, model):
    def refuse(handler):
        handler.refuse(400, "Function tools with reasoning_effort are not supported")

    assert (
        reply(start, model, refuse, lambda h: h.say(h.body["reasoning_effort"], h.tools[0]))
        == "nonesessions_list"
    )


def test_a_model_that_ignores_tool_choice_is_asked_without_tools(start, model):
    def answer(handler):
        handler.call("session_status", "{}") if handler.tools else done(handler)

    assert reply(start, model, *[answer] * 9) == "done"


@pytest.mark.parametrize(
    "body", [{"message": "why"}, [{"error": {"message": "why"}}], {"error": "why"}]
)
def test_an_error_s_words_are_found_however_they_come(start, model, body):
    def refuse(handler):
        handler.begin(400)
        for piece in (json.dumps(body)[:5], json.dumps(body)[5:]):
            handler.wfile.write(piece.encode())
            time.sleep(0.05)

    assert reply(start, model, refuse).endswith("answered 400: why")


def test_an_error_inside_a_stream_counts_like_any(start, model):
    def fail(handler):
        handler.begin()
        handler.event({"error": {"code": 503, "message": "busy"}})

    assert reply(start, model, fail, done) == "done"


@pytest.mark.parametrize(
    ("deltas", "reason", "saying"),
    [([{"refusal": "I cannot"}], "stop", "I cannot"), ([], "content_filter", "filter")],
)
def test_a_refusal_is_no_empty_answer(start, model, deltas, reason, saying):
    assert saying in reply(start, model, lambda handler: stream(handler, *deltas, reason=reason))


def test_content_may_be_a_list_of_parts(start, model):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]},
        {"type": "text", "text": "one "},
    ]
    assert (
        reply(start, model, lambda h: stream(h, {"content": parts}, {"content": ["two"]}))
        == "one two"
    )


def test_openrouter_gets_its_reasoning_details_back_whole(start, model):
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "abc", "index": 1}
    pieces = [text | {"text": "let me "}, text | {"text": "see", "signature": "s"}, sealed]
    deltas = [*({"reasoning_details": [each]} for each in pieces), call("session_status", id="a")]
    reply(start, model, lambda handler: stream(handler, *deltas), done)
    assert model.requests[-1][-2]["reasoning_details"] == [
        text | {"text": "let me see", "signature": "s"},
        sealed,
    ]


def test_a_finish_by_error_is_no_success(start, site, model):
    assert "finished with error" in reply(
        start, model, lambda h: stream(h, {"content": "half"}, reason="error")
    )
    stored = json.loads(site.export("main")[-1])["message"]
    assert (stored["stopReason"], "finished with error" in stored["errorMessage"]) == (
        "error",
        True,
    )


MEGABYTE = "x" * (1 << 20)


@pytest.mark.parametrize(
    "delta",
    [
        {"content": "é" * (1 << 19)},
        {"reasoning": MEGABYTE},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": MEGABYTE}]},
        call("a", extra_content=MEGABYTE, index=0),
        call("a", MEGABYTE, index=0),
    ],
    ids=["text", "reasoning", "details", "signature", "arguments"],
)
def test_the_limit_of_a_reply_covers_every_field(start, model, delta):
    assert "over 4 MiB" in reply(start, model, lambda handler: stream(handler, *[delta] * 5))


@pytest.mark.parametrize(
    ("complaint", "is_mended"),
    [
        (
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            lambda body: body["max_completion_tokens"] == 99,
        ),
        (
            "Unrecognized request argument supplied: stream_options",
            lambda body: "stream_options" not in body,
        ),
        (
            "The reasoning_content in the thinking mode must be passed back",
            lambda body: body["messages"][2]["reasoning_content"],
        ),
        (
            "Unsupported value: 'reasoning_effort' does not support 'max'",
            lambda body: body["reasoning_effort"] == "xhigh",
        ),
    ],
    ids=["length", "usage", "thoughts", "effort"],
)
def test_what_a_server_refuses_is_changed_and_remembered(start, model, complaint, is_mended):
    config, bodies = model.config(thinkingDefault="max"), []
    config["models"]["providers"]["mock"]["models"][0] |= {"maxTokens": 99, "reasoning": True}

    def answer(handler, _):
        bodies.append(handler.body)
        handler.refuse(400, complaint) if len(bodies) == 2 else done(handler)

    model.answer = answer
    client = start(**config).connect()
    assert [client.inbound("ann")["replies"][0]["text"] for _ in range(3)] == ["done"] * 3
    assert [bool(is_mended(body)) for body in bodies[2:]] == [True, True]
