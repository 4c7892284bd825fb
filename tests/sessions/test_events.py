import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw.sessions.events import active_path, count_events
from openclaw.sessions.jsontext import UNREADABLE
from tests.support import encode, message

ABSENT = object()


@st.composite
def trees(draw):
    events = []
    for number in range(draw(st.integers(0, 12))):
        known = [event["id"] for event in events]
        link = draw(st.sampled_from([None, ABSENT, "lost", *known, *known[-1:] * 4]))
        kind = draw(st.sampled_from(["message", "message", "compaction", "leaf"]))
        event = {"type": kind, "id": f"e{number}"}
        if link is not ABSENT:
            event["targetId" if kind == "leaf" else "parentId"] = link
        if kind == "message" and draw(st.integers(0, 5)) == 0:
            event["appendMode"] = "side"
        events.append(event)
    return events


def read_forwards(events):
    paths, leaf = {None: []}, []
    for event in events:
        if event["type"] == "leaf":
            leaf = paths[event["id"]] = paths.get(event.get("targetId", ABSENT), leaf)
            continue
        paths[event["id"]] = [*paths.get(event.get("parentId", ABSENT), leaf), event["id"]]
        leaf = leaf if event.get("appendMode") == "side" else paths[event["id"]]
    return leaf


def path_of(lines):
    return [event.id for _, event in active_path(lambda: reversed(lines))][::-1]


@given(trees())
def test_reading_backwards_finds_the_same_path(events):
    assert path_of(list(map(encode, events))) == read_forwards(events)


def test_nothing_attaches_before_a_reset():
    reset = encode({"type": "reset", "id": "r", "parentId": "b"})
    lines = [message("a", ""), message("b", "", "a"), reset, message("c", "", "a")]
    assert path_of(lines) == ["a", "b", "r", "c"]


def test_only_the_end_is_read():
    lines = iter([message(f"m{n}", "", f"m{n - 1}") for n in range(1000, 0, -1)])
    assert next(active_path(lambda: lines))[1].id == "m1000"
    assert len(list(lines)) == 999


def test_what_counts_as_a_message():
    block = b'{"type":"message"}\n{"role":"user"}\n{"message":{"role":"tool"}}\n{"role":"x"}\n{"type":[]}\n'
    assert count_events(block) == (5, 3)


@pytest.mark.parametrize(
    "line", [b"", b"[]", b"{", b"{}{}", b'{"a":"\xff"}', b'{"a":\n1}', b"{}\r"]
)
def test_an_event_must_be_one_line_of_json(line):
    with pytest.raises(UNREADABLE):
        count_events(message("m", "fine") + b"\n" + line + b"\n")
