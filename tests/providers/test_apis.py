"""Whole turns through each API, against a provider that refuses what the real one refuses."""

import json

import pytest

from tests.providers.server import KEY, Answer, Refusal


def say(client, text="hello", peer="ann"):
    return "".join(reply["text"] for reply in client.inbound(peer, text)["replies"])


def last_message(site):
    return json.loads(site.export("main")[-1])["message"]


def test_a_turn_with_reasoning_and_tools_and_the_turn_after_it(start, site, provider, api):
    client = start(**provider.config(api)).connect()
    calls = [("session_status", {}), ("sessions_list", {"limit": 1})]
    provider.answers += Answer("Looking.", "hm", calls), Answer("All is well.", "so")
    assert say(client, "/think high how is it?") == "All is well."
    demanded = {"openai-responses": "sealed hm", "anthropic-messages": "signed hm"}.get(api, "")
    assert all(each in json.dumps(provider.bodies[1]) for each in (demanded, "statusText"))
    stored = last_message(site)
    assert (stored["api"], stored["usage"]) == (
        api,
        {"input": 10, "output": 7, "cacheRead": 60, "cacheWrite": 30, "totalTokens": 107},
    )
    assert (say(client), provider.objections) == ("ok", [])


def test_a_conversation_moves_from_each_api_to_the_next(start, provider):
    config, apis = (
        provider.config("openai-completions"),
        ["openai-responses", "anthropic-messages", "openai-completions"],
    )
    providers = config["models"]["providers"]
    providers |= {api: providers["strict"] | {"api": api} for api in apis}
    client = start(**config).connect()
    say(client, "/think medium")
    for api in apis * 2:
        assert say(client, f"/model {api}/claude-haiku-4-5").startswith("Model set")
        provider.answers += Answer("", "hm", [("session_status", {})]), Answer("done", "so")
        assert say(client) == "done"
    assert provider.objections == []


@pytest.mark.parametrize(
    ("answer", "told", "reason"),
    [
        (Answer("Half a sen", finish="length"), "Half a sen\n\n⚠️ The answer was cut off", "length"),
        (Answer("", "hm", finish="length"), "⚠️ The model reached its length limit", "length"),
        (Answer("Step one", finish="filter"), "⚠️ The provider's content filter", "content_filter"),
        (Answer(" \n"), "⚠️ The model gave an empty answer", "error"),
    ],
    ids=["cut", "used-up", "filtered", "empty"],
)
def test_an_unfinished_reply_is_told_and_kept(start, site, provider, api, answer, told, reason):
    client = start(**provider.config(api)).connect()
    provider.answers.append(answer)
    assert say(client).startswith(told)
    stored, (row,) = last_message(site), client.call("sessions.list")["sessions"]
    assert (stored["stopReason"], stored["usage"]["output"], row["status"]) == (reason, 7, "failed")
    assert told.partition("⚠️ ")[2] in stored["errorMessage"]
    assert (say(client), provider.objections) == ("ok", [])


def test_inline_reasoning_reaches_no_chat_no_client_and_no_later_prompt(start, provider, api):
    client = start(**provider.config(api)).connect()
    provider.answers.append(Answer("<think>the party</think>\n<final>Nothing.</final>"))
    assert [say(client), say(client)] == ["Nothing.", "ok"]
    deltas = [each for each in client.events("chat") if each["state"] == "delta"]
    assert "party" not in json.dumps([deltas, provider.bodies])


@pytest.mark.parametrize(
    ("api", "name", "level", "fields"),
    [
        (
            "anthropic-messages",
            "claude-haiku-4-5",
            "low",
            {"thinking": {"type": "enabled", "budget_tokens": 2048}},
        ),
        (
            "anthropic-messages",
            "claude-haiku-4-5",
            "max",
            {"thinking": {"type": "enabled", "budget_tokens": 30976}},
        ),
        (
            "anthropic-messages",
            "claude-opus-5",
            "minimal",
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
        ),
        ("anthropic-messages", "claude-opus-4-8", "xhigh", {"output_config": {"effort": "xhigh"}}),
        ("anthropic-messages", "claude-opus-5", "adaptive", {"thinking": {"type": "adaptive"}}),
        ("anthropic-messages", "claude-sonnet-4-6", "off", {"thinking": {"type": "disabled"}}),
        ("openai-responses", "gpt", "off", {"reasoning": {"effort": "none"}}),
        ("openai-responses", "gpt", "max", {"reasoning": {"effort": "max"}}),
        ("openai-completions", "gpt", "xhigh", {"reasoning_effort": "xhigh"}),
    ],
)
def test_thinking_levels(start, provider, api, name, level, fields):
    client = start(**provider.config(api, name)).connect()
    assert [say(client, f"/think {level}"), say(client)] == [
        f"Thinking level set to {level}.",
        "ok",
    ]
    assert fields.items() <= provider.bodies[0].items()


def test_anthropic_s_cache_is_marked_before_what_changes(start, provider):
    client = start(**provider.config("anthropic-messages")).connect()
    say(client), say(client)
    stable, dated = provider.bodies[1]["system"]
    assert ("cache_control" in stable, "time zone" in stable["text"]) == (True, False)
    assert ("cache_control" in dated, "time zone" in dated["text"]) == (False, True)
    assert provider.bodies[0]["system"] == [stable, dated]
    assert "cache_control" in provider.bodies[1]["messages"][-1]["content"][-1]


def test_a_signature_that_is_refused_is_left_out(start, provider):
    client = start(**provider.config("anthropic-messages")).connect()
    provider.answers += (
        Answer("", "hm", [("session_status", {})]),
        Refusal(400, "Invalid `signature` in `thinking` block"),
    )
    assert (say(client, "/think low hi"), provider.objections) == ("ok", [])
    assert "signed" not in json.dumps(provider.bodies[-1])


def test_a_query_stays_last_and_the_length_field_is_the_configured_one(start, provider):
    config = provider.config(
        "openai-completions", maxTokens=50, compat={"maxTokensField": "max_completion_tokens"}
    )
    config["models"]["providers"]["strict"]["baseUrl"] += "/?api-version=2024-10-21"
    assert say(start(**config).connect()) == "ok"
    assert (provider.paths, provider.bodies[0]["max_completion_tokens"]) == (
        ["/v1/chat/completions?api-version=2024-10-21"],
        50,
    )


@pytest.fixture
def with_fallback(start, provider):
    config = provider.config("anthropic-messages")
    providers = config["models"]["providers"]
    providers["spare"] = providers["strict"] | {
        "api": "openai-responses",
        "models": [{"id": "two"}],
    }
    config["agents"]["defaults"]["model"] = {
        "primary": "strict/claude-haiku-4-5",
        "fallbacks": ["nowhere/x", "spare/two"],
    }
    return start(**config).connect()


@pytest.mark.parametrize(
    "failures",
    [[Refusal(529, "busy")] * 3, [Refusal(401, "")], [Answer("")]],
    ids=["busy", "key", "empty"],
)
def test_a_fallback_answers_that_turn_alone(with_fallback, site, provider, failures):
    provider.answers += failures
    assert (say(with_fallback), last_message(site)["model"]) == ("ok", "two")
    assert (say(with_fallback), last_message(site)["model"]) == ("ok", "claude-haiku-4-5")


def test_nothing_stands_in_for_a_chosen_model(with_fallback, provider):
    say(with_fallback, "/model two")
    provider.answers.append(Refusal(400, f"bad key {KEY}"))
    assert say(with_fallback).endswith("answered 400: bad key [key]")


@pytest.mark.parametrize(
    "override",
    [
        {"providerOverride": "claude-cli"},
        {"providerOverride": "spare", "modelOverrideSource": "auto"},
    ],
)
def test_an_imported_choice_that_nobody_can_follow_gives_way(site, request, provider, override):
    site.add("main", modelOverride="two", **override)
    assert say(request.getfixturevalue("with_fallback")) == "ok"
    assert provider.bodies[0]["model"] == "claude-haiku-4-5"


def test_commentary_before_the_final_answer_is_not_sent(start, provider):
    client = start(**provider.config("openai-responses")).connect()
    provider.answers += (Answer(text, commentary="Not for me.") for text in ("NO_REPLY", "Yes."))
    assert [say(client), say(client)] == ["", "Yes."]


def test_an_empty_reply_after_a_tool_call_is_no_success(start, provider, api):
    client = start(**provider.config(api)).connect()
    provider.answers += Answer("Let me check.", calls=[("session_status", {})]), Answer("")
    assert "empty answer" in say(client)


def test_a_length_limit_that_leaves_no_room_is_lowered(start, provider):
    client = start(**provider.config("openai-completions", maxTokens=32_000)).connect()
    provider.answers.append(
        Refusal(
            400,
            "'max_tokens' is too large: 32000. This model's maximum context length is 32000 tokens",
        )
    )
    assert (say(client), provider.bodies[-1]["max_tokens"]) == ("ok", 4096)


def test_a_mistyped_provider_is_refused(start, provider):
    assert "is unknown" in say(
        start(**provider.config("openai-completions")).connect(), "/model antropic/claude"
    )
