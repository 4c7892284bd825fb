import re
from textwrap import indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw.bridges import markdown
from openclaw.bridges.slack import MRKDWN
from openclaw.bridges.telegram import HTML
from tests.bridges.network import units
from tests.bridges.telegram_server import shown

PIECES = [
    "word",
    " ",
    "\n",
    "\n\n",
    "*",
    "**",
    "_",
    "`",
    "\n```\n",
    "\n> ",
    "\n- ",
    "# ",
    "~~",
    "😀",
]
PIECES += [
    "<b>",
    "</i>",
    "&amp;",
    "<!channel>",
    '[a](https://example.com/?a="&b)',
    "[a](javascript:x)",
]
texts = st.lists(st.sampled_from(PIECES), max_size=120).map("".join)


@pytest.mark.parametrize(
    ("text", "telegram", "slack"),
    [
        (
            "**a** _b_ ~~c~~ `d<`",
            "<b>a</b> <i>b</i> <s>c</s> <code>d&lt;</code>",
            "*a* _b_ ~c~ `d&lt;`",
        ),
        ("# T\n\n- a\n- b", "<b>T</b>\n\n• a\n• b", "*T*\n\n• a\n• b"),
        ("```py\na < b\n```", "<pre>a &lt; b</pre>", "```\na &lt; b\n```"),
        (
            "[x](https://a.example/?b&c)",
            '<a href="https://a.example/?b&amp;c">x</a>',
            "<https://a.example/?b&amp;c|x>",
        ),
        ("<!channel> <b>x</b>", *["&lt;!channel&gt; &lt;b&gt;x&lt;/b&gt;"] * 2),
        ("[x](tg://user?id=1)", *["x (tg://user?id=1)"] * 2),
        ("a_b_c 2 * 3 * 4", *["a_b_c 2 * 3 * 4"] * 2),
        ("2*3*4 __init__.py a.example/__b__/c", *["2*3*4 __init__.py a.example/__b__/c"] * 2),
        ("2024. a\n2019. b", *["2024. a\n2019. b"] * 2),
    ],
)
def test_each_dialect(text, telegram, slack):
    assert (markdown.render(text, HTML), markdown.render(text, MRKDWN)) == (telegram, slack)


@given(texts)
def test_any_text_is_markup_that_telegram_takes_and_notifies_nobody_on_slack(text):
    assert shown(markdown.render(text, HTML)).count("word") == text.count("word")
    assert "<!" not in markdown.render(text, MRKDWN)


@given(texts, st.integers(150, 300))
def test_parts_fit_and_lose_nothing(text, limit):
    def letters(text):
        return "".join(text.replace("`", "").split())

    parts = markdown.split(text, limit)
    assert all(units(part) <= limit for part in parts)
    assert letters("".join(parts)) == letters(text)


@pytest.mark.parametrize(
    ("before", "info"), [("", "python title=" + "x" * 50), ("1.  item\n\n", "")]
)
def test_code_that_is_cut_is_closed_and_opened_again(before, info):
    code = indent(f"```{info}\n" + "x = a*b*c\n" * 60 + "```", "    " if before else "")
    parts = [
        markdown.render(part, HTML) for part in markdown.split(f"{before}{code}\n\n*end*", 200)
    ]
    assert "".join(re.findall("<pre>(.*?)</pre>", "".join(parts), re.S)).count("x = a*b*c") == 60
    assert (parts[-1].endswith("<i>end</i>"), "`" in "".join(parts)) == (True, False)
