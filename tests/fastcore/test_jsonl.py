import re

from hypothesis import given
from hypothesis import strategies as st

from _fastcore import jsonl

pieces = st.sampled_from([b"\n", b"{}\n", b"{", b"}", b"\r", b'{"a":1}\n']) | st.binary(max_size=4)
data = st.lists(pieces, max_size=20).map(b"".join)


def boundaries(text):
    return sorted({0, len(text), *(match.end() for match in re.finditer(b"\n", text))})


@given(data)
def test_split(text):
    assert jsonl.split(text) == [line for line in text.split(b"\n") if line]


@given(data)
def test_count_tidy(text):
    is_tidy = re.fullmatch(rb"(\{[^\r\n]*\}\n)*", text)
    assert jsonl.count_tidy(text) == (text.count(b"\n") if is_tidy else -1)


@given(data.filter(len), st.integers(1, 12), st.data())
def test_block_end(text, size, draws):
    start = draws.draw(st.sampled_from(boundaries(text)[:-1]))
    later = [each for each in boundaries(text) if each > start]
    fitting = [each for each in later if each - start <= size]
    assert jsonl.block_end(text, start, size) == max(fitting, default=later[0])


@given(data.filter(len), st.integers(1, 12), st.data())
def test_block_start(text, size, draws):
    stop = draws.draw(st.sampled_from(boundaries(text)[1:]))
    earlier = [each for each in boundaries(text) if each < stop]
    fitting = [each for each in earlier if stop - each <= size]
    assert jsonl.block_start(text, stop, size) == min(fitting, default=earlier[-1])


@given(st.lists(data))
def test_seen_finds_repeated_lines(blocks):
    seen, model = jsonl.Seen(), set()
    for block in blocks:
        lines = jsonl.split(block)
        repeated = [n for n, line in enumerate(lines) if line in model or line in lines[:n]]
        assert seen.add_lines(block) == repeated
        model.update(lines)


def test_seen_keeps_everything_as_it_grows():
    seen = jsonl.Seen()
    assert all(seen.add(str(n)) for n in range(50_000))
    assert [n for n in range(100_000) if str(n) in seen] == list(range(50_000))


@given(st.lists(st.sampled_from([b"", b"a", b"bc"])), st.integers(-1, 6))
def test_line_at(lines, number):
    data = b"\n".join(lines)
    assert jsonl.line_at(data, number) == dict(enumerate(jsonl.split(data))).get(number)
