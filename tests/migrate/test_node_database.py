"""Reading Node's SQLite file."""

import shutil
from contextlib import closing

import apsw
import pytest

from openclaw.store.chunks import compress
from tests.migrate.node_store import add, connect
from tests.support import IMPORT, MAIN, contents, encode, joined, message


@pytest.fixture
def node(site):
    with closing(connect(site)) as db:
        yield db


@pytest.mark.parametrize("files", [("", "-wal", "-shm"), ("", "-wal")])
def test_a_wal_that_a_crash_left_is_read_and_not_touched(site, node, tmp_path, files):
    lines = add(node, MAIN, "s", ["only in the WAL"])
    crashed = type(site)(tmp_path / "crashed")
    crashed.database.parent.mkdir(parents=True)
    for suffix in files:
        shutil.copy(f"{site.database}{suffix}", f"{crashed.database}{suffix}")
    before = contents(crashed.state)
    assert crashed.export(MAIN) == lines
    assert contents(crashed.state) == before
    assert crashed.imported().export(MAIN) == lines
    assert before.items() <= contents(crashed.state).items()


def test_cold_events_and_pending_inputs_are_history_too(site, node):
    cold = [message("c", "cold")]
    hot = add(node, MAIN, "s", [])
    rows = [
        encode({"kind": "header"}),
        encode({"kind": "event", "row": {"event_json": cold[0].decode()}}),
    ]
    node.execute(
        "INSERT INTO session_transcript_cold_archives VALUES ('s', 'x', 1, ?)",
        (compress(joined(rows)),),
    )
    for seq, state in enumerate(["queued", "cancelled"]):
        said = encode({"role": "user", "content": f"was {state}"}).decode()
        node.execute(
            "INSERT INTO session_pending_inputs VALUES (?, ?, 's', 1, ?, ?, NULL)",
            (seq, state, state, said),
        )
    node.close()
    found = site.imported().export(MAIN)
    assert (found[:2], len(found)) == (cold + hot, 4)
    shown = site.ok("sessions", "show", MAIN).out
    assert ("was queued" in shown, "was cancelled" in shown) == (True, False)


def test_a_missing_cold_archive_is_named_and_taken_in_later(site, node):
    add(node, MAIN, "s", [])
    node.execute("INSERT INTO session_transcript_cold_archives VALUES ('s', 'x.zst', 1, NULL)")
    node.close()
    site.fails(*IMPORT, saying="x.zst")
    row = {"kind": "event", "row": {"event_json": message("c", "cold").decode()}}
    site.write("cold/x.zst", compress(joined([encode(row)])))
    assert message("c", "cold") in site.imported().export(MAIN)


def test_a_later_import_brings_news_but_not_what_was_purged(site, node):
    old = add(node, MAIN, "first", ["old"])
    add(node, "agent:main:private", "p", ["secret"])
    node.close()
    assert "Node's database" in site.imported().ok("sessions", "purge", "private", "--yes").out
    node = apsw.Connection(str(site.database))
    new = add(node, MAIN, "second", ["new"], at=1_800_000_000_001)
    node.close()
    assert site.imported().keys() == [MAIN]
    assert (site.export(MAIN), site.export(MAIN, "--generation", 1)) == (new, old)


@pytest.mark.parametrize("version", [9, 24])
def test_an_unknown_schema_is_refused_by_version(site, node, version):
    node.pragma("user_version", version)
    node.close()
    before = contents(site.state)
    for command in (["sessions"], ["sessions", "cleanup"], IMPORT):
        site.fails(*command, saying=f"version {version}")
    assert contents(site.state) == before


def test_a_bad_page_of_trajectories_costs_only_those(site, node, tmp_path):
    lines = add(node, MAIN, "s", ["intact"])
    node.execute("CREATE TABLE trajectory_runtime_events (session_id, seq, event_json)")
    node.execute("INSERT INTO trajectory_runtime_events VALUES ('s', 0, '{}')")
    root = node.execute("SELECT max(rootpage) FROM sqlite_schema").get
    size = node.pragma("page_size")
    node.close()
    good = site.database.read_bytes()
    site.database.write_bytes(good[: (root - 1) * size] + bytes(size) + good[root * size :])
    site.fails(*IMPORT, saying=f"[trajectory_unreadable] {MAIN}")
    assert site.export(MAIN) == lines
    site.database.write_bytes(good)
    site.imported().ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    assert contents(tmp_path / "out/agents/main/sessions")["s.trajectory.jsonl"] == b"{}\n"


def test_a_store_from_before_a_column_was_added_is_healthy(site, node):
    lines = add(node, MAIN, "s", ["hello"])
    node.execute(
        """ALTER TABLE session_pending_inputs DROP COLUMN consumed_event_id;
        INSERT INTO session_pending_inputs
            VALUES (0, 'p', 's', 1, 'queued', '{"role":"user","content":"waiting"}');
        PRAGMA user_version = 19"""
    )
    node.close()
    in_place = site.export(MAIN)
    assert in_place[:-1] == lines
    assert b"waiting" in in_place[-1]
    assert site.imported().export(MAIN) == in_place


def test_an_unknown_layout_is_not_called_damage(site, node):
    node.execute("ALTER TABLE session_nodes DROP COLUMN entry_json")
    node.close()
    assert "backup" not in site.fails(*IMPORT, saying="upgrade openclaw").out
