"""Paths and links in a legacy store."""

import pytest

from tests.support import IMPORT, MAIN, contents, encode, files_holding


def move(site, name, to):
    path = site.sessions / to
    path.parent.mkdir(parents=True, exist_ok=True)
    return (site.sessions / name).rename(path)


def test_a_nul_in_a_path_costs_only_that_transcript(site):
    site.add("main")
    odd = site.add("odd", sessionId="odd\u00e9", sessionFile="x/\0/b.jsonl")
    (site.sessions / "odd\u00e9.jsonl").unlink()
    site.fails(*IMPORT, saying=f"[transcript_missing] {odd}")
    assert (site.export(MAIN), site.export(odd)) == (site.lines[MAIN], [])


@pytest.mark.parametrize(
    "old", ["/gone/agents/main/sessions/sub/a.jsonl", r"C:\sessions\sub\a.jsonl"]
)
def test_a_nested_transcript_is_found_after_a_move(site, old):
    site.add("main", sessionFile=old)
    move(site, "id0.jsonl", "sub/a.jsonl")
    site.write("a.jsonl", b'{"role":"user","content":"a namesake"}\n')
    assert site.holds_everything()
    assert site.imported().holds_everything()


def test_a_moved_path_does_not_lead_outside(site):
    site.add("main", sessionFile="/gone/sessions/../../../a.jsonl")
    move(site, "id0.jsonl", "../../../a.jsonl")
    site.fails(*IMPORT, saying="transcript_missing")


def point(site, path, session_id="id0"):
    site.write(path, encode({"sessionId": session_id, "data": "SECRET"}) + b"\n")
    pointer = {"sessionId": "id0", "runtimeFile": str((site.sessions / path).resolve())}
    site.write("id0.trajectory-path.json", encode(pointer))


def purged(site, key=MAIN):
    site.ok("sessions", "purge", key, "--yes")
    return files_holding(site.state, "SECRET")


def test_purge_erases_a_nested_transcript(site):
    site.add("main", ["SECRET"], sessionFile=f"{site.sessions}/sub/a.jsonl")
    path = move(site, "id0.jsonl", "sub/a.jsonl")
    site.write("sub/a.trajectory.jsonl", b'{"data":"SECRET"}\n')
    assert str(path) in site.ok(*IMPORT).out
    assert purged(site) == []


@pytest.mark.parametrize(
    ("name", "target"),
    [("id0.jsonl", "../old/a.jsonl"), ("id0.jsonl", "a.jsonl"), ("sessions.json", "../a.json")],
)
def test_purge_erases_what_a_link_leads_to(site, name, target):
    site.add("main", ["SECRET"], label="SECRET")
    other = site.add("other")
    move(site, name, target)
    (site.sessions / name).symlink_to(target)
    assert site.imported().holds_everything()
    assert purged(site) == []
    site.ok("doctor", "--session-sqlite", "restore")
    assert other in (site.sessions / "sessions.json").read_text()


def test_a_trajectory_behind_a_pointer_is_imported_and_purged(site, tmp_path):
    site.add("main")
    point(site, "../traj/id0.jsonl")
    site.imported().ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    assert b"SECRET" in contents(tmp_path / "out/agents/main/sessions")["id0.trajectory.jsonl"]
    assert purged(site) == []


@pytest.mark.parametrize(("path", "owner"), [("../../../a.jsonl", "id0"), ("../a.jsonl", "other")])
def test_a_pointer_to_what_is_not_its_own_is_named_and_not_followed(site, path, owner):
    site.add("main")
    point(site, path, owner)
    site.fails(*IMPORT, saying="trajectory_missing")
    assert len(purged(site)) == 1
    assert (site.sessions / path).exists()


@pytest.mark.parametrize("suffix", ["", "-1"])
def test_purge_tells_a_renamed_key_from_the_one_it_clashed_with(site, suffix):
    renamed, taken = ("SECRET", "KEPT") if suffix else ("KEPT", "SECRET")
    site.add("dashboard:incognito-x", [renamed], label=renamed)
    key = site.add("dashboard:legacy-incognito-x", [taken], label=taken)
    site.imported()
    kept = files_holding(site.state, "KEPT")
    assert purged(site, key + suffix) == []
    assert sorted(files_holding(site.state, "KEPT")) == sorted(kept)
