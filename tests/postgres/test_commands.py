"""The commands and the library on PostgreSQL, and copying to it and back."""

import json
import random
import subprocess
import sys
from unittest import mock

import pytest

import openclaw
from openclaw import limits
from openclaw.config.loading import standard_location
from openclaw.store.opening import open_at
from openclaw.store.sql.writing import SqlWriter
from openclaw.store.types import OutboxItem, SideTable
from tests.data.make_store import fill
from tests.migrate.node_store import node_writes
from tests.postgres_server import PASSWORD
from tests.support import MAIN, Site, contents


def exported(site, tmp_path, name):
    site.ok("sessions", "export", "--format", "legacy", "--output", tmp_path / name)
    found = {
        path: data.replace(name.encode(), b"") for path, data in contents(tmp_path / name).items()
    }
    return {
        path: json.loads(data) if path.endswith(".json") else data for path, data in found.items()
    }


def test_import_list_search_cleanup_restore_and_purge(site, url, postgres):
    site.configure(session={"store": url})
    old = site.add("hook:old", ["a plum", random.Random(1).randbytes(600_000).hex()], days_old=40)
    kept = site.add("main", ["a plum"], label="x" * 5000)
    long = site.add(random.Random(2).randbytes(2000).hex(), ["zyxwvutsrq"])
    assert site.keys() == [*sorted([kept, long]), old]
    assert site.imported().holds_everything()
    assert not site.database.exists()
    assert len(site.ok("sessions", "search", "plum", "--json").json["results"]) == 2
    assert site.keys("--match", "agent:main:h*") == [old]
    assert site.cleanup()["pruned"] == 1
    assert (site.packs(), site.export(old)) == ([], site.lines[old])
    assert site.ok("sessions", "usage", "--json").json["bytes"]["packs"] > 600_000
    site.ok("doctor", "--session-sqlite", "inspect")
    site.ok("sessions", "restore", "--last")
    assert site.holds_everything()
    site.ok("sessions", "delete", long, "--yes")
    assert "VACUUM FULL" in site.ok("sessions", "purge", long, "--yes").out
    assert site.removed() == []
    assert b"zyxwvutsrq" not in postgres.run("pg_dump", url)
    assert postgres.sql("SELECT count(*) FROM openclaw_main.pack_parts", url) == [(0,)]


def test_a_store_from_node_s_database_moves_to_the_server_without_what_was_purged(site, url):
    node_writes(site, MAIN, "one", ["kept"])
    node_writes(site, "agent:main:hook:gone", "two", ["zyxwvutsrq"])
    site.imported().ok("sessions", "purge", "agent:main:hook:gone", "--yes")
    site.configure(session={"store": url})
    show = ["sessions", "show", "agent:main:hook:gone"]
    for command in (["doctor", "--fix"], ["sessions", "cleanup"], ["sessions"], show):
        result = site.run(*command)
        assert result.status and "sessions copy --to" in result.out + result.err
    site.configure()
    assert site.ok("sessions", "copy", "--to", url).err == ""
    site.configure(session={"store": url})
    site.ok("doctor", "--fix")
    assert site.keys() == [MAIN]


@pytest.mark.parametrize("was_in_files", [False, True])
def test_a_backup_restores_into_files_and_single_sessions_into_the_server(
    site, url, postgres, tmp_path, was_in_files
):
    old, kept = site.add("hook:old", days_old=40), site.add("hook:kept")
    gone = site.add("hook:gone", ["zyxwvutsrq"], days_old=40)
    if was_in_files:
        site.imported().cleanup()
        site.ok("sessions", "copy", "--to", url)
    site.configure(session={"store": url})
    site.imported().cleanup()
    site.ok("sessions", "purge", gone, "--yes")
    archive, restored = tmp_path / "out/b.tar.zst", Site(tmp_path / "restored")
    site.ok("backup", "create", "--output", archive, "--verify")
    assert list(archive.parent.iterdir()) == [archive]
    site.ok("backup", "restore", archive, "--target", restored.state)
    assert PASSWORD not in (restored.state / "openclaw.json").read_text()
    assert (restored.keys(), restored.export(old)) == ([kept], site.lines[old])
    assert restored.run("sessions", "show", gone).status
    restored.ok("doctor", "--session-sqlite", "inspect")
    with postgres.database() as empty:
        other = Site(tmp_path / "other", empty)
        other.ok("backup", "restore", archive, "--session", old)
        assert (other.keys(), other.export(old)) == ([old], site.lines[old])


def test_a_disk_budget_destroys_no_more_than_it_must(site, url):
    site.configure(session={"store": url})
    for number in range(4):
        key = site.add(f"hook:{number}", [random.Random(number).randbytes(100_000).hex()])
        site.imported().ok("sessions", "delete", key, "--yes")
        site.entries.clear()
    site.configure(session={"store": url, "maintenance": {"maxDiskBytes": "350kb"}})
    site.cleanup()
    assert [each["key"][-1] for each in site.removed()] == ["3", "2"]


def test_a_copy_there_and_back_changes_nothing(site, url, tmp_path):
    fill(site)
    location = standard_location(str(site.state), "main")
    with open_at(location) as store:
        store.queues.add_to_outbox([OutboxItem(MAIN, 1, b"{}")] * 2)
        store.queues.add_receipts({b"digest": OutboxItem(MAIN, 1, b"{}")})
        store.queues.change_inbox(MAIN, [], [b"{}"])
        store.cron.save("job", b"{}")
        store.cron.add_run("job", MAIN, b"{}")
        ledgers = {name: list(store.side_table(name)) for name in SideTable.__args__}
    before, removed = exported(site, tmp_path, "out1"), site.removed()
    for copied in (3, 0):
        (result,) = site.ok("sessions", "copy", "--to", url, "--json").json["stores"]
        assert (result["sessions"], result["copiedSessions"], result["packedSessions"]) == (
            3,
            copied,
            len(removed),
        )
    served, back = Site(tmp_path / "served"), Site(tmp_path / "back")
    served.configure(session={"store": url})
    assert exported(served, tmp_path, "out2") == before
    served.ok("sessions", "copy", "--to", back.state / "agents/{agentId}/sessions/sessions.json")
    assert exported(back, tmp_path, "out3") == before
    with open_at(standard_location(str(back.state), "main")) as store:
        assert set(ledgers.pop("marks")) < set(store.side_table("marks"))
        assert {name: list(store.side_table(name)) for name in ledgers} == ledgers
    for each in (site, back):
        each.ok("sessions", "restore", "--match", "*")
    assert exported(back, tmp_path, "out4") == exported(site, tmp_path, "out5")


def test_an_interrupted_copy_goes_on_and_a_later_one_brings_what_is_new(site, url):
    for number in range(limits.BATCH_ROWS_MAX + 5):
        site.entries.setdefault("main", {})[f"agent:main:s{number}"] = {
            "sessionId": f"s{number}",
            "updatedAt": site.now,
        }
    site.add("main")
    site.imported()
    adopt, calls = SqlWriter.put_sessions, []

    def failing(store, sessions):
        calls.append(sessions)
        return adopt(store, sessions) if len(calls) == 1 else open("/")

    with mock.patch.object(SqlWriter, "put_sessions", failing):
        site.fails("sessions", "copy", "--to", url, saying="directory")
    assert (
        site.ok("sessions", "copy", "--to", url, "--json").json["stores"][0]["copiedSessions"] == 6
    )
    with openclaw.open(site.state) as sessions:
        sessions.append(MAIN, {"role": "user", "content": "later"})
    assert (
        site.ok("sessions", "copy", "--to", url, "--json").json["stores"][0]["copiedSessions"] == 1
    )
    assert site.export(MAIN, "--store", url) == site.export(MAIN)
    site.ok("sessions", "delete", "s1", "--yes")
    site.ok("sessions", "copy", "--to", url)
    assert (site.keys("--store", url), site.removed("--store", url)) == (
        site.keys(),
        site.removed(),
    )


def test_a_store_that_has_been_in_use_is_no_target(site, url):
    site.add("other")
    site.imported().ok("sessions", "copy", "--to", url)
    site.ok("sessions", "delete", "other", "--yes", "--store", url)
    site.fails("sessions", "copy", "--to", url, saying="has been in use")
    site.fails("sessions", "copy", "--store", url, "--to", site.database, saying="has been in use")


def test_a_copy_that_reads_back_wrong_fails(site, url, postgres):
    site.add("main")
    site.add("other")
    site.imported().ok("sessions", "copy", "--to", url)
    postgres.sql(
        "UPDATE openclaw_main.chunks SET frame = (SELECT frame FROM openclaw_main.chunks LIMIT 1)",
        url,
    )
    site.fails("sessions", "copy", "--to", url, saying="does not read back")


def test_a_copy_is_refused_while_gateways_run_and_onto_itself(site, url, start):
    site.add("main")
    site.imported().fails("sessions", "copy", "--to", site.database, saying="very store")
    start(url)
    site.fails("sessions", "copy", "--to", url, saying="stop them")


def test_an_empty_database_beside_a_full_store_is_pointed_out(site, url):
    site.add("main")
    site.imported().configure(session={"store": url})
    site.fails("sessions", saying="sessions copy")


def test_the_library(site, url):
    site.configure(session={"store": url})
    with openclaw.open(site.state) as sessions:
        sessions.append(MAIN, {"role": "user", "content": "a plum"})
        assert len(sessions.search("plum")) == len(sessions.history(MAIN)) == 1


@pytest.mark.parametrize(
    "spoil",
    [
        lambda url: url,
        lambda url: url.replace("claw:", "nobody:"),
        lambda url: url.replace("/test", "/none"),
        lambda url: url.replace(PASSWORD, PASSWORD + "%zz"),
        lambda url: url.replace(PASSWORD, f"a@{PASSWORD}"),
        lambda url: url.replace(PASSWORD, f"a/{PASSWORD}"),
        lambda url: url.replace(f"claw:{PASSWORD}@", f"claw:{PASSWORD}"),
        lambda url: url.replace(f":{PASSWORD}", "") + f"&password={PASSWORD}",
        lambda url: url + f"&password=a&{PASSWORD}",
        lambda url: url.replace("postgresql", "mysql"),
        lambda url: f"dbname=x password={PASSWORD}",
    ],
)
def test_the_password_is_never_shown(site, url, spoil):
    site.configure(session={"store": spoil(url)})
    site.add("main")
    commands = [
        "doctor --fix",
        "doctor",
        "status",
        "sessions",
        "sessions usage",
        "sessions cleanup",
        "security audit",
    ]
    for command in commands:
        for result in (site.run(*command.split()), site.run(*command.split(), "--json")):
            assert PASSWORD not in result.out + result.err
    assert PASSWORD not in str(
        {name: data for name, data in contents(site.state).items() if name != "openclaw.json"}
    )


def test_sqlite_imports_nothing_of_it(site):
    site.add("main")
    site.imported()
    script = """
import sys
import openclaw.gateway.server
from openclaw.cli.main import run
assert not (run(["sessions"]) or run(["sessions", "cleanup"]) or run(["sessions", "search", "x"]))
assert not [name for name in sys.modules if "postgres" in name or "psycopg" in name]
"""
    subprocess.run([sys.executable, "-c", script], env=site.env, check=True, capture_output=True)
