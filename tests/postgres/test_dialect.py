"""The translation of the shared queries. PIN_TRANSLATIONS=1 writes `translations.txt` anew."""

import os
import re
from array import array
from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import replace

import openclaw
from _fastcore import flags
from openclaw import limits
from openclaw.store.chunks import seal
from openclaw.store.opening import open_at
from openclaw.store.postgres import dialect
from openclaw.store.types import MediaFile, OutboxItem, Query, SideTable, Update
from tests import writing
from tests.support import MAIN, message

PINNED = Path(__file__).with_name("translations.txt")
LATERAL = "CROSS JOIN LATERAL (SELECT * FROM b WHERE {} OFFSET 0) b".format


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT ?, ?", "SELECT $1, $2"),
        ("SELECT ?2, ?1, ?2", "SELECT $2, $1, $2"),
        ("SELECT 'why?', ?, 'it''s ?1', '0'", "SELECT 'why?', $1, 'it''s ?1', '0'"),
        ("SELECT ' INDEXED BY x; carray(?)'", "SELECT ' INDEXED BY x; carray(?)'"),
        ("SELECT 1 FROM a INDEXED BY i, b NOT INDEXED", "SELECT 1 FROM a, b"),
        ("SELECT 1 WHERE x IN carray(?)", "SELECT 1 WHERE x = ANY($1)"),
        ("SELECT value FROM carray(?)", "SELECT value FROM unnest($1) listed(value)"),
        ("SELECT value FROM json_each(?)", "SELECT value FROM unnest($1) listed(value)"),
        ("SELECT CAST(group_concat(id) AS BLOB)", "SELECT string_agg(id::text, ',')::bytea"),
        ("FROM a CROSS JOIN b ON x = y", f"FROM a {LATERAL('x = y')}"),
        ("FROM a CROSS JOIN b ON x JOIN c ON y", f"FROM a {LATERAL('x')} JOIN c ON y"),
        (
            "FROM a CROSS JOIN b ON x\nLEFT\nJOIN c ON y",
            f"FROM a {LATERAL('x')}\nLEFT\nJOIN c ON y",
        ),
        ("FROM a CROSS JOIN b ON x, c", f"FROM a {LATERAL('x')}, c"),
        ("(FROM a CROSS JOIN b ON ((x)) = ')') d", "(FROM a " + LATERAL("((x)) = ')'") + ") d"),
        (
            "FROM a CROSS JOIN b ON (SELECT 1 WHERE x) WHERE y",
            f"FROM a {LATERAL('(SELECT 1 WHERE x)')} WHERE y",
        ),
        (
            "FROM a CROSS JOIN b ON x ON CONFLICT DO NOTHING",
            f"FROM a {LATERAL('x')} ON CONFLICT DO NOTHING",
        ),
    ],
)
def test_each_rule(query, expected):
    assert dialect.translated(query).decode() == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            "INSERT INTO t VALUES (?, '$1{}')",
            "INSERT INTO t SELECT p1, '$1{}' FROM unnest($1) many(p1)",
        ),
        (
            "INSERT INTO t VALUES (?2) RETURNING (id)",
            "INSERT INTO t SELECT p2 FROM unnest($1) many(p2) RETURNING (id)",
        ),
        ("DELETE FROM t WHERE id = ?", "DELETE FROM t USING unnest($1) many(p1) WHERE id = p1"),
        (
            "UPDATE t SET a = (SELECT b FROM u WHERE c = ?) WHERE id = ?",
            "UPDATE t SET a = (SELECT b FROM u WHERE c = p1) FROM unnest($1, $2) many(p1, p2) WHERE id = p2",
        ),
    ],
)
def test_each_rule_for_many_rows(query, expected):
    assert dialect.for_many(query)[0].decode() == expected


@pytest.mark.parametrize(
    "query",
    [
        "SELECT ?, ?1",
        "SELECT :name",
        "SELECT $1",
        "SELECT 1 -- why?",
        'SELECT "a?"',
        "SELECT 1; SELECT 2",
        "SELECT ifnull(a, b)",
        "SELECT group_concat(a)",
        "SELECT CAST(a AS TEXT)",
        "SELECT 1 WHERE a LIKE ?",
        "SELECT 1 WHERE a IS ?",
        "SELECT 1 WHERE a NOT IN carray(?)",
        "SELECT 1 FROM json_each(a)",
        "SELECT 1 FROM a CROSS JOIN b USING (id)",
        "SELECT 1 FROM a CROSS JOIN (SELECT 1) b ON x",
        "SELECT 1 FROM a CROSS JOIN b AS c ON x",
        "INSERT OR IGNORE INTO t VALUES (?)",
    ],
)
def test_what_has_no_rule_is_refused(query):
    with pytest.raises(NotImplementedError):
        dialect.translated(query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1 WHERE a = ?",
        "UPDATE t SET a = ?",
        "UPDATE t SET a = b FROM u WHERE c = ?",
        "INSERT INTO t VALUES (?), (?)",
        "INSERT INTO t SELECT a FROM u WHERE b = ?",
    ],
)
def test_what_has_no_rule_for_many_rows_is_refused(query):
    with pytest.raises(NotImplementedError):
        dialect.for_many(query)


def use_every_query(site, store):
    for number in range(3):
        site.add(f"old:{number}", days_old=60, label=f"l{number}", spawnedBy=MAIN, big="x" * 600)
    site.add("main", ["one two", "three"], status="running")
    site.imported()
    writing.append(store, MAIN, [message("branch", "one", "id3.0")])
    with openclaw.open(site.state) as sessions:
        for text in ("one", "x " * limits.TAIL_BYTES_MAX, "two"):
            sessions.append("notes", {"role": "user", "content": text})
        assert sessions.search("one") and sessions.search("one", session="notes")
        sessions.reset("notes")
    site.cleanup("--fix-missing", "--fix-dm-scope")
    for command in (
        "restore --last",
        "usage",
        "archive old:0",
        "delete old:1 --yes",
        "restore --list",
        "export --match *",
        "purge old:1 old:2 --yes",
    ):
        site.ok("sessions", *command.split())
    use_the_rest(store)


def use_the_rest(store):
    filters = {"ids": array("q", [1]), "label": "l", "text": "t", "parent": MAIN, "after": (1, "")}
    for name, value in {**filters, "with_flags": flags.PINNED}.items():
        store.count(Query(1, **{name: value}))
        list(store.rows(Query(**{name: value}), 1))
    list(store.rows(Query(**filters)))
    list(store.key_batches("agent:"))
    labelled = store.head("agent:main:old:0")
    store.update([Update(labelled, b"{}", 1, 0, None, b"", 0, 0, None)])
    head, item = store.head(MAIN), OutboxItem(MAIN, 1, b"{}")
    assert (
        list(head.events.lines_before(3)) and store.oldest(0, 0) and store.ids_at(head.updated_at)
    )
    store.trajectories.add(head.ref, seal(b"{}\n"))
    copy = replace(store.session(MAIN).current, ref=None)
    store.put_sessions([replace(store.session(MAIN), key="agent:main:copy", current=copy)])
    store.trajectories.expire(limits.TIME_MS_MAX)
    store.drop_generations(list(store.generations()))
    store.queues.change_inbox(MAIN, [1], [b"{}"])
    store.queues.acknowledge(store.queues.add_to_outbox([item]))
    store.queues.add_receipts({b"digest": item})
    store.cron.save("job", b"{}")
    store.cron.add_run("job", MAIN, b"{}")
    store.add_marks([b"mark"])
    store.media.add(MAIN, [MediaFile("a", "digest", b"data")])
    store.media.doubt([MAIN])
    store.media.settle(MAIN, ["a"])
    assert store.media.read(MAIN, "a") and store.place()
    for name in get_args(SideTable):
        store.set_side_table(name, list(store.side_table(name)) or [(MAIN, 1, b"{}")])
    assert store.begin() and not store.claim([MAIN])
    store.roll_back()
    store.queues.erase([MAIN])


def test_the_store_s_own_queries_are_pinned(site, url, monkeypatch):
    seen = set()

    def recording(translate):
        def record(query):
            result = translate(query)
            text = (result if isinstance(result, bytes) else result[0]).decode()
            if re.sub(r"\$\d+", "?", text) != re.sub(r"\?\d+", "?", query):
                seen.add(f"{' '.join(query.split())}\n    {' '.join(text.split())}\n")
            return result

        return record

    for name in ("translated", "for_many"):
        monkeypatch.setattr(dialect, name, recording(getattr(dialect, name)))
    site.configure(session={"store": url})
    with open_at(replace(site.location, url=url)) as store:
        use_every_query(site, store)
    if os.environ.get("PIN_TRANSLATIONS"):
        PINNED.write_text("".join(sorted(seen)))
    assert "".join(sorted(seen)) == PINNED.read_text()
