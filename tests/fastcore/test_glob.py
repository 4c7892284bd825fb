import re

from hypothesis import given
from hypothesis import strategies as st

from _fastcore.glob import Globs

text = st.text(st.sampled_from("ab:*?[\\\0é会🦞") | st.characters(codec="utf-8"), max_size=8)


def reference(patterns, key):
    wild = {"*": ".*", "?": "."}
    regexes = ("".join(wild.get(c) or re.escape(c) for c in pattern) for pattern in patterns)
    return next((n for n, regex in enumerate(regexes) if re.fullmatch(regex, key, re.DOTALL)), -1)


@given(st.lists(text, max_size=4), st.lists(text))
def test_agrees_with_a_regular_expression(patterns, keys):
    assert list(Globs(patterns).first(keys)) == [reference(patterns, key) for key in keys]


@given(text, st.data())
def test_a_pattern_made_from_a_key_matches_it(key, data):
    pattern = "".join(data.draw(st.sampled_from([c, "?", "*", c + "*"])) for c in key)
    assert list(Globs([pattern]).first([key])) == [0]


def test_many_stars_do_not_backtrack_for_ever():
    assert list(Globs(["a*" * 200 + "b"]).first(["a" * 4000])) == [-1]
