"""Every command sees, keeps or erases what is still in the journal."""

import apsw
import pytest

import openclaw
from openclaw import limits
from openclaw.store.opening import open_at
from tests import writing
from tests.serving import dm, eventually, serving
from tests.support import MAIN, Site, files_holding

OLD = "agent:main:hook:old"


@pytest.fixture
def site(site):
    site.add("main", days_old=1)
    site.add("hook:old", days_old=40)
    site.add("hook:older", days_old=50)
    site.imported().ok("sessions", "purge", "--import-archive")
    writing.leave_in_journal(site, [(OLD, "quince"), (MAIN, "plum"), (OLD, "medlar")])
    return site


def journal_rows(site):
    return apsw.Connection(str(site.database)).execute("SELECT count(*) FROM journal").get


def test_reading_commands_see_it_and_change_nothing(site):
    before = journal_rows(site)
    assert site.holds_everything()
    assert site.keys("--active", 60) == [OLD, MAIN]
    assert "medlar" in site.ok("sessions", "show", OLD).out
    assert site.cleanup("--dry-run")["pruned"] == 1
    assert journal_rows(site) == before > 0


def test_a_cleanup_spares_a_session_that_only_the_journal_shows_to_be_fresh(site):
    site.cleanup()
    assert site.keys() == [OLD, MAIN]


def test_a_deleted_session_takes_its_messages_along(site):
    site.ok("sessions", "delete", OLD, "--yes")
    site.ok("sessions", "restore", OLD)
    assert site.holds_everything()


def test_a_purge_leaves_no_trace(site):
    site.ok("sessions", "purge", OLD, "--yes")
    assert files_holding(site.state, "quince") == files_holding(site.state, 'hook:old"') == []
    assert site.export(MAIN) == site.lines[MAIN]


def test_a_backup_has_it(site, tmp_path):
    site.ok("backup", "create", "--output", tmp_path / "backup.tar.zst")
    site.ok("backup", "restore", tmp_path / "backup.tar.zst", "--target", tmp_path / "copy")
    assert {key: Site(tmp_path / "copy").export(key) for key in site.lines} == site.lines


def test_a_copy_to_postgresql_has_it(site, url):
    site.ok("sessions", "copy", "--to", url)
    site.configure(session={"store": url})
    assert site.holds_everything()


@pytest.mark.parametrize("column", ["header", "appends"])
def test_a_damaged_row_is_named_and_the_rest_is_recovered(site, column):
    database = apsw.Connection(str(site.database))
    database.execute(f"UPDATE journal SET {column} = x'c1' WHERE instr(appends, 'plum')")
    database.close()
    site.fails("sessions", "export", "--session-key", MAIN, saying="recover")
    report = site.run("doctor", "--session-sqlite", "recover").out
    if column == "appends":
        assert "part of the journal could not be read" in report
        site.lines[MAIN].pop()
    assert site.holds_everything()


def test_the_journal_stays_small_under_a_library_that_never_pauses(site, monkeypatch):
    monkeypatch.setattr(limits, "FOLD_STEP_BYTES", 2000)
    with openclaw.open(site.state) as sessions:
        sizes = []
        for number in range(200):
            sessions.append(f"n{number % 7}", {"role": "user", "content": str(number)})
            sizes.append(journal_rows(site))
    assert 0 < max(sizes) < 40
    assert journal_rows(site) == 0
    assert len(site.export("n3")) == 30


def test_a_gateway_folds_what_a_crash_left_and_what_it_writes(site):
    with serving(site) as gateway, open_at(site.location) as store:
        client = gateway.connect()
        assert client.history(OLD)[-2:] == ["quince", "medlar"]
        eventually(store.journal.is_empty)
        for _ in range(2):
            client.call("inbound.send", **dm("ann", "once", idempotencyKey="1", reply=False))
            assert len(site.export("irc:direct:ann")) == 2
            eventually(store.journal.is_empty)


def test_a_gateway_sees_what_a_library_has_just_appended(site):
    with serving(site) as gateway, openclaw.open(site.state) as sessions:
        client = gateway.connect()
        for number in range(0, 40, 2):
            key = client.inbound("ann", str(number), reply=False)["sessionKey"]
            sessions.append(key, {"role": "user", "content": str(number + 1)})
        assert client.history(key) == list(map(str, range(40)))
