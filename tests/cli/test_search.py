import random
import shutil
import signal

import apsw
import pytest
import tantivy

from bench.generate import Shape, generate
from openclaw import limits
from openclaw.store.opening import open_at
from openclaw.store.search import indexing
from openclaw.store.sqlite import search_index
from tests import writing
from tests.serving import eventually
from tests.store.test_search import has, query, sentence, typed
from tests.support import MAIN, Site, contents, files_holding


def found(site, *arguments):
    answer = site.ok("sessions", "search", "--json", "--limit", 100_000, *arguments).json
    assert not answer.get("indexing")
    return sorted((hit["sessionKey"], hit["messageId"]) for hit in answer["results"])


def index(site):
    with open_at(site.location) as store:
        indexing.catch_up(store)
    return site


def indexed_words(site):
    """Tantivy's files have words in a form that no byte search finds."""
    searchers = (
        tantivy.Index.open(str(part)).searcher() for part in site.state.glob("**/*-search/*")
    )
    return sorted(word for each in searchers for word, _ in each.terms_with_prefix("words", ""))


def keys(site, *arguments):
    return [key for key, _ in found(site, *arguments)]


@pytest.mark.parametrize("backlog", [0, 512], ids=["indexed", "scanned"])
def test_search_agrees_with_a_scan_in_place_and_after_import_cleanup_and_restore(
    site, backlog, monkeypatch
):
    monkeypatch.setattr(limits, "BACKLOG_KEYS_MAX", backlog)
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
    check(lambda _: True)
    site.ok("sessions", "delete", "hook:3", "--yes")
    check(lambda number: number != 3)
    site.ok("sessions", "restore", "--match", "*")
    check(lambda _: True)


def test_a_crash_in_mid_indexing_loses_and_repeats_nothing(site):
    for number in range(40):
        site.add(f"s{number}", [f"marker {'filler text ' * 8000}"] * 12)
    site.imported()

    process = site.spawn("sessions", "search", "marker")
    eventually(lambda: list(site.state.glob("**/*-search/*/*.store")))
    process.send_signal(signal.SIGKILL)
    process.wait()
    with open_at(site.location) as store:
        assert store.search.count_due() == 40
    assert len(set(found(site, "marker"))) == len(found(site, "marker")) == 480


def test_a_purge_leaves_no_word_in_the_index(site):
    site.add("kept", ["common words"])
    key = site.add("gone", ["common zyxwvutsrq"])
    index(site.imported())
    assert keys(site, "zyxwvutsrq") == [key]
    assert indexed_words(site) == ["common", "words", "zyxwvutsrq"]
    site.ok("sessions", "purge", key, "--yes")
    assert (files_holding(site.state, "xwvutsrq"), indexed_words(site)) == ([], ["common", "words"])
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
    monkeypatch.setattr(limits, "BUSY_WAIT_MS_MAX", 10)
    monkeypatch.setattr(limits, "BACKLOG_KEYS_MAX", 0)
    other = apsw.Connection(str(site.database))
    other.execute("BEGIN IMMEDIATE")
    result = site.ok("sessions", "search", "plum", "--json")
    other.close()
    assert result.json == {"results": [], "indexing": True}
    assert "left out" in result.err


def test_a_transcript_that_has_lost_events_is_an_error_until_it_is_recovered(site):
    site.add("main", ["plum"])
    site.imported().ok("sessions", "purge", "--import-archive")
    database = apsw.Connection(str(site.database))
    database.execute("UPDATE transcripts SET events = events + 1")
    database.close()
    site.fails("doctor", saying="recover")
    site.run("doctor", "--session-sqlite", "recover")
    assert keys(site, "plum") == [MAIN]


def test_a_hit_in_a_pack_says_so_and_needs_no_new_indexing(site):
    old = site.add("hook:old", ["plum"], days_old=40)
    site.add("main", ["plum too"])
    index(site.imported()).cleanup()
    hits = site.ok("sessions", "search", "plum", "--json").json["results"]
    assert {hit["sessionKey"]: hit["packed"] for hit in hits} == {old: True, MAIN: False}
    assert f"in {old} (packed)" in site.ok("sessions", "search", "plum").out
    site.ok("sessions", "restore", old)
    with open_at(index(site).location) as store:
        assert (store.search.is_sound(), store.search.statistics().messages) == (True, 2)


def test_any_word(site):
    for name, text in (("a", "plum"), ("b", "plum and pear"), ("c", "fig")):
        site.add(name, [text])
    assert "try --any" in site.imported().ok("sessions", "search", "plum quince").out
    hits = site.ok("sessions", "search", "--any", "plums pear quince", "--json").json["results"]
    assert [hit["sessionKey"] for hit in hits] == ["agent:main:b", "agent:main:a"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda part: shutil.rmtree(part.parent),
        lambda part: (part / "meta.json").write_text("{"),
        lambda part: next(part.glob("*.idx")).write_bytes(b""),
        lambda part: next(part.glob("*.term")).unlink(),
        lambda part: (path := next(part.glob("*.term"))).write_bytes(path.read_bytes()[::-1]),
    ],
    ids=["lost", "meta", "cut", "missing", "garbled"],
)
def test_a_damaged_index_is_built_anew(site, spoil, monkeypatch):
    monkeypatch.setattr(search_index, "_CHECK_SECONDS", 0)
    site.add("main", ["plum"])
    assert keys(index(site.imported()), "plum") == [MAIN]
    spoil(next(site.state.glob("**/*-search/*")))
    assert keys(site, "plum") == [MAIN]
    assert len(list(site.state.glob("**/*-search/*"))) == 1


def test_a_backup_leaves_the_index_out(site, tmp_path):
    site.add("main", ["plum"])
    index(site.imported()).ok("backup", "create", "--output", tmp_path / "backup.tar.zst")
    site.ok("backup", "restore", tmp_path / "backup.tar.zst", "--target", tmp_path / "copy")
    assert list((tmp_path / "copy").glob("**/*-search")) == []
    assert keys(Site(tmp_path / "copy"), "plum") == [MAIN]


def test_a_purge_builds_only_the_parts_that_it_touches(site, monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_PART_MESSAGES", 2)
    for number in range(6):
        site.add(
            f"irc:direct:p{number}", [f"word{number}xyz shared", "more"], days_old=40 * (number % 2)
        )
    index(site.imported()).cleanup()
    before = set(site.state.glob("**/*-search/*"))
    site.ok("sessions", "purge", "--person", "irc:p3", "--yes")
    assert (len(before), len(before - set(site.state.glob("**/*-search/*")))) == (6, 1)
    assert ("word3xyz" in indexed_words(site), len(keys(site, "shared"))) == (False, 5)


def test_several_processes_may_index_and_search_at_once(site):
    totals = generate(Shape(600, 2), site.state, seed=1)
    site.imported()
    processes = [site.spawn("sessions", "search", "plum") for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    with open_at(site.location) as store:
        assert (store.search.is_behind(), store.search.statistics().messages) == (
            False,
            totals["events"] - 600,
        )


@pytest.mark.parametrize("rule", [{"maxDiskBytes": 1}, {"resetArchiveRetention": "1ms"}])
def test_what_a_cleanup_destroys_leaves_the_index(site, rule):
    site.add("hook:old", ["quince"], days_old=40)
    site.add("main", ["pear"])
    index(site.imported()).cleanup()
    assert "quince" in indexed_words(index(site))
    site.retain(**rule)
    site.cleanup()
    assert indexed_words(site) == ["pear"]
