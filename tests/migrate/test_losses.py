import random
from contextlib import closing

import apsw
import pytest

from openclaw import limits
from tests.support import IMPORT, MAIN, files_holding

RECOVER = ("doctor", "--session-sqlite", "recover", "--json")
INSPECT = ("doctor", "--session-sqlite", "inspect")
PURGE_ARCHIVE = ("sessions", "purge", "--import-archive")


@pytest.fixture
def site(site, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES_MAX", 2000)  # so that a pack has several manifests
    noise = random.Random(1)
    site.add("main")
    for number in range(30):
        site.add(f"hook:{number}", [f"<{number}>" + noise.randbytes(200).hex()], days_old=40)
    site.imported().cleanup()
    return site


def cut(site, share):
    (pack,) = site.packs()
    pack.write_bytes(pack.read_bytes()[: int(share * pack.stat().st_size) - 1])
    return pack


def recovered(site):
    """The keys that `recover` names as lost."""
    result = site.run(*RECOVER)
    issues = result.json["targets"][0]["issues"]
    assert result.status == bool(issues)
    return {issue["sessionKey"] for issue in issues if "sessionKey" in issue}


def gets_everything_back(site):
    site.ok(*IMPORT)
    site.ok(*INSPECT)
    site.ok("sessions", "restore", "--match", "*")
    return site.holds_everything()


@pytest.mark.parametrize("damage", ["gone", "cut", "emptied", "flipped"])
def test_the_originals_stay_while_a_pack_is_damaged(site, damage):
    (pack,) = site.packs()
    data = bytearray(pack.read_bytes())
    data[200] ^= damage == "flipped"
    pack.write_bytes({"cut": data[:20], "emptied": b""}.get(damage, data))
    if damage == "gone":
        pack.unlink()
    for _ in range(2):  # the first purge takes a pack that is gone out of the index
        site.fails(*INSPECT, saying=pack.name)
        site.fails(*PURGE_ARCHIVE, saying="only copy")
    site.fails(*RECOVER, saying=pack.name)
    assert gets_everything_back(site)
    site.ok(*PURGE_ARCHIVE)


def test_a_pack_that_is_put_back_is_no_loss(site, tmp_path):
    (pack,) = site.packs()
    away = pack.rename(tmp_path / "away")
    site.cleanup()
    away.rename(pack)
    site.ok(*PURGE_ARCHIVE)
    assert list(site.sessions.iterdir()) == [pack]


def test_a_pack_without_its_last_byte_has_lost_nothing(site, tmp_path):
    cut(site, 1)
    site.ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    site.ok("sessions", "restore", "--last")
    assert site.holds_everything()


def test_half_a_pack_gives_its_intact_records(site, tmp_path):
    pack = cut(site, 0.5)
    export = ("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    assert pack.name in site.ok(*export).err
    assert pack.name in site.ok("sessions", "purge", "hook:0", "--yes").out
    del site.lines["agent:main:hook:0"]
    site.fails("sessions", "restore", "--last", saying=pack.name)
    live = set(site.keys())
    assert len(live) > 5
    assert recovered(site) == site.lines.keys() - live
    assert gets_everything_back(site)
    assert pack.name in site.ok("sessions", "purge", "hook:1", "--yes").out


def test_a_cut_pack_that_the_index_does_not_know_is_salvaged(site):
    site.ok(*PURGE_ARCHIVE)
    cut(site, 0.5)
    site.database.unlink()
    site.fails(*RECOVER, saying="cut short")
    assert len(site.removed()) > 5
    site.ok(*INSPECT)


@pytest.mark.parametrize("loss", ["emptied", "deleted", "replaced"])
def test_a_lost_database_is_reported_and_recovered(site, loss):
    site.database.write_bytes(b"")
    if loss != "emptied":
        site.database.unlink()
    if loss == "replaced":
        site.cleanup()
    site.fails("doctor", saying="sqlite_lost")
    site.fails(*RECOVER, saying="sqlite_lost")
    assert len(site.removed()) == 30
    assert gets_everything_back(site)


def test_a_rollback_is_no_loss(site):
    site.ok("doctor", "--session-sqlite", "restore")
    site.ok("doctor")
    site.database.with_name("openclaw-sessions.sqlite").unlink()
    site.ok("doctor")
    assert site.ok(*RECOVER).json["targets"] == []


@pytest.mark.parametrize("table", ["entries", "sessions", "keys", "transcripts"])
def test_recover_keeps_every_session_past_a_zeroed_page(site, table):
    site.ok("sessions", "restore", "--last")
    with closing(apsw.Connection(str(site.database))) as db:
        page = db.execute("SELECT max(pageno) FROM dbstat WHERE name = ?", (table,)).get
    with site.database.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    lost = recovered(site)
    assert set(site.keys()) == site.lines.keys()
    assert bool(lost) == (table == "entries")


@pytest.mark.parametrize("start", [b"R", bytes(100)])
def test_recover_reads_past_a_damaged_header(site, start):
    site.ok(*PURGE_ARCHIVE)
    with site.database.open("r+b") as file:
        file.write(start)
    site.ok(*RECOVER)
    assert site.export(MAIN) == site.lines[MAIN]
    assert len(files_holding(site.database.parent, "<main>")) == 2
