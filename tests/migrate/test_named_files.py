"""Paths and links in a legacy store."""

import pytest

from tests.support import IMPORT, MAIN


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
