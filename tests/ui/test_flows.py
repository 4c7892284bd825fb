"""Sessions, search and storage, in a browser against a real gateway."""

import json
import re

from playwright.sync_api import expect

from openclaw import files
from tests.ui.seeding import seed, session, talk


def test_the_list_is_live_paged_and_filtered(site, start, visit):
    seed(site, [session(f"irc:direct:{n}", days_old=n + 1) for n in range(120)])
    seed(site, [session("cron:daily", days_old=0.5, label="Daily report", totalTokens=50_000)])
    seed(site, [session("main", agent="retired")], "retired")
    ui = visit(gateway := start())
    peers = [f"irc:direct:{n}" for n in range(120)]
    expect(ui.titles).to_have_text(["Daily report", *peers[:49]])
    first = ui.page.get_by_role("row").nth(1)
    expect(first.get_by_role("cell")).to_contain_text(
        ["about cron:daily", "main", "cron", "one", "25%", "12h"]
    )
    expect(first.get_by_role("meter")).to_have_attribute("aria-valuenow", "25")

    for count in (100, 121):
        ui.titles.last.scroll_into_view_if_needed()
        expect(ui.titles).to_have_count(count)
    client = gateway.connect()
    client.call("sessions.create", label="Newcomer")
    client.call("sessions.patch", key="irc:direct:110", label="Woken")
    client.call("sessions.delete", key="irc:direct:119")
    expect(ui.titles.nth(2)).to_have_text("Daily report")
    expect(ui.titles).to_have_text(
        [re.compile("Woken|Newcomer")] * 2 + ["Daily report", *peers[:110], *peers[111:119]]
    )

    field = ui.page.get_by_label("Filter sessions")
    field.fill("DAILY rep")
    expect(ui.titles).to_have_text(["Daily report"])
    field.fill("*:direct:?7")
    expect(ui.titles).to_have_text(peers[17:100:10])
    field.fill("*:main")
    ui.shows("No session fits")
    ui.page.get_by_label("Agent").select_option(label="All agents on disk")
    expect(ui.page.locator("tbody .agent")).to_have_text(["retired"])


def test_each_action_on_a_session(site, start, visit):
    seed(site, [session("a", days_old=1, label="Taken"), session("b", talk("one", "two"), 2)])
    ui = visit(start())

    ui.act("b", "Label…")
    ui.page.get_by_role("textbox", name="Label").fill("Taken")
    ui.confirm("Save")
    expect(ui.page.get_by_role("dialog").get_by_role("alert")).to_contain_text("has this label")
    ui.page.get_by_role("textbox", name="Label").fill("Plans")
    ui.confirm("Save")
    expect(ui.titles).to_have_text(["Plans", "Taken"])

    ui.act("Taken", "Pin")
    expect(ui.main.get_by_role("img", name="Pinned")).to_be_visible()
    ui.act("Plans", "Archive")
    expect(ui.titles).to_have_text(["Taken"])
    ui.press("Undo")
    expect(ui.titles).to_have_text(["Taken", "Plans"])
    ui.act("Plans", "Archive")
    expect(ui.titles).to_have_text(["Taken"])
    ui.press("Archived")
    ui.act("Plans", "Unarchive")
    ui.shows("Nothing is archived")
    ui.press("Active")
    expect(ui.titles).to_have_text(["Taken", "Plans"])

    for name, form in (("Markdown", "markdown"), ("JSONL", "jsonl")):
        printed = site.ok("sessions", "export", "--session-key", "b", "--format", form).raw
        assert ui.download("Plans", f"Export as {name}") == printed

    ui.act("Plans", "Delete…")
    ui.confirm("Delete")
    expect(ui.titles).to_have_text(["Taken"])
    ui.press("Removed")
    ui.press("Restore b")
    ui.shows("Nothing was removed")
    ui.press("Active")
    ui.open("Plans")
    expect(ui.messages).to_have_text(["one", "two"])

    ui.act(None, "Compact")
    mark = ui.page.get_by_text("Earlier messages were compacted")
    expect(mark).to_be_visible()
    expect(ui.page.get_by_text("the summary")).to_be_hidden()
    mark.click()
    ui.shows("the summary")

    ui.act(None, "Reset…")
    ui.confirm("Reset")
    expect(ui.messages).to_have_count(0)
    ui.page.get_by_label("Generation").select_option("1")
    expect(ui.messages).to_have_text(["one", "two"])
    expect(ui.composer).to_have_count(0)


def test_a_hit_opens_at_its_message(site, start, visit):
    texts = [f"filler {n}" for n in range(400)]
    texts[151] = "🦞🦞 the Walrus sleeps"
    seed(site, [session("long", talk("now"), earlier=[talk(*texts)], label="Zoo")])
    seed(site, [session("other", talk("a walrus too"), agent="ops")], "ops")
    ui = visit(start(agents={"list": [{"id": "main"}, {"id": "ops"}]}))
    ui.page.keyboard.press("Control+k")
    field = ui.page.get_by_label("Search messages")
    expect(field).to_be_focused()
    field.fill("unicorn")
    ui.shows("Nothing found")
    field.fill("walrus")
    expect(ui.page.locator("mark")).to_have_count(2)
    hit = ui.main.get_by_role("link", name="Zoo")
    expect(hit.locator("mark")).to_have_text("Walrus")
    expect(hit).to_contain_text("Earlier generation")

    hit.click()
    expect(ui.page.locator(".sought")).to_contain_text(texts[151])
    expect(ui.page.locator(".sought")).to_be_in_viewport()
    expect(ui.messages).to_have_text(texts[132:172])
    ui.messages.last.scroll_into_view_if_needed()
    expect(ui.messages).to_have_text(texts[132:212])
    ui.press("Newest")
    expect(ui.page.get_by_text("filler 399")).to_be_in_viewport()
    ui.page.go_back()
    expect(field).to_have_value("walrus")


def test_a_cleanup_is_previewed_applied_and_undone(site, start, visit):
    old = [session(f"old:{n}", days_old=40, label="Nightly" if n < 3 else None) for n in range(25)]
    seed(site, [*old, session("new", label="Nightly"), session("week", days_old=3)])
    ui = visit(start())
    ui.go("Storage")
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
    assert len(site.keys()) == 27

    # The cleanup waits for this lock, and its progress is there to be seen.
    with files.locked(str(site.sessions)):
        ui.press("Apply cleanup")
        expect(ui.page.get_by_role("progressbar", name="Cleaning up")).to_be_visible()
    ui.shows("Removed 25 sessions, and kept 2.")
    expect(ages).to_have_text(["1", "1", "0", "0", "0", "0"])
    expect(parts).to_contain_text("Removed sessions")
    assert len(site.keys()) == 2

    ui.press("Undo cleanup")
    ui.shows("Restored 25 sessions.")
    expect(ages).to_have_text(["1", "1", "0", "25", "0", "0"])
    expect(ui.page.get_by_role("button", name="Undo cleanup")).to_have_count(0)


def test_a_cleanup_says_what_it_destroys_and_refuses_a_stale_preview(site, start, visit):
    seed(site, [session("gone", days_old=100), session("packed", days_old=40)])
    ui = visit(start())
    config = json.loads((site.state / "openclaw.json").read_text())

    def erase_after(period):
        config["session"] = {"maintenance": {"mode": "warn", "eraseAfter": period}}
        site.configure(**config)

    def apply():
        ui.press("Apply cleanup")
        expect(ui.page.get_by_role("dialog")).to_contain_text("Destroyed for good: 1 session.")
        ui.press("Clean up")

    erase_after("90d")
    ui.go("Storage")
    ui.press("Preview cleanup")
    expect(ui.page.get_by_role("group", name="would be destroyed")).to_contain_text(":gone")
    erase_after("30d")
    apply()
    ui.shows("preview again")
    assert len(site.keys()) == 2
    erase_after("90d")
    ui.press("Preview cleanup")
    apply()
    ui.shows("Removed 1 session, and kept 0. Destroyed for good: 1 session.")


def test_a_packed_hit_opens_in_place_and_some_words_are_better_than_none(site, start, visit):
    seed(site, [session("hook:old", talk("two parcels came"), days_old=40)])
    site.cleanup()
    ui = visit(start())
    ui.page.keyboard.press("Control+k")
    ui.page.get_by_label("Search messages").fill("parcel unicorn")
    ui.shows("No message has every word")
    hit = ui.main.get_by_role("link", name="In a pack")
    expect(hit.locator("mark")).to_have_text("parcels")
    hit.click()
    expect(ui.page.locator(".sought")).to_contain_text("two parcels came")
    assert site.keys() == []
