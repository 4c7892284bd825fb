"""Sessions and search, in a browser against a real gateway."""

import io
import re
from uuid import uuid4
from zipfile import ZipFile

from playwright.sync_api import expect

from tests.ui.seeding import seed, session, talk


def test_the_list_is_live_paged_and_filtered(site, start, visit):
    seed(site, [session(f"irc:direct:{n}", days_old=n + 1) for n in range(120)])
    seed(site, [session("cron:daily", days_old=0.5, label="Daily report", totalTokens=50_000)])
    if not site.url:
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
    expect(ui.page.locator("tbody .agent")).to_have_text([] if site.url else ["retired"])


def test_each_action_on_a_session(site, start, visit):
    seed(site, [session("a", days_old=1, label="Taken"), session("b", talk("one", "two"), 2)])
    ui = visit(start())

    ui.act("b", "Label…")
    ui.page.get_by_role("textbox", name="Label").fill("Taken")
    ui.confirm("Save")
    expect(ui.page.get_by_role("dialog").get_by_role("alert")).to_contain_text("has this label")
    ui.page.get_by_role("textbox", name="Label").fill("Plans")
    ui.confirm("Save")
    expect(ui.titles).to_have_text(["Taken", "Plans"])
    expect(ui.page.locator("tbody .when")).to_have_text(["1d", "2d"])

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
    ui.open("Plans")
    expect(ui.messages).to_have_text(["one", "two"])
    expect(ui.composer).to_have_count(0)
    ui.page.go_back()
    ui.press("Restore Plans")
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
    with ZipFile(io.BytesIO(ui.download(None, "Export as Markdown"))) as archive:
        assert [(name, b"two" in archive.read(name)) for name in archive.namelist()] == [
            ("b-1.md", True)
        ]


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


def test_a_hit_is_its_own_message_after_a_reset_and_its_word_is_in_view(site, start, visit):
    long = "a seawalrus\n\n" + "filler\n\n" * 200 + "the walrus" + "\n\nfiller" * 200
    seed(site, [session(f"dashboard:{uuid4()}", talk("Zoo plans", long))])
    ui = visit(gateway := start())
    ui.go("Search")
    ui.page.get_by_label("Search messages").fill("walrus")
    hit = ui.main.get_by_role("link", name="Zoo plans")
    expect(hit).to_be_visible()
    client = gateway.connect()
    client.call(
        "chat.send", sessionKey=client.keys()[0], message="/new other things", idempotencyKey="1"
    )
    client.event("chat", state="final")
    hit.click()
    expect(ui.page.locator(".sought mark")).to_have_text("walrus")
    expect(ui.page.locator(".sought mark")).to_be_in_viewport()
    expect(ui.page.get_by_role("heading", level=1)).to_have_text("Zoo plans")
    ui.shows("This is an earlier generation")


def test_the_filter_finds_what_a_row_shows_on_every_tab(site, start, visit):
    threads = [
        session(f"dashboard:{uuid4()}", talk(f"Lisbon {name}"), days)
        for name, days in (("now", 1), ("then", 40))
    ]
    others = [session("a", label="Why? 5*"), session("b", label="Lisbon kept", archivedAt=1)]
    seed(
        site,
        [
            *threads,
            *others,
            session("main", days_old=2),
            session("c", days_old=41, label="Ångström"),
        ],
    )
    site.cleanup()
    ui = visit(gateway := start())
    field = ui.page.get_by_label("Filter sessions")
    for text, title in (
        ("why? 5*", "Why? 5*"),
        ("main sess", "Main session"),
        ("lisbon", "Lisbon now"),
    ):
        field.fill(text)
        expect(ui.titles).to_have_text([title])
    ui.shows("There are matches under Archived and Removed.")
    ui.press("Show Removed")
    expect(ui.titles).to_have_text(["Lisbon then"])
    field.fill("ÅNG")
    expect(ui.titles).to_have_text(["Ångström"])
    gateway.connect().call("chat.inject", sessionKey="c", message="back again")
    ui.shows("No session fits")


def test_back_returns_to_the_place_in_the_list(site, start, visit):
    seed(site, [session(f"s{n}", days_old=n / 100) for n in range(160)])
    ui = visit(start())
    for count in (100, 150):
        ui.titles.last.scroll_into_view_if_needed()
        expect(ui.titles).to_have_count(count)
    ui.open("s120")
    ui.page.go_back()
    link = ui.main.get_by_role("link", name="s120")
    expect(link).to_be_in_viewport()
    expect(link).to_be_focused()


def test_the_gateways_own_cleanup_is_announced_and_can_be_undone(site, start, visit):
    seed(site, [session("a"), *(session(f"old{n}", days_old=40) for n in range(7))])
    ui = visit(start(session={}))
    ui.act("a", "Pin")
    ui.shows("The gateway's own cleanup moved 7 sessions of main to Removed")
    expect(ui.titles).to_have_count(1)
    ui.press("Undo…")
    ui.confirm("Undo cleanup")
    expect(ui.titles).to_have_count(8)
    assert [row["key"] for row in site.rows() if row.get("pinned")] == ["agent:main:a"]
    assert "pinned id:" in site.ok("sessions").out
