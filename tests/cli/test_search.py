import random
import signal

import apsw
import pytest

from openclaw.store.opening import open_at
from tests import writing
from tests.serving import eventually
from tests.store.test_search import has, query, sentence, typed
from tests.support import MAIN, contents, files_holding


def found(site, *arguments):
    answer = site.ok("sessions", "search", "--json", "--limit", 100_000, *arguments).json
    assert not answer.get("indexing")
    return sorted((hit["sessionKey"], hit["messageId"]) for hit in answer["results"])


def keys(site, *arguments):
    return [key for key, _ in found(site, *arguments)]


def test_search_agrees_with_a_scan_in_place_and_after_import_cleanup_and_restore(site):
    rng, said = random.Random(1), {}
    for number in range(30):
        texts = [sentence(rng) for _ in range(8)]
        said[site.add(f"hook:{number}", texts, days_old=40 * (number % 3 > 0))] = number, texts

    def check(is_live):
        for pieces in (query(rng) for _ in range(12)):
            assert found(site, typed(pieces)) == sorted(
                (key, f"id{number}.{n}")
                for key, (number, texts) in said.items()
                for n, text in enumerate(texts)
                if is_live(number) and has(text, pieces)
            )

    before = contents(site.state)
    check(lambda _: True)
    assert contents(site.state) == before
    site.imported()
    check(lambda _: True)
    site.cleanup()
    check(lambda number: number % 3 == 0)
    site.ok("sessions", "delete", "hook:3", "--yes")
    check(lambda number: number % 3 == 0 and number != 3)
    site.ok("sessions", "restore", "--match", "*")
    check(lambda _: True)


def test_a_crash_in_mid_indexing_loses_and_repeats_nothing(site):
    for number in range(40):
        site.add(f"s{number}", [f"marker {'filler text ' * 8000}"] * 12)
    site.imported()

    def progress():
        with open_at(site.location) as store:
            return 40 - store.search.count_due()

    process = site.spawn("sessions", "search", "marker")
    eventually(lambda: progress() > 0)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert progress() < 40
    assert len(set(found(site, "marker"))) == len(found(site, "marker")) == 480


def test_a_purge_leaves_no_word_in_the_index(site):
    site.add("kept", ["common words"])
    key = site.add("gone", ["common zyxwvutsrq"])
    site.imported()
    assert keys(site, "zyxwvutsrq") == [key]
    site.ok("sessions", "purge", key, "--yes")
    assert files_holding(site.state, "xwvutsrq") == []
    assert keys(site, "common") == ["agent:main:kept"]


def test_filters_and_earlier_generations(site):
    site.configure(agents={"list": [{"id": "main"}, {"id": "work"}]})
    site.add("main", ["plum"])
    group, other = site.add("irc:group:a", ["plum"]), site.add("main", ["plum"], agent="work")
    site.add("internal-session-effects:x", ["plum"])
    site.imported()
    with open_at(site.location) as store:
        writing.patch(store, MAIN, {"sessionId": "second"})
    assert keys(site, "plum") == [group, MAIN]
    assert keys(site, "plum", "--match", "*:GROUP:*") == [group]
    assert keys(site, "plum", "--agent", "work") == [other]
    assert keys(site, "plum", "--all-agents", "--since", "2026-01-04") == [group, MAIN, other]
    assert keys(site, "plum", "--since", "1d") == keys(site, "plum", "--until", "2026-01-04") == []
    assert f"in {MAIN} (--generation 1)" in site.ok("sessions", "search", "plum").out


def test_a_snippet_cannot_steer_the_terminal(site):
    site.add("main", ["plum \x1b[2J\nforged"])
    assert "  plum \\x1b[2J forged\n" in site.ok("sessions", "search", "plum").out


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [([" "], "not blank"), (["x" * 4097], "4096"), (["x", "--since", "soon"], "is no time")],
)
def test_bad_arguments_are_named(site, arguments, saying):
    site.fails("sessions", "search", *arguments, saying=saying)


def test_a_locked_store_is_searched_as_far_as_it_is_indexed(site, monkeypatch):
    site.add("main", ["plum"])
    site.imported()
    monkeypatch.setattr("openclaw.limits.BUSY_WAIT_MS_MAX", 10)
    other = apsw.Connection(str(site.database))
    other.execute("BEGIN IMMEDIATE")
    result = site.ok("sessions", "search", "plum", "--json")
    other.close()
    assert result.json == {"results": [], "indexing": True}
    assert "not searched" in result.err


def test_a_transcript_that_has_lost_events_is_an_error_until_it_is_recovered(site):
    site.add("main", ["plum"])
    site.imported().ok("sessions", "purge", "--import-archive")
    database = apsw.Connection(str(site.database))
    database.execute("UPDATE transcripts SET events = events + 1")
    database.close()
    site.fails("doctor", saying="recover")
    site.run("doctor", "--session-sqlite", "recover")
    assert keys(site, "plum") == [MAIN]
