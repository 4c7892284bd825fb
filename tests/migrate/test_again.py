"""A source that is imported a second time."""

import pytest

from openclaw.store.sqlite.store import SqliteStore
from tests.support import MAIN, Site, encode, joined, message

ROLL_BACK = ("doctor", "--session-sqlite", "restore")
ONE, TWO, THREE, OURS = (message(text, text) for text in ("one", "two", "three", "ours"))
YES, OK, ASK = (encode({"role": "user", "content": text}) for text in ("yes", "ok", "delete it?"))
YES_WITH_ID = encode({"id": "y", "parentId": None, "role": "user", "content": "yes"})
LINKED = message("two", "two", "one")


def import_twice(site, first, second, days_old=0):
    site.add("main", days_old=1)
    site.write("id0.jsonl", joined(first))
    site.imported().ok(*ROLL_BACK)
    site.add("main", days_old=days_old, sessionId="id0")
    site.write("id0.jsonl", joined(second))
    site.imported().ok(*ROLL_BACK)
    site.ok("doctor", "--session-sqlite", "validate")
    return site.imported().export(MAIN)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([YES, OK], [YES, OK, ASK, YES]),
        ([YES, OK], [YES, OK, YES]),
        ([YES], [YES_WITH_ID, OK]),
        ([ONE, TWO], [ONE, LINKED, THREE]),
        ([ONE, THREE], [ONE, TWO, THREE]),
        ([TWO, ONE], [ONE, TWO, THREE]),
        ([ONE, message("two", "tw\ufffd")], [ONE, TWO]),
    ],
)
def test_a_changed_transcript_ends_up_as_its_file_is(site, first, second):
    assert import_twice(site, first, second) == second


def test_events_that_the_file_lacks_keep_their_place(site):
    assert import_twice(site, [ONE, OURS, TWO], [ONE, TWO, THREE]) == [ONE, OURS, TWO, THREE]


def test_an_older_file_replaces_nothing_and_becomes_an_earlier_generation(site):
    merged = import_twice(site, [ONE, LINKED, OURS], [ONE, TWO, THREE], days_old=2)
    assert merged == [ONE, LINKED, OURS]
    assert site.export(MAIN, "--generation", 1) == [ONE, TWO, THREE]


def test_many_archives_of_one_key_are_restored_in_one_write(site, monkeypatch):
    ids = [f"old{number}" for number in range(50)]
    site.add("main", usageFamilySessionIds=ids)
    for each in ids:
        site.write(f"{each}.jsonl.reset.2026-12-01T00-00-00.000Z", joined([message(each, each)]))
    site.imported()
    written, adopt = [], SqliteStore.put_sessions
    monkeypatch.setattr(
        SqliteStore,
        "put_sessions",
        lambda store, batch: written.extend(batch) or adopt(store, batch),
    )
    site.ok("sessions", "restore", MAIN)
    assert [len(session.earlier) for session in written] == [50]
    assert site.holds_everything()


@pytest.fixture
def old(tmp_path):
    return Site(tmp_path / "old")


def copy(site, old):
    return site.run("doctor", "--session-sqlite", "import", "--from", old.state)


@pytest.mark.parametrize("verb", ["purge", "delete"])
@pytest.mark.parametrize("fields", [{}, {"updatedAt": None, "sessionStartedAt": None}])
def test_copying_again_adds_only_what_is_new(site, old, verb, fields):
    gone = old.add("gone", **fields)
    old.add("main")
    assert copy(site, old).status == 0
    site.ok("sessions", verb, gone, "--yes")
    old.write("id1.jsonl", joined([*old.lines[MAIN], ONE]))
    assert copy(site, old).status == 0
    assert site.keys() == [MAIN]
    assert site.export(MAIN) == [*old.lines[MAIN], ONE]


def test_a_repeated_key_displaces_only_its_twin(site, old):
    first, last = (
        b'"%b":%b' % (MAIN.encode(), encode({"sessionId": name, "updatedAt": site.now - age}))
        for name, age in (("first", 2_000_000), ("last", 3_000_000))
    )
    old.write("sessions.json", b"{%b,%b}" % (first, last))
    assert [row["sessionId"] for row in old.rows()] == ["last"]
    site.add("main")
    site.imported()
    for _ in range(2):
        assert "entry_duplicate" in copy(site, old).out
        assert site.holds_everything()
