"""Cleanups, their undoing, and the export and erasure of one person."""

import json
import os
import re
from contextlib import suppress
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from openclaw.maintenance import unfinished
from openclaw.store.opening import locked, open_at
from tests.support import files_holding
from tests.ui.seeding import seed, session, talk


def retain(site, **maintenance):
    config = json.loads((site.state / "openclaw.json").read_text())
    site.configure(**config | {"session": {"maintenance": {"mode": "warn", **maintenance}}})


def test_a_cleanup_is_previewed_applied_and_undone(site, start, visit):
    old = [session(f"old:{n}", days_old=40, label="Nightly" if n < 3 else None) for n in range(25)]
    seed(site, [*old, session("new", label="Nightly"), session("week", days_old=3)])
    ui = visit(start(agents={"list": [{"id": "ops"}, {"id": "main"}]}))
    ui.go("Storage")
    ui.page.get_by_label("Agent").select_option("main")
    ages = ui.page.get_by_role("list", name="Sessions by age").locator("b")
    expect(ages).to_have_text(["1", "1", "0", "25", "0", "0"])
    parts = ui.page.get_by_role("list", name="Bytes by part")
    expect(parts).to_contain_text("Transcripts")

    ui.press("Preview cleanup")
    cells = {
        name: ui.page.get_by_role("group", name=name).get_by_role("cell")
        for name in ("By action", "By label")
    }
    expect(cells["By action"]).to_have_text(["Kept", "2", "Too old", "25"])
    expect(cells["By label"]).to_have_text(["No label", "1", "22", "Nightly", "1", "3"])
    assert len(site.keys("--agent", "main")) == 27

    # The cleanup waits for this lock, and its progress is there to be seen.
    with locked(site.location):
        ui.press("Apply cleanup")
        for _ in "12":
            expect(ui.page.get_by_role("progressbar", name="Cleaning up")).to_be_visible()
            ui.page.reload()
        ui.shows("The figures below are not final.")
    ui.shows("It has 25 sessions in Removed.")
    expect(ages).to_have_text(["1", "1", "0", "0", "0", "0"])
    expect(parts).to_contain_text("Removed sessions")

    ui.press("Undo…")
    expect(ui.page.get_by_role("dialog")).to_contain_text(
        re.compile("agent main .* 25 sessions", re.S)
    )
    ui.confirm("Undo cleanup")
    ui.shows("Restored 25 sessions.")
    expect(ages).to_have_text(["1", "1", "0", "25", "0", "0"])
    expect(ui.page.get_by_role("button", name="Undo…")).to_have_count(0)


def test_what_is_applied_is_what_was_previewed(site, start, visit):
    seed(
        site,
        [
            session("gone", days_old=100),
            session("packed", days_old=40),
            session("young", days_old=2),
        ],
    )
    ui = visit(start())
    ui.go("Storage")
    ui.press("Preview cleanup")
    ui.shows("It would move 2 sessions to Removed. Destroyed for good: nothing.")
    retain(
        site, pruneAfter="36h", eraseAfter="90d", rules=[{"match": "*:x", "pruneAfter": "never"}]
    )
    ui.press("Apply cleanup")
    ui.shows("This is a new preview")
    assert len(site.keys()) == 3
    for words in ("idle for 36h", "Keys that fit *:x go never", "last written over 90d ago"):
        ui.shows(words)
    expect(ui.page.get_by_role("group", name="would be destroyed")).to_contain_text(":gone")
    ui.press("Apply cleanup")
    expect(ui.page.get_by_role("dialog")).to_contain_text("Destroyed for good: 1 session.")
    ui.confirm("Clean up")
    ui.shows("Moved 2 sessions to Removed; 0 kept. Destroyed for good: 1 session.")


def test_a_disk_budget_is_counted_and_confirmed(site, start, visit):
    seed(
        site, [session(f"s{n}", talk(os.urandom(5000).hex()), 40 + 10 * (n % 2)) for n in range(40)]
    )
    site.retain(pruneAfter="45d")
    site.cleanup()
    ui = visit(start())
    ui.go("Storage")
    retain(site, maxDiskBytes="1kb")
    ui.press("Preview cleanup")
    losses = re.search(
        "Destroyed for good: (\\d+) sessions.", ui.page.get_by_text("It would move").inner_text()
    )
    ui.press("Apply cleanup")
    expect(ui.page.get_by_role("dialog")).to_contain_text(losses[0])
    ui.confirm("Clean up")
    ui.shows(f"0 kept. {losses[0]}")
    assert len(site.removed()) == 40 - int(losses[1]) < 20


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)  # PostgreSQL has no stray files.
def test_files_alone_and_a_cleanup_that_was_cut_short(site, start, visit):
    seed(site, [session("a")])
    site.write("stray.jsonl", b"{}", days_old=40)
    with open_at(site.location) as store, suppress(KeyboardInterrupt):
        with unfinished.recording(store, "cleanup"):
            raise KeyboardInterrupt
    ui = visit(start())
    ui.go("Storage")
    ui.shows("stopped part-way")
    ui.press("Preview cleanup")
    ui.press("Apply cleanup")
    ui.shows("Moved 1 unreferenced file to Removed")
    expect(ui.page.get_by_text("stopped part-way")).to_have_count(0)


def test_one_person_is_exported_and_erased(site, start, visit):
    client = (gateway := start()).connect()
    for name in ("ann", "bob"):
        client.inbound(name, f"a secret of {name}")
    ui = visit(gateway)
    ui.go("Storage")
    ui.page.get_by_label("Person").fill("irc:ann")
    with ui.page.expect_download() as coming:
        ui.press("Export")
    with ZipFile(coming.value.path()) as archive:
        exported = b"".join(map(archive.read, archive.namelist()))
    assert (b"of ann" in exported, b"of bob" in exported) == (True, False)

    ui.press("Erase…")
    expect(ui.page.get_by_role("dialog")).to_contain_text("this erases 1 session")
    ui.confirm("Erase")
    ui.shows("Erased 1 session.")
    assert (client.keys(), files_holding(site.state, "of ann")) == (
        ["agent:main:irc:direct:bob"],
        [],
    )
    ui.press("Export")
    ui.shows("Nothing of irc:ann is stored.")
