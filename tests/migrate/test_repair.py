import random
from contextlib import closing

import apsw
import pytest

from tests.support import IMPORT, contents

RECOVER = ("doctor", "--session-sqlite", "recover", "--json")


@pytest.fixture
def site(site):
    noise = random.Random(1)
    for number in range(30):
        site.add(f"hook:{number}", [noise.randbytes(3000).hex()], days_old=2 * number)
    site.imported().cleanup()
    return site


@pytest.mark.parametrize(("table", "saved"), [("sqlite_schema", 0), ("chunks", 15), ("labels", 15)])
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
