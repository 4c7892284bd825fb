import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from _fastcore import members

text = st.text(st.sampled_from('"\\{}[],: a') | st.characters(), max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
)
objects = st.dictionaries(text, values)
indents = st.sampled_from([None, 0, 2, "\t"])


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


@given(values, indents, st.sampled_from([b"", b",1", b"}", b"\n{"]))
def test_value_end_and_minify(value, indent, after):
    data = json.dumps(value, indent=indent).encode()
    assert members.value_end(b"x" + data + after, 1, 1 << 30) == 1 + len(data)
    assert members.minify(data) == compact(value)


@given(objects, indents)
def test_member_at_walks_an_object(value, indent):
    data, position, found = json.dumps(value, indent=indent).encode(), 1, []
    while span := members.member_at(data, position, len(data)):
        start, name_stop, value_start, position = span
        found.append(
            compact([json.loads(data[start:name_stop]), json.loads(data[value_start:position])])
        )
    assert found == list(map(compact, value.items()))


@given(objects, indents, st.lists(text, max_size=2), st.booleans())
def test_names_may_be_listed(value, indent, others, takes_first):
    names = others + list(value)[: int(takes_first)]
    data, listed = json.dumps(value, indent=indent).encode(), tuple(compact(n)[1:-1] for n in names)
    assert members.take(data, listed) == members.take(data, listed.__contains__)
    assert members.has_any(data, listed) == any(name in value for name in names)


@given(objects, indents)
def test_take_parts_an_object(value, indent):
    def wanted(name):
        return len(name) % 2 == 0

    rest, taken = members.take(json.dumps(value, indent=indent).encode(), wanted)
    is_taken = {name: wanted(json.dumps(name)[1:-1]) for name in value}
    assert rest == compact({name: each for name, each in value.items() if not is_taken[name]})
    assert members.minify(b"{%b}" % b",".join(taken)) == compact(
        {name: each for name, each in value.items() if is_taken[name]}
    )


@pytest.mark.parametrize(
    "data", [b"", b"[]", b"{", b'{"a":1,}', b'{,"a":1}', b'{"a":1 "b":2}', b"{}x"]
)
def test_take_refuses_what_is_no_object(data):
    with pytest.raises(ValueError, match="not a JSON object"):
        members.take(data, bool)


@given(st.binary() | objects.map(compact), st.integers(-5, 50), st.integers(-5, 50))
def test_positions_stay_inside_any_bytes(data, start, stop):
    assert -1 <= members.value_end(data, start, stop) <= max(0, min(stop, len(data)))
    assert all(0 <= each <= len(data) for each in members.member_at(data, start, stop) or ())
    assert len(members.minify(data)) <= len(data)


@pytest.mark.parametrize("depth", [1, 7, 50_000])
def test_depth_counts_brackets_outside_strings(depth):
    text = b'{"a":' * depth + rb'"[[{\"[["' + b"}" * depth
    assert members.is_deeper(text, depth - 1) and not members.is_deeper(text, depth)
    lines = b'{"cut":[[\n' * 3 + text + b"\n"
    assert members.has_deeper_line(lines, max(3, depth) - 1)
    assert not members.has_deeper_line(lines, max(3, depth))
