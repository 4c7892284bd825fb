import subprocess
import tarfile
from pathlib import Path

import pytest

from openclaw.store.postgres import schema
from tests.support import MAIN, contents

RELEASED = sorted((Path(__file__).parents[1] / "data").glob("postgres-v*.tar.gz"))


def test_every_released_version_has_a_database_to_test_on():
    assert len(RELEASED) == len(schema.MIGRATIONS)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.name)
def test_a_dump_of_a_released_version_opens_whole(path, site, url, postgres, tmp_path):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    postgres.run("psql", "-v", "ON_ERROR_STOP=1", url, given=(tmp_path / "dump.sql").read_bytes())
    site.configure(session={"store": url})
    site.ok("sessions", "restore", "--match", "*")
    site.ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "found")
    found, expected = (contents(tmp_path / name) for name in ("found", "expected"))
    index = "agents/main/sessions/sessions.json"
    lines = [
        sorted(line.rstrip(b",") for line in each.pop(index).splitlines())
        for each in (found, expected)
    ]
    assert (lines[0], found) == (lines[1], expected)
    assert site.ok("sessions", "search", "你好", "--json").json["results"][0]["sessionKey"] == MAIN


def test_a_newer_database_is_refused(site, url, postgres):
    site.configure(session={"store": url})
    site.add("main")
    site.imported()
    postgres.sql("UPDATE openclaw_main.about SET version = 99", url)
    process = site.spawn("sessions", stderr=subprocess.PIPE)
    assert (b"newer openclaw" in process.communicate()[1], process.returncode) == (True, 1)
