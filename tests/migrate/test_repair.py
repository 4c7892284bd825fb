import random
import shutil
from contextlib import closing
from typing import get_args

import apsw
import pytest

from openclaw.store.opening import open_at
from openclaw.store.sqlite.connection import connect_in_memory
from openclaw.store.types import OutboxItem, SideTable
from tests import writing
from tests.support import IMPORT, MAIN, Site, contents, message

RECOVER = ("doctor", "--session-sqlite", "recover", "--json")


@pytest.fixture
def site(site):
    noise = random.Random(1)
    for number in range(30):
        site.add(f"hook:{number}", [noise.randbytes(3000).hex()], days_old=2 * number)
    site.imported().cleanup()
    return site


@pytest.mark.parametrize(
    ("table", "saved"), [("sqlite_schema", 0), ("chunks", 15), ("entries", 15)]
)
def test_recover_keeps_what_can_be_read_and_import_adds_the_rest(site, table, saved):
    with closing(apsw.Connection(str(site.database))) as db:
        pick = "min" if table == "sqlite_schema" else "max"
        page = db.execute(f"SELECT {pick}(pageno) FROM dbstat WHERE name = ?", (table,)).get
    data = bytearray(site.database.read_bytes())
    data[(page - 1) * 4096 : page * 4096] = bytes(4096)
    site.database.write_bytes(data)
    (target,) = site.run(*RECOVER).json["targets"]
    assert bytes(data) in contents(site.database.parent).values()
    assert target["sqliteEntries"] == saved
    site.ok(*IMPORT)
    site.ok("sessions", "restore", "--last")
    assert site.holds_everything()


def trees():
    with closing(connect_in_memory()) as db:
        return [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE rootpage")]


def spoil_root(site, tree):
    with closing(apsw.Connection(str(site.database))) as db:
        page = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (tree,)).get
    with site.database.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


def everything(site):
    with open_at(site.location) as store:
        sessions = {
            each.key: (each.entry.whole(), [list(t.events.lines()) for t in each.transcripts])
            for each in store.sessions(store.columns().ids)
        }
        return sessions, {name: list(store.side_table(name)) for name in get_args(SideTable)}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A store with something in most tables, and more than a page of chunks and of entries."""
    site, noise = Site(tmp_path_factory.mktemp("busy")), random.Random(2)
    site.add("main", label="home")
    site.add("old", days_old=40)
    for number in range(40):
        site.add(f"hook:{number}", [noise.randbytes(200 * number).hex()], spawnedBy=MAIN)
    site.imported().cleanup()
    with open_at(site.location) as store:
        with store.transaction():
            store.start_generation(store.head("agent:main:hook:1"), "next", 5, ())
            writing.patch(store, "agent:main:hook:1", {"sessionId": "next"})
        for number in range(4):
            writing.append(store, MAIN, [message(f"t{number}", "x" * 2000)])
        store.cron.save("job", b"{}")
        store.queues.add_to_outbox([OutboxItem(MAIN, 1, b"{}")])
    site.ok("sessions", "search", "main")
    return site


@pytest.mark.parametrize("tree", trees())
def test_a_bad_root_page_costs_only_the_rows_that_are_nowhere_else(busy, tmp_path, tree):
    site = Site(shutil.copytree(busy.state, tmp_path / "copy"))
    sessions, side_tables = everything(site)
    spoil_root(site, tree)
    site.fails("doctor", saying="corrupt")
    result = site.run(*RECOVER)
    saved, saved_tables = everything(site)
    assert saved == sessions
    if side_tables.pop(tree, None):
        assert f"table {tree}" in result.out
    assert {name: saved_tables[name] for name in side_tables} == side_tables
    assert result.status == (1 if tree in ("cron_jobs", "state", "journal") else 0)
    assert site.export("old") == busy.lines["agent:main:old"]
    site.ok("doctor")


def test_recover_reads_what_a_crash_left_in_the_wal(site, tmp_path):
    spoil_root(site, "labels")
    key = site.keys()[0]
    with open_at(site.location) as store:
        writing.append(store, key, [message("last", "words")])
        crashed = Site(shutil.copytree(site.state, tmp_path / "crashed"))
    crashed.ok(*RECOVER)
    assert crashed.export(key)[-1] == message("last", "words")


def test_recover_leaves_a_sound_store_alone(site):
    before = contents(site.state)
    assert site.ok(*RECOVER).json["targets"] == []
    assert contents(site.state) == before


def test_compact_and_inspect(site):
    size = site.database.stat().st_size
    reclaimed = site.ok("doctor", "--session-sqlite", "compact", "--json").json["totals"][
        "reclaimedBytes"
    ]
    stats = site.ok("doctor", "--session-sqlite", "inspect", "--json").json["targets"][0]["dbStats"]
    assert (stats["dbSizeBytes"], stats["integrityCheck"]) == (size - reclaimed, "ok")
    assert len(stats["largestSessions"]) == 5
