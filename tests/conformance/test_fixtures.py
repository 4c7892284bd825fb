"""State directories that three Node releases wrote."""

import json
import tarfile

import pytest

from tests.conformance import shared
from tests.support import IMPORT, Site, contents

shared.require()


@pytest.fixture(params=["2026.7.1", "2026.7.2-beta.5", "2026.9.6"])
def fixture(request, tmp_path):
    name = shared.SHARED / "fixtures" / f"node-{request.param}"
    with tarfile.open(f"{name}.tar.gz") as archive:
        archive.extractall(tmp_path / "node", filter="data")
    with open(f"{name}.expected.json", encoding="utf-8") as file:
        return Site(tmp_path / "node/state"), json.load(file)


def check(site, expected):
    rows = {row["key"]: row for row in site.rows("--all-agents")}
    assert rows.keys() == expected["sessions"].keys()
    texts = {key: b"\n".join(site.export(key)).decode() for key in rows}
    for key, session in expected["sessions"].items():
        assert rows[key]["sessionId"] == session["sessionId"]
        assert rows[key].get("label") == session.get("label")
        shown = site.ok("sessions", "show", key, "--tail", "all").out
        for text in (texts[key], shown):
            assert [text.count(marker) for marker in session["says"]] == [1] * len(session["says"])
            assert sorted(session["says"], key=text.index) == session["says"]
        others = "".join(text for other, text in texts.items() if other != key)
        assert not [marker for marker in session["says"] if marker in others]
    assert not [marker for marker in expected["earlier"] if marker in "".join(texts.values())]


def test_read_in_place(fixture):
    site, expected = fixture
    before = contents(site.state)
    check(site, expected)
    plans = site.cleanup("--dry-run", "--all-agents", "--fix-missing")["stores"]
    assert sum(plan["beforeCount"] for plan in plans) == len(expected["sessions"])
    assert [plan["missing"] for plan in plans] == [0, 0]
    site.fails("sessions", "cleanup", saying="doctor --session-sqlite import")
    assert contents(site.state) == before


def test_import_keeps_all_history_reachable(fixture):
    site, expected = fixture
    site.ok("doctor", "--fix")
    check(site, expected)
    assert site.ok(*IMPORT, "--json").json["totals"]["targets"] == 0
    for key, session in expected["sessions"].items():
        status = site.run("sessions", "archive", key, "--dry-run", "--json").json["results"][0][
            "status"
        ]
        assert (status == "already_archived") == session.get("archived", False)
    site.ok("sessions", "restore", "--all-agents", "--match", "*")
    found = b"".join(
        site.run("sessions", "export", "--session-key", key, "--generation", generation).raw
        for key in site.keys("--all-agents")
        for generation in range(3)
    )
    assert [marker for marker in expected["earlier"] if marker.encode() not in found] == []


def test_import_from_leaves_the_origin_alone(fixture, site):
    origin, expected = fixture
    before = contents(origin.state)
    site.configure(agents={"entries": {"main": {}, "work": {}}})
    site.ok("doctor", "--session-sqlite", "import", "--from", origin.state)
    check(site, expected)
    again = site.ok("doctor", "--session-sqlite", "import", "--from", origin.state, "--json").json
    assert again["totals"]["importedEntries"] == again["totals"]["packedTranscripts"] == 0
    assert contents(origin.state) == before


def test_rollback_returns_every_file(fixture):
    site, _ = fixture
    before = contents(site.state)
    site.imported().ok("doctor", "--session-sqlite", "restore", "--session-sqlite-all-agents")
    after = contents(site.state)
    assert {name: after[name] for name in before} == before
    assert not [name for name in after.keys() - before if name.endswith("openclaw-agent.sqlite")]


def test_cleanup_and_undo(fixture):
    site, expected = fixture
    site.imported()
    session = {"maintenance": {"maxEntries": 1, "pruneAfter": "10000d"}}
    site.configure(agents={"entries": {"main": {}, "work": {}}}, session=session)
    site.cleanup("--all-agents")
    assert len(site.keys("--all-agents")) == 4
    site.ok("sessions", "restore", "--last", "--all-agents")
    check(site, expected)


def test_the_way_out(fixture, tmp_path):
    site, expected = fixture
    site.imported().ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    check(Site(tmp_path / "out"), expected)
    written = b"".join(contents(tmp_path / "out").values())
    assert [marker for marker in expected["earlier"] if marker.encode() not in written] == []
