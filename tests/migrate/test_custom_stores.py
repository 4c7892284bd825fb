"""Stores that `session.store` puts elsewhere."""

import pytest

from tests.support import MAIN, Site

COPY = ("doctor", "--session-sqlite", "import", "--from")


@pytest.mark.parametrize(
    ("store", "folder"),
    [
        ("~/.openclaw/data/{agentId}", "data/main"),
        ("~/.openclaw/agents/{agentId}/sessions", "agents/main/sessions"),
        ("/gone/agents/{agentId}/sessions", "agents/main/sessions"),
    ],
)
def test_from_finds_a_store_that_moved_with_its_state_directory(site, tmp_path, store, folder):
    old = Site(tmp_path / "old")
    old.add("main")
    (old.state / "data").mkdir()
    old.sessions.rename(old.state / folder)
    old.configure(session={"store": f"{store}/sessions.json"})
    assert "1 store, 0 issues" in site.ok(*COPY, old.state).out
    assert site.export(MAIN) == old.lines[MAIN]


@pytest.mark.parametrize("mode", ["import", "dry-run"])
def test_from_names_a_store_outside_and_takes_the_others(site, tmp_path, mode):
    old, outside = Site(tmp_path / "old"), Site(tmp_path / "outside")
    outside.add("main")
    old.add("x", agent="work")
    index = f"{outside.sessions}/sessions.json"
    old.configure(session={"store": index})
    out = site.fails("doctor", "--session-sqlite", mode, "--from", old.state, saying=index).out
    assert "1 of 1 session" in out
    assert site.keys() == []
