import os
import stat
import tarfile
from pathlib import Path

import apsw
import pytest

from openclaw.store.opening import open_at
from openclaw.store.sqlite import connection, schema
from openclaw.store.types import Query
from tests.support import MAIN, Site, contents, entry

RELEASED = sorted((Path(__file__).parents[1] / "data").glob("store-v*.tar.gz"))


def test_files_are_private_and_hold_no_path(site):
    site.add("hook:old", days_old=40)
    site.imported().cleanup()
    assert stat.S_IMODE(site.database.parent.stat().st_mode) == 0o700
    for path in (site.database, *site.packs()):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert os.fsencode(site.state) not in path.read_bytes()


@pytest.mark.parametrize("command", [["sessions"], ["sessions", "cleanup"], ["doctor", "--fix"]])
def test_a_newer_or_corrupt_database_is_refused_and_left_alone(site, command):
    site.add("main")
    site.imported().add("more")
    database = apsw.Connection(str(site.database))
    database.pragma("user_version", 99)
    database.close()
    for data, saying in ((site.database.read_bytes(), "newer"), (b"junk" * 2000, "corrupt")):
        site.database.write_bytes(data)
        before = contents(site.state)
        site.fails(*command, saying=saying)
        assert contents(site.state) == before


def test_a_migration_runs_once_and_whole(site, monkeypatch):
    site.add("main")
    site.imported()
    released = list(schema.MIGRATIONS)
    monkeypatch.setattr(
        schema, "MIGRATIONS", [*released, "CREATE TABLE later (x); SELECT nonsense"]
    )
    site.fails("sessions", saying="nonsense")
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, "CREATE TABLE later (x)"])
    assert site.keys() == site.keys() == [MAIN]


def test_every_released_version_has_a_store_to_test_on():
    assert len(RELEASED) == len(schema.MIGRATIONS)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.name)
def test_a_store_of_a_released_version_opens_whole(path, tmp_path):
    """`expected/` is what that release exported after restoring everything."""
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    site = Site(tmp_path / "state")
    site.ok("backup", "verify", tmp_path / "backup.tar.zst")
    site.ok("sessions", "restore", "--match", "*")
    site.ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "found")
    assert contents(tmp_path / "found") == contents(tmp_path / "expected")
    assert (site.sessions / "stray.jsonl").read_bytes() == b"not JSON \xff"
    for query in ("你好", "tail", "old"):
        assert len(site.ok("sessions", "search", query, "--json").json["results"]) == 1


def test_children_are_found_after_an_upgrade(site, location):
    site.database.parent.mkdir(parents=True)
    database = apsw.Connection(str(site.database))
    database.execute(f"{schema.MIGRATIONS[0]}; PRAGMA user_version = 1")
    entries = entry("a", spawnedBy=MAIN, label="cut \ud83d"), entry("b", odd={"spawnedBy": MAIN})
    for row_id, data in enumerate(entries, 1):
        database.execute(
            """INSERT INTO keys VALUES (:id, 'key' || :id); INSERT INTO entries VALUES (:id, :data);
            INSERT INTO sessions VALUES (:id, 1, 0, 0, :id)""",
            {"id": row_id, "data": data},
        )
    database.close()
    with open_at(location) as store:
        assert [row.key for row in store.rows(Query(parent=MAIN))] == ["key1"]


def test_a_store_is_not_migrated_while_an_older_release_has_it_open(site, monkeypatch):
    site.add("main")
    site.imported()
    monkeypatch.setattr(connection, "_MIGRATION_WAIT_SECONDS", 0.1)
    with open_at(site.location) as older:
        monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "CREATE TABLE later (x)"])
        site.fails("sessions", saying="stop the gateway of the older openclaw")
        site.fails("gateway", "--port", 0, saying="stop the gateway of the older openclaw")
        assert older.get(MAIN)
    assert site.keys() == [MAIN]


def test_several_processes_may_meet_an_old_store_at_once(tmp_path):
    with tarfile.open(RELEASED[1]) as archive:
        archive.extractall(tmp_path, filter="data")
    processes = [Site(tmp_path / "state").spawn("sessions") for _ in range(6)]
    assert [process.wait() for process in processes] == [0] * 6
