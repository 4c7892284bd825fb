"""Any stored history gives a request that each API accepts."""

import json
import re
from base64 import b64encode

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw.agent.context.reading import item_of
from openclaw.agent.context.repair import repaired
from openclaw.agent.model.endpoint import Endpoint
from openclaw.agent.model.fitting import request_body
from openclaw.agent.model.prompt import Image, Prompt
from openclaw.agent.tools import calling
from openclaw.config.providers import Compatibility
from openclaw.config.settings import ModelParams
from tests.providers.strict import CHECKS
from tests.support import joined, transcript

MODEL = ("p", "claude-haiku-4-5")
junk = st.none() | st.integers() | st.just([1]) | st.just({"a": None})
texts = st.sampled_from(["", " \n", "hi", "NO_REPLY", "System: x"]) | st.text(max_size=5)
ids = st.sampled_from(["a", "b", " a", "", "é:1", "c" * 83, "call_1|fc_1", "call_1|fc_2"]) | junk
arguments = st.just({"a": 1}) | st.sampled_from(["{", "[]", '{"a": 1}']) | junk
reasoning_item = json.dumps({"type": "reasoning", "id": "rs_1", "encrypted_content": "x"})


def blocks(api):
    # A model's own signatures are sound, since its provider wrote them.
    signature = {"anthropic-messages": "signed t", "openai-responses": reasoning_item}.get(
        api, "reasoning"
    )
    return st.one_of(
        st.fixed_dictionaries({"type": st.just("text"), "text": texts | junk}),
        st.fixed_dictionaries(
            {"type": st.sampled_from(["toolCall", "tool_use"])},
            optional={
                "id": ids,
                "name": st.sampled_from(["read", "a b.c", "n" * 70]) | junk,
                "arguments": arguments,
            },
        ),
        st.fixed_dictionaries(
            {"type": st.just("thinking"), "thinking": st.just("t")},
            optional={"thinkingSignature": st.sampled_from([signature, "", " "]) | junk},
        ),
        st.just({"type": "image", "mimeType": "image/png", "data": "AAAA"}),
        st.fixed_dictionaries({"type": texts}),
        texts,
        junk,
    )


def messages(api):
    content = texts | st.lists(blocks(api), max_size=4) | junk
    answer = {
        "provider": st.just("p"),
        "api": st.just(api),
        "model": st.sampled_from([MODEL[1], "other", "delivery-mirror"]),
    }
    openai_call = st.fixed_dictionaries(
        {},
        optional={
            "id": ids,
            "function": st.fixed_dictionaries({"name": texts, "arguments": arguments}) | junk,
        },
    )
    return st.one_of(
        st.fixed_dictionaries(
            {
                "role": st.sampled_from(["user", "system", "bashExecution"]) | junk,
                "content": content,
            }
        ),
        st.fixed_dictionaries(
            {"role": st.just("assistant"), "content": content, **answer},
            optional={
                "stopReason": st.sampled_from(["stop", "error", "aborted", "length"]),
                "tool_calls": st.lists(openai_call, max_size=2),
            },
        ),
        st.fixed_dictionaries(
            {"role": st.sampled_from(["toolResult", "tool"]), "content": content},
            optional={"toolCallId": ids, "tool_call_id": ids, "isError": st.booleans()},
        ),
    )


def body_for(api, history, tools=("session_status",), thinking=""):
    endpoint = Endpoint(
        model=MODEL,
        model_id=MODEL[1],
        vendor="",
        api=api,
        url="",
        silence_seconds=1,
        proxy=None,
        tls=None,
        reasons=True,
        max_tokens=None,
        params=ModelParams(),
        compat=Compatibility(),
        quirks=frozenset(),
    )
    items = list(map(item_of, history))
    images = {each: Image("image/png", each.data) for item in items for each in item.images}
    prompt = Prompt(
        system="s",
        messages=repaired(items, (*MODEL, api), images),
        tools=calling.schemas(tools),
        thinking=thinking,
        cache_key="k",
    )
    return json.loads(msgspec.json.encode(request_body(endpoint, prompt)))


@pytest.mark.parametrize("api", CHECKS)
@given(data=st.data())
def test_any_history_is_accepted_and_is_left_as_it_was(api, data):
    history = data.draw(st.lists(messages(api), max_size=8))
    before = json.dumps(history)
    tools = data.draw(st.sampled_from([(), ("session_status",)]))
    CHECKS[api](body_for(api, history, tools, data.draw(st.sampled_from(["", "off", "high"]))))
    assert json.dumps(history) == before


def user(text):
    return {"role": "user", "content": text}


def calls(*names):
    return {
        "role": "assistant",
        "content": [{"type": "toolCall", "id": "0", "name": name} for name in names],
    }


def result(text):
    return {"role": "toolResult", "toolCallId": "0", "content": text}


def test_each_result_stays_with_its_call_although_ids_repeat():
    history = [
        user("go"),
        calls("lost"),
        user("again"),
        calls("a", "b"),
        {"role": "assistant", "content": "aside"},
        result("of a"),
        result("of b"),
        result("stray") | {"toolCallId": "9"},
    ]
    sent = body_for("openai-completions", history)["messages"]
    names = {call["id"]: call["function"]["name"] for m in sent for call in m.get("tool_calls", ())}
    assert {names[m["tool_call_id"]]: m["content"] for m in sent if m["role"] == "tool"} == {
        "lost": "[No result.]",
        "a": "of a",
        "b": "of b",
    }
    longer = body_for("openai-completions", [*history, user("more"), calls("c")])["messages"]
    assert longer[: len(sent) - 1] == sent[:-1]  # Otherwise no provider could cache the prompt.


def test_an_imported_transcript_is_mended_in_the_request_only(start, site, provider, api):
    png = b64encode(b"\x89PNG\r\n\x1a\n").decode()
    mirror = {"role": "assistant", "provider": "openclaw", "model": "delivery-mirror"}
    history = [
        user([{"type": "image", "mimeType": "image/jpeg", "data": png}]),
        user("Which fruit?"),
        {"role": "assistant", "content": "A kiwi."},
        mirror | {"content": "A kiwi."},
        user("private") | {"excludeFromContext": True},
        mirror | {"content": "A reminder."},
    ]
    lines = transcript("id0", []) + [
        json.dumps({"type": "message", "id": str(n), "message": m}).encode()
        for n, m in enumerate(history)
    ]
    site.add("main", [])
    site.write("id0.jsonl", joined(lines))
    assert start(**provider.config(api)).connect().inbound("ann")["replies"][0]["text"] == "ok"
    sent = json.dumps(provider.bodies)
    assert [sent.count(each) for each in ("A kiwi.", "A reminder.", "private", png)] == [1, 1, 0, 1]
    assert re.search(rf'image/png(;base64,|", "data": "){png}', sent)
    assert site.export("main")[: len(lines)] == lines
