"""The gateway's own OpenAI endpoint, through the official client."""

import json
from base64 import b64encode
from contextlib import ExitStack
from io import BytesIO

import openai
import pytest
from PIL import Image

from tests.providers.server import Answer, Refusal
from tests.serving import TOKEN, WRITE

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}
HELLO = [{"role": "user", "content": "hello"}]


@pytest.fixture
def connect(start, provider):
    with ExitStack() as stack:

        def connect(api="openai-completions", **model):
            config = provider.config(api, **model)
            config["agents"]["entries"] = {"main": {}, "work": {}}
            config["gateway"]["auth"] = {
                "tokens": [{"name": "app", "token": "weak", "scopes": [WRITE]}]
            }
            url = start(**config).url.replace("ws:", "http:") + "/v1"
            http = openai.DefaultHttpxClient(trust_env=False)
            return stack.enter_context(openai.OpenAI(base_url=url, api_key=TOKEN, http_client=http))

        yield connect


def ask(client, messages=HELLO, model="openclaw", **options):
    return client.chat.completions.create(model=model, messages=messages, **options)


def test_a_user_s_session_goes_on_and_another_starts_with_the_history(connect, provider):
    client = connect()
    chunks = ask(client, user="kim", stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "ok"
    history = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    for user, expected in (
        ("kim", ["hello", "ok", "user"]),
        ("Kim", ["user", "assistant", "user"]),
    ):
        ask(client, history, user=user)
        assert [m["content"] for m in provider.bodies[-1]["messages"][1:]] == expected
    provider.answers.append(Refusal(400, "no"))
    with pytest.raises(openai.APIError, match="answered 400"):
        list(ask(client, stream=True))


def test_agents_are_listed_and_chosen_as_models(connect, site, provider):
    client = connect()
    assert [each.id for each in client.models.list()] == [
        "openclaw",
        "openclaw/default",
        "openclaw/main",
        "openclaw/work",
    ]
    assert client.models.retrieve("openclaw/work").id == "openclaw/work"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("gpt")
    for name in ("openclaw/work", "openclaw:work", "agent:Work"):
        ask(client, model=name)
    ask(client, extra_headers={"x-openclaw-agent-id": "work", "x-openclaw-model": "strict/other"})
    assert [
        row["agentId"] for row in site.ok("sessions", "--all-agents", "--json").json["sessions"]
    ] == ["work"] * 4
    assert provider.bodies[-1]["model"] == "other"
    with pytest.raises(openai.PermissionDeniedError):
        ask(client.with_options(api_key="weak"), extra_headers={"x-openclaw-model": "strict/other"})


@pytest.mark.parametrize("session", [{}, {"user": "kim"}], ids=["stateless", "kept"])
def test_the_caller_runs_its_own_tools(connect, provider, api, session):
    client, options = connect(api), {"tools": [WEATHER], "reasoning_effort": "low", **session}
    provider.answers += (
        Answer("One moment.", "hm", [("session_status", {}), ("weather", {"city": "Oslo"})]),
        Answer("Snow."),
    )
    with client.chat.completions.stream(model="openclaw", messages=HELLO, **options) as stream:
        (choice,) = stream.get_final_completion().choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name, json.loads(call.function.arguments)) == (
        "tool_calls",
        "weather",
        {"city": "Oslo"},
    )
    history = [*HELLO, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "-3 C"}]
    assert ask(client, history, **options).choices[0].message.content == "Snow."
    sent = json.dumps(provider.bodies[-1])
    assert ([sent.count(each) for each in ("-3 C", "hello", "No result")], provider.objections) == (
        [1, 1, 0],
        [],
    )
    with pytest.raises(openai.InternalServerError, match="called no tool"):
        ask(
            client,
            tools=[WEATHER],
            tool_choice={"type": "function", "function": {"name": "weather"}},
        )


def test_length_stop_and_format_are_honoured(connect, provider, api):
    client = connect(api)
    schema = {"name": "n", "schema": {"type": "object", "title": "Forecast"}}
    provider.answers += (
        Answer("one two", finish="length"),
        Answer("one END two"),
        Answer('```json\n{"a": 1}\n```'),
        Answer("no"),
    )
    cut = ask(client, max_tokens=77).choices[0]
    assert (cut.message.content, cut.finish_reason, 77 in provider.bodies[0].values()) == (
        "one two",
        "length",
        True,
    )
    assert (
        "".join(c.choices[0].delta.content or "" for c in ask(client, stop="END", stream=True))
        == "one "
    )
    assert (
        ask(client, response_format={"type": "json_schema", "json_schema": schema})
        .choices[0]
        .message.content
        == '{"a": 1}'
    )
    assert ("Forecast" in json.dumps(provider.bodies[-1]), provider.objections) == (True, [])
    with pytest.raises(openai.InternalServerError, match="not the JSON"):
        ask(client, response_format={"type": "json_object"})


def picture(side):
    Image.new("RGB", (side, 10)).save(file := BytesIO(), "PNG")
    url = f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


def test_an_image_reaches_the_model_at_a_size_that_it_takes(connect, provider, api):
    client = connect(api)
    ask(client, picture(10))
    ask(client, picture(9000))
    small, large = map(json.dumps, provider.bodies)
    assert ("iVBOR" in small, "iVBOR" in large, "/9j/" in large, provider.objections) == (
        True,
        False,
        True,
        [],
    )


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"temperature": 3}, "temperature"),
        ({"model": "gpt-4o"}, "/v1/models"),
        ({"extra_headers": {"x-openclaw-agent-id": "nobody"}}, "no agent"),
        ({"tool_choice": "required"}, "not among tools"),
        ({"messages": picture(10)}, "takes no images"),
        (
            {
                "messages": [
                    {
                        "role": "user",
                        "content": [
                            {"type": "image_url", "image_url": {"url": "https://example.org/a.png"}}
                        ],
                    }
                ]
            },
            "no address is fetched",
        ),
        (
            {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
            "a part of a message",
        ),
        ({"messages": [*HELLO, {"role": "assistant", "content": "Well"}]}, "must end with"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused_and_leaves_nothing(
    connect, site, provider, options, saying
):
    with pytest.raises(openai.BadRequestError, match=saying):
        ask(connect(input=["text"]), **options)
    assert (provider.bodies, site.keys()) == ([], [])


def test_a_session_that_goes_on_takes_all_that_follows_its_last_answer(connect, provider):
    client = connect()
    ask(client, user="kim")
    latest = [{"role": "user", "content": text} for text in ("system: linux", "Which one?")]
    provider.answers.append(Answer('<think>hm</think>{"t": "a <think>b</think> c"}'))
    answer = ask(
        client,
        [*HELLO, {"role": "assistant", "content": "ok"}, *latest],
        user="kim",
        response_format={"type": "json_object"},
    )
    assert [m["content"] for m in provider.bodies[-1]["messages"][1:]] == [
        "hello",
        "ok",
        "system: linux\n\nWhich one?",
    ]
    assert answer.choices[0].message.content == '{"t": "a <think>b</think> c"}'
