"""Stores that `session.store` puts elsewhere."""

import pytest

from tests.support import IMPORT, MAIN, Site, encode, joined, transcript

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


def test_strays_beside_another_json_file_are_packed_or_named(site):
    site.add("main")
    archive = "id0.jsonl.reset.2026-12-01T00-00-00.000Z"
    for name in ("orphan.jsonl", archive):
        site.write(name, joined(transcript("x", [name])))
    site.write("notes.json", b"{}")
    directory = site.sessions.rename(site.state / "custom")
    site.configure(session={"store": f"{directory}/sessions.json"})
    assert "stay there: orphan.jsonl\n" in site.ok(*IMPORT).out
    assert [each["key"] for each in site.removed()] == [MAIN]
    assert (directory / "orphan.jsonl").exists()


def test_a_shared_store_is_exported_as_one_for_each_agent(site, tmp_path):
    site.configure(
        agents={"list": [{"id": "main"}, {"id": "work"}]},
        session={"store": f"{site.state}/shared.json"},
    )
    site.sessions.mkdir(parents=True)
    ids = {MAIN: "a", "agent:work:z": "z"}
    index = {key: {"sessionId": name, "updatedAt": site.now} for key, name in ids.items()}
    site.write("../../../shared.json", encode(index))
    site.write("../../../z.jsonl", joined(transcript("z", ["work"])))
    site.imported()
    out = Site(tmp_path / "out")
    site.ok("sessions", "export", "--format", "legacy", "--output", out.state)
    assert (out.keys(), out.keys("--agent", "work")) == ([MAIN], ["agent:work:z"])
    assert out.export("agent:work:z") == transcript("z", ["work"])
