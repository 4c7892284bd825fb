"""The index beside a plain scan, which knows the vocabulary and nothing of the tokeniser."""

import json
import random
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw import limits
from openclaw.config.loading import standard_location
from openclaw.errors import SlowError
from openclaw.maintenance import restoring
from openclaw.sessions.queries import terms_of
from openclaw.store.opening import open_at
from openclaw.store.packing import move_to_pack
from openclaw.store.packs import reasons
from openclaw.store.search import indexing
from openclaw.store.search.searching import SearchRequest, search
from openclaw.store.sqlite.store import memory_store
from tests import writing
from tests.support import MAIN, encode, entry, message, transcript

WORDS = ["walnut", "nut", "café", "किताब", "कि", "كتاب", "مكتبة", "Größe", "or", "near"]
UNSPACED = "会话磁盘東京へ서울"


def sentence(rng):
    runs = ("".join(rng.choices(UNSPACED, k=rng.randint(1, 5))) for _ in range(rng.randint(0, 2)))
    parts = [*rng.choices(WORDS, k=rng.randint(1, 4)), *runs]
    return " ".join(rng.sample(parts, len(parts)))


def query(rng):
    return rng.choice(
        [
            rng.sample(WORDS, rng.randint(1, 2)),
            [" ".join(rng.choices(WORDS, k=2))],
            [
                "".join(rng.choices(UNSPACED, k=rng.randint(1, 2))),
                *rng.sample(WORDS, rng.randint(0, 1)),
            ],
        ]
    )


def has(text, pieces):
    return all(
        each in text if each[0] in UNSPACED else f" {each} " in f" {text} " for each in pieces
    )


def typed(pieces):
    return " ".join(f'"{each.upper()}"' for each in pieces)


def hits(store, text, limit=10_000, **terms):
    found = search(store, SearchRequest(terms_of(text, **terms), limit, lambda _: True))
    return found.results


def ids(store, text, **options):
    indexing.catch_up(store)
    return [hit.message_id for hit in hits(store, text, **options)]


@pytest.mark.parametrize("seed", range(4))
def test_search_agrees_with_a_scan_through_appends_resets_and_removals(store, seed, monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_PART_MESSAGES", 20)
    monkeypatch.setattr(limits, "BACKLOG_BYTES_MAX", 1 << 30)
    monkeypatch.setattr(indexing, "_STEP_BYTES", 30_000)
    rng, said = random.Random(seed), {}
    for step in range(150):
        key, action = f"agent:main:s{rng.randrange(6)}", rng.random()
        if action < 0.7 and (record := store.packs.evicted(key)):
            restoring.restore(store, [record], restoring.Restored())
        if key not in said or action < 0.06:
            writing.put(store, key, entry(f"id{step}"))
            said.setdefault(key, {})
        elif action < 0.1:
            store.pack_index.release_keys(store.remove([store.get(key).id], None))
            del said[key]
        elif action < 0.7:
            padding = " padding" * rng.choice([0, 0, 3000])
            new = {f"{step}.{n}": sentence(rng) + padding for n in range(rng.randint(1, 4))}
            writing.append(store, key, [message(name, text, "") for name, text in new.items()])
            said[key] |= new
        elif action < 0.76:
            indexing.catch_up(store)
        elif action < 0.79:
            indexing.forget_destroyed(store)
        elif action < 0.85:
            ids = store.live_ids([key])
            move_to_pack(store, ids, lambda _: reasons.STALE, revision=store.barrier(), now=step)
        else:
            for pieces in (query(rng) for _ in range(10)):
                scanned = {
                    (k, name) for k in said for name, text in said[k].items() if has(text, pieces)
                }
                found = [(hit.session_key, hit.message_id) for hit in hits(store, typed(pieces))]
                assert sorted(found) == sorted(scanned)
    assert store.check() == "ok"


def test_only_what_people_and_the_assistant_said_is_covered(store):
    def event(name, role, content):
        return encode(
            {"type": "message", "id": name, "message": {"role": role, "content": content}}
        )

    blocks = [{"type": "thinking", "thinking": "plum"}, {"type": "toolCall", "name": "plum"}]
    writing.put(store, MAIN, entry("one"))
    writing.append(
        store,
        MAIN,
        [
            event("plain", "user", "a plum \ud83d"),
            event("mixed", "assistant", [*blocks, {"type": "text", "text": "pear"}]),
            event("result", "toolResult", [{"type": "text", "text": "plum"}]),
            event("odd", "user", {"plum": 1}),
            encode({"type": "compaction", "id": "summary", "summary": "plum"}),
            encode({"role": "user", "id": "old", "content": "plum"}),
        ],
    )
    assert sorted(ids(store, "plum")) == ["old", "plain"]
    assert ids(store, "pear") == ["mixed"]


def test_an_abandoned_branch_is_left_out_until_it_is_taken_up_again(store):
    writing.put(store, MAIN, entry("s"))
    writing.append(store, MAIN, transcript("s", ["fig root", "fig first"]))
    assert len(ids(store, "fig")) == 2
    writing.append(store, MAIN, [message("second", "fig second", "s.0")])
    assert sorted(ids(store, "fig")) == ["s.0", "second"]
    writing.append(store, MAIN, [encode({"type": "leaf", "id": "l", "targetId": "s.1"})])
    assert sorted(ids(store, "fig")) == ["s.0", "s.1"]
    writing.append(store, MAIN, [encode({"type": "reset", "id": "r", "parentId": None})])
    assert {"s.0", "s.1"} <= set(ids(store, "fig"))


def test_going_back_past_the_first_message_abandons_it(store):
    writing.put(store, MAIN, entry("s"))
    back = encode({"type": "leaf", "id": "l", "targetId": None})
    writing.append(store, MAIN, [*transcript("s", ["fig"]), back])
    assert ids(store, "fig") == []
    writing.append(store, MAIN, [message("new", "fig")])
    assert ids(store, "fig") == ["new"]


def test_the_snippet_of_a_huge_message_shows_the_match(store):
    writing.put(store, MAIN, entry("s"))
    writing.append(store, MAIN, transcript("s", ["hay " * 16_383 + "a needle" + " hay" * 50_000]))
    indexing.catch_up(store)
    (hit,) = hits(store, '"a needle"')
    assert [hit.snippet[start:stop] for start, stop in hit.highlights] == ["a needle"]


def test_hits_come_by_relevance_then_by_time_and_can_be_bounded_in_time(store):
    def said(name, text, at):
        body = {"role": "user", "content": text, "timestamp": at}
        return encode({"type": "message", "id": name, "message": body})

    writing.put(store, MAIN, entry("s"))
    long, others = "kiwi " + "and so on " * 30, [said(f"o{n}", "other", 1) for n in range(9)]
    writing.append(
        store,
        MAIN,
        [said("new", "kiwi", 30), said("old", "kiwi", 10), said("long", long, 20), *others],
    )
    assert ids(store, "kiwi") == ["new", "old", "long"]
    assert ids(store, "kiwi", since=11, until=29) == ["long"]
    assert hits(store, "kiwi")[0].score > hits(store, "kiwi")[2].score > 0
    assert search(store, SearchRequest(terms_of("kiwi"), 2, lambda _: True)).truncated
    assert not search(store, SearchRequest(terms_of("kiwi"), 3, lambda _: True)).truncated


def test_a_common_word_s_hits_come_in_the_same_order(store):
    rng = random.Random(1)
    said = [(rng.randrange(40), rng.randrange(1, 30), n) for n in range(1500)]
    bodies = (
        {"role": "user", "content": "kiwi" + " x" * size, "timestamp": at} for size, at, _ in said
    )
    writing.put(store, MAIN, entry("s"))
    writing.append(
        store,
        MAIN,
        [
            encode({"type": "message", "id": str(n), "message": body})
            for n, body in enumerate(bodies)
        ],
    )
    ordered = sorted(said, key=lambda each: (each[0], -each[1], -each[2]))
    assert ids(store, "kiwi", since=5) == [str(n) for _, at, n in ordered if at >= 5]


def test_an_index_that_is_behind_says_so(store):
    writing.put(store, MAIN, entry("s"))
    writing.append(store, MAIN, transcript("s", ["lime " * 200_000]))
    asked = SearchRequest(terms_of("lime"), 5, lambda _: True)
    assert (search(store, asked).results, search(store, asked).indexing) == ([], True)
    indexing.catch_up(store)
    assert (len(search(store, asked).results), search(store, asked).indexing) == (1, False)


def test_a_read_that_runs_out_of_time_leaves_the_store_usable(store):
    writing.put(store, MAIN, entry("s"))
    writing.append(store, MAIN, transcript("s", ["lime"] * 3000))
    indexing.catch_up(store)
    with pytest.raises(SlowError), store.within(0):
        hits(store, "lime")
    assert len(hits(store, "lime", 5)) == 5
    writing.append(store, MAIN, [message("more", "lime", "s.2999")])


def test_no_read_that_runs_out_of_time_leaves_its_snapshot_open(store, anywhere):
    with open_at(anywhere) as other:
        for number in range(600):
            with suppress(SlowError), store.within(0), store.snapshot():
                store.columns()
            if number % 100 == 99:
                other.probe()
                assert store.columns().revision == other.columns().revision


def test_lines_are_found_by_position(store):
    writing.put(store, MAIN, entry("s"))
    lines = transcript("s", [f"{n} " * 900 for n in range(200)])
    for start in range(0, len(lines), 3):
        writing.append(store, MAIN, lines[start : start + 3])
    with store.snapshot():
        events = store.head(MAIN).events
        for position in range(len(lines) + 2):
            assert next(events.lines_from(position), None) == next(iter(lines[position:]), None)
        for position in (0, 1, 50, 199, 201, 500):
            assert list(events.lines_from(position)) == lines[position:]
            assert list(events.lines_before(position)) == lines[:position][::-1]


@given(
    st.lists(
        st.sampled_from([*"\"'*()^:+-{}\\\0,. ", "OR", "NOT", "NEAR", "words", "\ud83d"])
        | st.text(max_size=3),
        min_size=1,
    )
)
def test_a_query_is_text(pieces):
    text = "start " + "".join(pieces)
    with memory_store(standard_location("/none", "main")) as store:
        writing.put(store, MAIN, entry("s"))
        writing.append(
            store,
            MAIN,
            [
                json.dumps(
                    {"type": "message", "id": "m", "message": {"role": "user", "content": text}}
                ).encode()
            ],
        )
        assert ids(store, text) == ["m"]


def test_the_longest_query_works(store):
    text = " ".join(chr(0x4E00 + n) for n in range(2048))
    writing.put(store, MAIN, entry("s"))
    writing.append(store, MAIN, transcript("s", [text]))
    assert ids(store, text) == ["s.0"]


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    ("asked", "text", "other"),
    [
        ("parcels", "one parcel came", "parched"),
        ("running", "she runs daily", "a rune"),
        ("tries", "do try it", "a trial"),
        ("Haus", "Die Häuser sind alt und klein", "das Haustier"),
        ("correr", "los niños corrieron en el parque", "el correo"),
        ("maison", "les maisons sont belles", "mais non"),
        ("livrées", "je vais les livrer", "la livraison"),
        ("informações", "não tenho informação", "infância"),
        ("घर", "घरों में", "घड़ी"),
        ("новая", "новый дом", "новость"),
        ("किताब", "मेरी किताबें यहाँ हैं", "कितना"),
        ("كتاب", "قرأت الكتاب", "مكتب"),
    ],
)
def test_a_word_finds_its_other_forms_after_itself(store, is_indexed, asked, text, other):
    writing.put(store, MAIN, entry("s"))
    writing.append(store, MAIN, transcript("s", [text, f"{asked} " + "and so on " * 20, other]))
    if is_indexed:
        indexing.catch_up(store)
    exact, stemmed = hits(store, asked)
    assert [(hit.message_id, hit.stemmed) for hit in (exact, stemmed)] == [
        ("s.1", False),
        ("s.0", True),
    ]
    assert exact.score >= stemmed.score > 0
    assert len(stemmed.highlights) == 1
    assert [hit.message_id for hit in hits(store, f'"{asked}"')] == ["s.1"]


def test_scores_do_not_depend_on_where_a_message_is_indexed(store, monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_PART_MESSAGES", 4)
    for number in range(4):
        writing.put(store, f"agent:main:{number}", entry(str(number)))
        texts = ["kiwi fig" if n <= number else "fig fig" for n in range(4)]
        writing.append(store, f"agent:main:{number}", transcript(str(number), texts))
        if number < 3:
            indexing.catch_up(store)
    scores = [hit.score for hit in hits(store, "kiwi")]
    assert scores == pytest.approx([scores[0]] * 10, rel=1e-4)


def test_a_long_phrase_must_be_there_whole(store):
    writing.put(store, MAIN, entry("s"))
    writing.append(store, MAIN, transcript("s", ["a " * 299 + "b", "a " * 300]))
    assert ids(store, '"' + "a " * 300 + '"') == ["s.1"]


def test_what_an_operator_deleted_stays_out_until_it_is_restored(store):
    writing.put(store, MAIN, entry("s"))
    writing.append(store, MAIN, transcript("s", ["fig"]))
    move_to_pack(
        store, store.live_ids([MAIN]), lambda _: reasons.DELETED, revision=store.barrier(), now=1
    )
    assert hits(store, "fig") == ids(store, "fig") == []
    restoring.restore(store, store.pack_index.of_key(MAIN), restoring.Restored())
    assert ids(store, "fig") == ["s.0"]
