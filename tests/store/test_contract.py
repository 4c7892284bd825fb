"""What every store must do."""

import json
from array import array

import pytest

from _fastcore import flags
from openclaw import limits
from openclaw.errors import NotFoundError
from openclaw.store.opening import ensure_store, open_at
from openclaw.store.types import Query
from tests import writing
from tests.support import entry, message, transcript

A, B, C = (f"agent:main:{name}" for name in "abc")
SKILLS = {"prompt": "".join(f"skill {n * n}\n" for n in range(4000))}


def keys_of(store, query=None, limit=None):
    return [row.key for row in store.rows(query or Query(), limit)]


def remove(store, *keys):
    return store.remove([store.get(key).id for key in keys], store.barrier())


def test_an_entry_keeps_unknown_fields_and_their_bytes(store):
    odd = b'"price":1.10,"zero":-0,"big":1e999,"cut":"\\ud83d","label":5'
    writing.put(store, A, entry("s")[:-1] + b"," + odd + b"}")
    writing.patch(store, A, {"status": "done"})
    assert odd in store.session(A).entry.whole()


def test_a_bulky_field_is_stored_once_and_goes_with_its_last_user(store):
    writing.put(store, A, entry("a", skillsSnapshot=SKILLS))
    once = store.usage(1).bulky_bytes
    writing.put(store, B, entry("b", skillsSnapshot=SKILLS))
    assert store.usage(1).bulky_bytes == once > 0
    assert len(store.get(A).entry) < 100
    remove(store, A)
    assert json.loads(store.session(B).entry.whole())["skillsSnapshot"] == SKILLS
    remove(store, B)
    assert store.usage(1).bulky_bytes == 0


def test_rows_come_newest_first_then_by_key(store):
    for key, at in ((C, 5), (A, 1), (B, 5), ("agent:main:internal-session-effects:x", 9)):
        writing.put(store, key, entry(key, at))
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
        writing.put(store, key, entry(key))

    def found(**filters):
        return [key for _, batch in store.key_batches(**filters) for key in batch]

    assert found() == keys
    assert found(prefix="agent:main:h") == keys[1::2]
    assert found(with_flags=flags.CRON) == keys[::2]
    assert list(store.columns().ids) == [store.get(key).id for key in keys]


def test_events_survive_sealing_in_both_directions(store):
    lines = transcript("s", [f"{n} " * 400 for n in range(300)])
    writing.put(store, A, entry("s"))
    for start in range(0, len(lines), 7):
        writing.append(store, A, lines[start : start + 7])
    events = store.session(A).current.events
    assert list(events.lines()) == lines
    assert list(events.lines_backwards()) == lines[::-1]
    assert max(chunk.size for chunk in events.chunks()) <= limits.CHUNK_BYTES_MAX
    assert store.usage(1).transcript_bytes < sum(map(len, lines)) / 4


def test_another_session_id_starts_a_generation(store):
    writing.put(store, A, entry("old", 1))
    writing.append(store, A, [message("m", "before")])
    writing.patch(store, A, {"sessionId": "new", "updatedAt": 2})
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
    writing.put(store, A, entry("s"))
    twin = store.session(A)
    twin.key = B
    store.put_sessions([twin])
    writing.append(store, A, [message("m", "both")])
    remove(store, A)
    assert list(store.session(B).current.events.lines()) == [message("m", "both")]
    remove(store, B)
    assert store.transcripts("s") == []


def test_a_row_written_since_is_not_removed(store):
    writing.put(store, A, entry("a"))
    writing.put(store, B, entry("b"))
    columns = store.columns()
    writing.append(store, B, [message("m", "just now")])
    assert store.remove(columns.ids, columns.revision) == [columns.ids[0]]
    assert keys_of(store) == [B]


def test_a_failure_inside_a_transaction_takes_only_itself_back(store):
    with store.transaction():
        writing.put(store, A, entry("a"))
        with pytest.raises(NotFoundError), store.transaction():
            writing.put(store, B, entry("b"))
            raise NotFoundError
    assert keys_of(store) == [A]


def test_a_new_generation_drops_only_the_named_bulky_fields(store):
    writing.put(store, A, entry("old", skillsSnapshot=SKILLS, report="r" * 600))
    writing.put(store, B, entry("b", report="r" * 600))
    store.start_generation(store.head(A), "new", 5, ["report", "absent"])
    session = store.session(A)
    assert [field.name for field in session.entry.bulky] == ["skillsSnapshot"]
    assert [(t.session_id, t.ended_at, t.is_archive) for t in session.earlier] == [("old", 5, True)]
    assert json.loads(store.session(B).entry.whole())["report"] == "r" * 600


def test_a_gateway_is_live_until_its_connection_closes(location):
    ensure_store(location)
    with open_at(location) as other:
        with open_at(location) as gateway:
            assert not other.live_gateways()
            gateway.register_gateway(0)
            assert list(other.live_gateways()) == list(gateway.live_gateways()) == [0]
        assert not other.live_gateways()
