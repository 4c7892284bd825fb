"""Inline reasoning, the words for silence, and errors, as models and providers write them."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw.agent.model.errors import ContextOverflowError, TransientError, error_for_status
from openclaw.agent.model.inline_tags import InlineTags
from openclaw.sessions.silence import to_deliver

TAGGED = {
    "<think>secret</think>\n\nHello.": "Hello.",
    "<THINKING a='b'>secret `</THINKING>One <thought>secret</thought>two": "One two",
    "secret\n</think>\nHello.": "Hello.",
    "<think>secret": "",
    "Hello.\n<think>secret": "Hello.\n",
    "<think>secret</think><final>Hello.</final>": "Hello.",
    "Write `<think>` or ``</think>``.": "Write `<think>` or ``</think>``.",
    "```\n<think>kept</think>\n```\n<think>secret</think>": "```\n<think>kept</think>\n```\n",
    "Models use a <think> tag.": "Models use a <think> tag.",
    "1 < 2, and <b>x</b> <": "1 < 2, and <b>x</b> <",
    "<think>a<think>b</think>secret</think>hi": "hi",
    "Sure. <think>secret, never closed": "Sure. ",
    "It`s fine <think>secret</think>ok": "It`s fine ok",
    "```\nx\n````\n<think>secret</think>hi": "```\nx\n````\nhi",
    "~~~\n<think>kept</think>\n~~~": "~~~\n<think>kept</think>\n~~~",
    "a ` b\n<think>secret</think>c": "a ` b\nc",
}


@given(st.sampled_from(list(TAGGED)), st.sets(st.integers(0, 70)))
def test_tags_are_read_alike_wherever_the_text_is_split(text, cuts):
    tags, places = InlineTags(), sorted({0, len(text), *cuts})
    for start, end in pairwise(places):
        tags.feed(text[start:end])
    tags.finish(is_whole=True)
    assert "".join(tags.visible) == TAGGED[text]


@pytest.mark.parametrize(
    "text",
    [
        "NO_REPLY",
        " no_reply.\n",
        "**NO_REPLY**",
        "`NO_REPLY`",
        '"NO_REPLY"',
        "NO_REPLY NO_REPLY",
        "_No_Reply_!",
        '{"action": "NO_REPLY"}',
        "<b>HEARTBEAT_OK</b>",
        "**HEARTBEAT_OK**",
        "heartbeat_ok.",
        "HEARTBEAT_OK ✅",
        "[[reply_to_current]] NO_REPLY",
        "ANNOUNCE_SKIP",
    ],
)
def test_silence(text):
    assert to_deliver(text) == ""


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("Done.\n\nNO_REPLY", "Done."),
        ("Done. **NO_REPLY**", "Done."),
        ("**Done.** NO_REPLY", "**Done.**"),
        ("NO_REPLY\nDone.", "Done."),
        ("NO_REPLYDone.", "Done."),
        ("HEARTBEAT_OK - the disk is full", "the disk is full"),
        ("The disk is full.\n**HEARTBEAT_OK**", "The disk is full."),
        ("[[reply_to_current]] Hello", "Hello"),
        ("NO_REPLY means that nothing is sent.", None),
        ("Write to no_reply@example.org", None),
        ("Say HEARTBEAT_OK if all is well", None),
        ("See [[Wiki link]]", None),
    ],
)
def test_a_word_beside_real_text(text, sent):
    assert to_deliver(text) == (sent or text)


def test_in_the_background_only_a_long_text_outweighs_the_acknowledgement():
    assert to_deliver("All is well. HEARTBEAT_OK", is_background=True) == ""
    assert to_deliver("x" * 301 + " HEARTBEAT_OK", is_background=True) == "x" * 301


def error(status, message):
    return error_for_status(
        "p", status, {}, json.dumps({"error": {"message": message}}, ensure_ascii=False).encode()
    )


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "prompt is too long: 213462 tokens > 200000 maximum"),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"),
        (400, "Your input exceeds the context window of this model"),
        (400, "The input token count (1196265) exceeds the maximum number of tokens allowed"),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812"),
        (400, "Please reduce the length of the messages or completion"),
        (400, "Invalid request: Your request exceeded model token limit: 262144"),
        (400, "Input is too long for requested model."),
        (400, "Range of input length should be [1, 30720]"),
        (400, "请求的上下文过长"),
        (413, ""),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
        (429, "tokens in request more than max tokens allowed"),
        (500, "the request exceeds the available context size, try increasing it"),
        (502, "Prompt exceeds max length"),
    ],
)
def test_an_overflow_in_each_provider_s_words(status, message):
    assert isinstance(error(status, message), ContextOverflowError)


@pytest.mark.parametrize(
    "message",
    [
        "Too many tokens, please wait (throttling)",
        "This request would exceed the rate limit of 30,000 input tokens per minute. Reduce the prompt length",
    ],
)
def test_a_rate_limit_is_no_overflow(message):
    assert isinstance(error(429, message), TransientError)
