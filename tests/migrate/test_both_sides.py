"""Node writes again after an import."""

import sys
from contextlib import closing
from subprocess import run

import pytest

import openclaw
from tests.migrate.node_store import add, connect, node_writes
from tests.serving import eventually, serving
from tests.support import DAY, IMPORT, MAIN

STALE = "has changed since it was imported"
SHARED = ["start"]


@pytest.fixture(params=["sqlite", "postgres"])
def site(request, site):
    if request.param == "postgres":
        site.configure(session={"store": request.getfixturevalue("url")})
    node_writes(site, MAIN, "s", SHARED, at=site.now - DAY)
    site.ok("doctor", "--fix")
    return site


def we_write(site, text):
    with openclaw.open(site.state) as sessions:
        sessions.append(MAIN, {"role": "user", "content": text})


def said(site, generation=0):
    shown = site.ok("sessions", "show", MAIN, "--generation", generation).out
    words = ("start", "ours", "again", "theirs", "more")
    return sorted((word for word in words if word in shown.split()), key=shown.index)


def test_every_command_says_that_our_copy_is_behind(site, tmp_path):
    commands = [
        ["sessions"],
        ["sessions", "--json"],
        ["sessions", "show", MAIN],
        ["sessions", "search", "start"],
        ["sessions", "export", "--session-key", MAIN],
        ["sessions", "tail"],
        ["sessions", "tail", "--session-key", MAIN],
        ["sessions", "usage"],
        ["sessions", "restore", "--list"],
        ["sessions", "cleanup", "--dry-run"],
        ["sessions", "cleanup"],
    ]
    assert [each for each in commands if STALE in site.ok(*each).err] == []
    with closing(connect(site)) as node:  # While Node runs, only its WAL changes.
        add(node, MAIN, "s", [*SHARED, "theirs"], at=site.now)
        assert [each for each in commands if STALE not in site.ok(*each).err] == []
    assert STALE in site.ok("sessions").err
    site.ok("doctor", "--fix")
    assert [each for each in commands if STALE in site.ok(*each).err] == []


def test_an_import_with_an_issue_still_counts_as_one(site):
    with closing(connect(site)) as node:
        node.execute("INSERT INTO session_transcript_cold_archives VALUES ('s', 'x.zst', 1, NULL)")
    site.fails(*IMPORT, saying="x.zst")
    assert STALE not in site.ok("sessions").err


def test_the_library_notices_while_it_is_open(site, caplog):
    with openclaw.open(site.state) as sessions:
        sessions.history(MAIN)
        assert STALE not in caplog.text
        node_writes(site, MAIN, "s", [*SHARED, "theirs"], at=site.now)
        eventually(lambda: sessions.history(MAIN) and STALE in caplog.text)
        node_writes(site, MAIN, "s", [*SHARED, "theirs", "more"], at=site.now)
        sessions.history(MAIN)
    assert caplog.text.count(STALE) == 1


def test_a_gateway_imports_at_its_start_and_notices_later_writes(site):
    we_write(site, "ours")
    node_writes(site, MAIN, "s", [*SHARED, "theirs"], at=site.now + DAY)
    with serving(site) as gateway:
        assert gateway.connect().history(MAIN) == ["start", "theirs"]
        log = gateway.log.read_text()
        assert ("transcript_diverged" in log, STALE in log) == (True, False)
        node_writes(site, "agent:main:other", "o", ["more"])
        eventually(lambda: STALE in gateway.log.read_text())


@pytest.mark.parametrize("node_is_later", [True, False])
def test_two_continuations_both_stay_readable(site, node_is_later):
    we_write(site, "ours")
    at = site.now + (DAY if node_is_later else -1000)
    ours, theirs = (1, 0) if node_is_later else (0, 1)
    for texts in (["theirs"], ["theirs", "more"]):
        node_writes(site, MAIN, "s", [*SHARED, *texts], at=at + len(texts))
        out = site.ok(*IMPORT).out
        if len(texts) == 1 or not node_is_later:
            assert f"sessions show {MAIN} --generation 1" in out
        assert (said(site, ours), said(site, theirs)) == (["start", "ours"], ["start", *texts])
        site.ok("doctor", "--session-sqlite", "validate")
    site.fails("sessions", "show", MAIN, "--generation", 2, saying="has 1 earlier")
    for word in ("start", "ours", "theirs", "more"):
        assert len(site.ok("sessions", "search", word, "--json").json["results"]) == 1


def test_the_sides_may_part_more_than_once(site):
    we_write(site, "ours")
    node_writes(site, MAIN, "s", [*SHARED, "theirs"], at=site.now + DAY)
    site.imported()
    we_write(site, "again")
    node_writes(site, MAIN, "s", [*SHARED, "theirs", "more"], at=site.now + 2 * DAY)
    site.imported()
    assert sorted(said(site, generation) for generation in range(3)) == [
        ["start", "ours"],
        ["start", "theirs", "again"],
        ["start", "theirs", "more"],
    ]


def test_a_reset_in_node_does_not_hide_what_we_added(site):
    we_write(site, "ours")
    node_writes(site, MAIN, "fresh", ["theirs"], at=site.now + DAY)
    site.imported()
    assert (said(site), said(site, 1)) == (["theirs"], ["start", "ours"])


def test_our_side_is_not_hidden_while_it_is_in_a_pack(site):
    key = "agent:main:other"
    node_writes(site, key, "o", SHARED, at=site.now - DAY)
    with openclaw.open(site.imported().state) as sessions:
        sessions.append(key, {"role": "user", "content": "ours"})
    site.ok("sessions", "delete", key, "--yes")
    node_writes(site, key, "o", [*SHARED, "theirs"], at=site.now + DAY)
    assert f"sessions restore {key}" in site.ok(*IMPORT).out
    site.ok("sessions", "restore", key)
    assert b"theirs" in site.export(key)[-1]
    assert b"ours" in site.export(key, "--generation", 1)[-1]


def test_writes_on_one_side_need_no_second_generation(site):
    node_writes(site, MAIN, "s", [*SHARED, "theirs"], at=site.now)
    assert "diverged" not in site.ok(*IMPORT).out
    assert said(site) == ["start", "theirs"]
    site.fails("sessions", "show", MAIN, "--generation", 1, saying="has 0 earlier")


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_a_list_loads_no_reader_of_nodes_for_the_check(site):
    script = (
        "import sys; from openclaw.cli.main import run; run(['sessions']);"
        "sys.exit('hashlib' in sys.modules or 'openclaw.migrate.node_database' in sys.modules)"
    )
    assert run([sys.executable, "-c", script], env=site.env, check=False).returncode == 0
