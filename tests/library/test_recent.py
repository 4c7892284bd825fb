"""The quick way to the newest messages must agree with the walk that the gateway takes."""

from hypothesis import given
from hypothesis import strategies as st

from openclaw.library import recent
from openclaw.store.chunks import Generated
from openclaw.store.history import conversation
from tests.support import encode, joined, transcript

ODDITIES = [
    {"type": "custom"},
    {"type": "compaction"},
    {"type": "reset"},
    {"type": "session"},
    {"type": "unheard-of"},
    {"type": None},
    {"type": "leaf", "targetId": "1"},
    {"appendMode": "side"},
    {"parentId": None},
    {"parentId": ""},
    {"parentId": "1"},
    {"parentId": "lost"},
    {"id": "2"},
    {"id": ""},
    {"message": None},
    {"message": {"role": "user", "content": "\ud83d"}},
    {"message": {"role": "user", "content": "long " * 200}},
]


def stream(lines, per_block):
    class Blocks(Generated):
        def blocks_backwards(self):
            return reversed(self.blocks())

    blocks = [joined(lines[n : n + per_block]) for n in range(0, len(lines), per_block)]
    return Blocks(lambda: blocks, len(lines))


@given(
    st.integers(0, 12),
    st.dictionaries(st.integers(0, 11), st.sampled_from(ODDITIES), max_size=3),
    st.none() | st.integers(0, 13),
    st.integers(1, 13),
)
def test_it_agrees_with_the_walk(count, odd, limit, per_block):
    lines = transcript("id", [])
    for n in range(count):
        event = {"type": "message", "id": str(n), "parentId": str(n - 1) if n else None}
        lines.append(encode(event | {"message": {"role": "user", "content": n}} | odd.get(n, {})))
    events = stream(lines, per_block)
    walked = [event.parsed_message() for event in conversation(events)][:limit]
    assert recent.newest_messages(events, limit) == walked[::-1]


def test_a_straight_transcript_needs_no_walk(monkeypatch):
    monkeypatch.delattr(recent, "conversation")
    events = stream(transcript("id", list("abcde")), 2)
    assert [len(recent.newest_messages(events, n)) for n in (None, 3, 9)] == [5, 3, 5]
