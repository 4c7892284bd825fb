"""What every store must do."""

import json
from array import array

import pytest

from _fastcore import flags
from openclaw import limits
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.store.types import Query
from tests.support import entry, message, transcript

A, B, C = (f"agent:main:{name}" for name in "abc")
SKILLS = {"prompt": "".join(f"skill {n * n}\n" for n in range(4000))}


def keys_of(store, query=None, limit=None):
    return [row.key for row in store.rows(query or Query(), limit)]


def remove(store, *keys):
    return store.remove([store.get(key).id for key in keys], store.revision())


def test_an_entry_keeps_unknown_fields_and_their_bytes(store):
    odd = b'"price":1.10,"zero":-0,"big":1e999,"cut":"\\ud83d","label":5'
    store.put(A, entry("s")[:-1] + b"," + odd + b"}")
    store.patch(A, {"status": "done"})
    assert odd in store.session(A).entry.whole()


def test_a_bulky_field_is_stored_once_and_goes_with_its_last_user(store):
    store.put(A, entry("a", skillsSnapshot=SKILLS))
    once = store.usage(1).bulky_bytes
    store.put(B, entry("b", skillsSnapshot=SKILLS))
    assert store.usage(1).bulky_bytes == once > 0
    assert len(store.get(A).entry) < 100
    remove(store, A)
    assert json.loads(store.session(B).entry.whole())["skillsSnapshot"] == SKILLS
    remove(store, B)
    assert store.usage(1).bulky_bytes == 0


def test_rows_come_newest_first_then_by_key(store):
    for key, at in ((C, 5), (A, 1), (B, 5), ("agent:main:internal-session-effects:x", 9)):
        store.put(key, entry(key, at))
    visible = Query(without_flags=flags.HIDDEN)
    assert keys_of(store, visible) == [B, C, A]
    assert keys_of(store, visible, 1) == [B]
    assert (store.count(Query()), store.count(visible), store.count(Query(since=5))) == (4, 3, 3)
    assert keys_of(store, Query(ids=array("q", [store.get(A).id]))) == [A]
    assert keys_of(store, Query(ids=array("q"))) == []


def test_key_batches_cover_every_row_once(store, monkeypatch):
    monkeypatch.setattr(limits, "SCAN_ROWS_MAX", 3)
    keys = [f"agent:main:{kind}:{n}" for n in range(7) for kind in ("cron", "hook")]
    for key in keys:
        store.put(key, entry(key))

    def found(**filters):
        return [key for _, batch in store.key_batches(**filters) for key in batch]

    assert found() == keys
    assert found(prefix="agent:main:h") == keys[1::2]
    assert found(with_flags=flags.CRON) == keys[::2]
    assert list(store.columns().ids) == [store.get(key).id for key in keys]


def test_events_survive_sealing_in_both_directions(store):
    lines = transcript("s", [f"{n} " * 400 for n in range(300)])
    store.put(A, entry("s"))
    for start in range(0, len(lines), 7):
        store.append(A, lines[start : start + 7])
    events = store.session(A).current.events
    assert list(events.lines()) == lines
    assert list(events.lines_backwards()) == lines[::-1]
    assert max(chunk.size for chunk in events.chunks()) <= limits.CHUNK_BYTES_MAX
    assert store.usage(1).transcript_bytes < sum(map(len, lines)) / 4


def test_another_session_id_starts_a_generation(store):
    store.put(A, entry("old", 1))
    store.append(A, [message("m", "before")])
    store.patch(A, {"sessionId": "new", "updatedAt": 2})
    session = store.session(A)
    assert [(t.session_id, t.events.count()) for t in session.transcripts] == [
        ("old", 1),
        ("new", 0),
    ]
    assert store.keys_using("old") == [A]
    store.drop_generations(list(store.generations()))
    assert store.session(A).earlier == ()
    assert store.transcripts("old") == []


def test_a_shared_transcript_goes_with_its_last_user(store):
    store.put(A, entry("s"))
    twin = store.session(A)
    twin.key = B
    store.put_sessions([twin])
    store.append(A, [message("m", "both")])
    remove(store, A)
    assert list(store.session(B).current.events.lines()) == [message("m", "both")]
    remove(store, B)
    assert store.transcripts("s") == []


def test_a_row_written_since_is_not_removed(store):
    store.put(A, entry("a"))
    store.put(B, entry("b"))
    columns = store.columns()
    store.append(B, [message("m", "just now")])
    assert store.remove(columns.ids, columns.revision) == [columns.ids[0]]
    assert keys_of(store) == [B]


def test_a_failure_inside_a_transaction_takes_only_itself_back(store):
    with store.transaction():
        store.put(A, entry("a"))
        with pytest.raises(NotFoundError), store.transaction():
            store.put(B, entry("b"))
            store.append(C, [message("m", "nobody")])
    assert keys_of(store) == [A]


@pytest.mark.parametrize(
    "line", [b"", b"[]", b"{", b"{}{}", b'{"a":"\xff"}', b'{"a":\n1}', b"{}\r"]
)
def test_an_event_must_be_one_line_of_json(store, line):
    store.put(A, entry("a"))
    with pytest.raises(InvalidInputError):
        store.append(A, [message("m", "fine"), line])
    assert store.session(A).current.events.count() == 0


@pytest.mark.parametrize(
    ("key", "data"),
    [(A, b"[]"), (A, b"{}"), (A, entry("a", "soon")), (A.upper(), entry("a")), ("", entry("a"))],
)
def test_a_bad_key_or_entry_is_refused(store, key, data):
    with pytest.raises(InvalidInputError):
        store.put(key, data)


def test_limits_hold_at_their_edge(store, monkeypatch):
    line = message("m", "x")
    monkeypatch.setattr(limits, "EVENT_BYTES_MAX", len(line))
    monkeypatch.setattr(limits, "ENTRY_BYTES_MAX", len(entry("a")))
    longest = "k" * limits.KEY_CHARS_MAX
    store.put(longest, entry("a"))
    store.append(longest, [line])
    for attempt in (
        lambda: store.put(longest + "k", entry("a")),
        lambda: store.put(A, entry("ab")),
        lambda: store.append(longest, [message("m", "xy")]),
    ):
        with pytest.raises(InvalidInputError):
            attempt()
