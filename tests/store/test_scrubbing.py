"""Beside a gateway, a purge overwrites unused bytes in steps instead of writing the file anew."""

import random
import threading
from contextlib import closing, nullcontext

import apsw
import pytest

from openclaw.store.opening import ensure_store, open_at
from openclaw.store.sqlite import scrubbing
from openclaw.store.sqlite.store import SqliteStore
from tests.serving import serving
from tests.support import files_holding

TABLES = """CREATE TABLE plain (id INTEGER PRIMARY KEY, body TEXT);
    CREATE TABLE keyed (body TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID"""


def churn(db, rng, words, rounds):
    with db:
        for _ in range(rounds):
            body = f"{rng.random()} " + rng.choice(words) * rng.choice([1, 9, 60, 400, 1500])
            number = rng.choice([rng.randrange(300), -rng.randrange(1 << 62)])
            db.execute("REPLACE INTO plain VALUES (?, ?)", (number, body))
            db.execute("INSERT INTO keyed VALUES (?, ?)", (body, number))
            if rng.random() < 0.2:
                db.execute("DELETE FROM keyed WHERE id % 40 = ?", (rng.randrange(40),))


def rows(db):
    return [db.execute(f"SELECT * FROM {table}").fetchall() for table in ("plain", "keyed")]


@pytest.mark.parametrize("seed", range(12))
def test_no_deleted_byte_stays_and_no_other_changes(site, seed, monkeypatch):
    monkeypatch.setattr(scrubbing, "_STEP_PAGES", 60)
    ensure_store(site.location)
    rng, twin = random.Random(seed), apsw.Connection(":memory:")
    other = apsw.Connection(str(site.database))

    def on_both(job):
        state = rng.getstate()
        for db in (other, twin):
            rng.setstate(state)
            job(db)

    def lease():
        on_both(lambda db: churn(db, rng, ["public "], 3))
        return nullcontext()

    on_both(lambda db: db.execute(TABLES))
    on_both(lambda db: churn(db, rng, ["secret ", "public "], 900))
    for table in ("plain", "keyed"):
        on_both(
            lambda db, table=table: db.execute(f"DELETE FROM {table} WHERE body LIKE '%secret%'")
        )
    on_both(lambda db: churn(db, rng, ["public "], 60))
    with closing(other), open_at(site.location) as store:
        store.yield_to_gateway(lease)
        monkeypatch.setattr(SqliteStore, "_vacuum", None)
        assert store.compact() == []
        on_both(lambda db: churn(db, rng, ["public "], 50))
        assert (store.check(), rows(other)) == ("ok", rows(twin))
    assert files_holding(site.state, "secret") == []


def test_a_reader_of_an_old_state_is_named(site, monkeypatch):
    monkeypatch.setattr("openclaw.store.sqlite.wal._READER_WAIT_SECONDS", 0.05)
    site.add("main")
    with open_at(site.imported().location) as reader, open_at(site.location) as store:
        store.yield_to_gateway(nullcontext)
        with reader.snapshot():
            reader.columns()
            store.probe()
            assert "which a program is reading" in store.compact()[0]
        assert store.compact() == []


def test_a_gateway_goes_on_writing_through_a_purge(site):
    site.retain(maxEntries=10_000)
    with serving(site) as gateway:
        client, sent, is_done = gateway.connect(), [], threading.Event()
        for number in range(1200):
            peer = "ann" if number % 3 == 0 else f"p{number % 50}"
            text = ("quince " if peer == "ann" else "plum ") * (number % 90 + 1)
            client.inbound(peer, text, reply=False, idempotencyKey=str(number))

        def write():
            while not is_done.is_set():
                client.inbound("bob", str(len(sent)), reply=False)
                sent.append(str(len(sent)))

        writer = threading.Thread(target=write)
        writer.start()
        site.ok("sessions", "purge", "irc:direct:ann", "--yes")
        is_done.set()
        writer.join()
        assert files_holding(site.state, "quince") == files_holding(site.state, "direct:ann") == []
        assert client.history("agent:main:irc:direct:bob", limit=1000) == sent[-1000:]
    site.ok("doctor")


def test_a_database_with_another_layout_is_written_anew_instead(site, monkeypatch):
    site.add("main")
    with closing(apsw.Connection(str(site.imported().database))) as db:
        db.execute("PRAGMA auto_vacuum = NONE; VACUUM")
    monkeypatch.setattr(scrubbing, "scrub", None)
    with open_at(site.location) as store:
        store.yield_to_gateway(nullcontext)
        assert store.compact() == []
    assert site.holds_everything()
