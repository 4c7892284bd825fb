"""The page for everyone: any script, any screen, a keyboard, a screen reader."""

import pytest
from playwright.sync_api import expect

from tests.serving import dm, eventually
from tests.ui import showcase
from tests.ui.browsing import PHONE, address_of
from tests.ui.seeding import seed, session, talk

HINDI, CHINESE, ARABIC = "नमस्ते दुनिया", "你好，世界", "مرحبا بالعالم!"
# Where the first and the last character of an element are drawn.
ENDS = """(element) => {
    const text = document.createTreeWalker(element, NodeFilter.SHOW_TEXT).nextNode();
    return [0, text.length - 1].map((at) => {
        const range = new Range();
        range.setStart(text, at);
        range.setEnd(text, at + 1);
        return range.getBoundingClientRect().x;
    });
}"""
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll(".scroller")]
    .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.className)"""


def fonts_of(page, selector):
    tools = page.context.new_cdp_session(page)
    tools.send("DOM.enable")
    tools.send("CSS.enable")
    root = tools.send("DOM.getDocument")["root"]["nodeId"]
    node = tools.send("DOM.querySelector", {"nodeId": root, "selector": selector})
    return " ".join(
        each["familyName"] for each in tools.send("CSS.getPlatformFontsForNode", node)["fonts"]
    )


def test_hindi_chinese_and_arabic(site, start, visit):
    seed(site, [session("a", talk("hello", f"{HINDI}\n\n{CHINESE}\n\n{ARABIC}"), label=ARABIC)])
    ui = visit(start())

    def runs_leftwards(element):
        first, last = element.evaluate(ENDS)
        return last < first  # the closing "!" is on the left only in a right-to-left paragraph

    assert runs_leftwards(ui.titles)
    ui.open(ARABIC)
    paragraphs = ui.messages.last.locator("p")
    expect(paragraphs).to_have_text([HINDI, CHINESE, ARABIC])
    assert [runs_leftwards(each) for each in paragraphs.all()] == [False, False, True]
    assert "Devanagari" in fonts_of(ui.page, ".markdown p:nth-child(1)")
    assert "CJK" in fonts_of(ui.page, ".markdown p:nth-child(2)")
    ui.say(ARABIC)
    expect(ui.messages).to_have_count(4)
    # The stored message takes the place of the one that was shown at once.
    eventually(lambda: runs_leftwards(ui.messages.nth(2)))

    ui.go("Search")
    for word in ("दुनिया", "世界", "مرحبا"):
        ui.page.get_by_label("Search messages").fill(word)
        expect(ui.page.locator("mark").first).to_have_text(word)


@pytest.mark.parametrize(
    "options", [{}, PHONE | {"color_scheme": "dark"}], ids=["desktop", "dark phone"]
)
def test_no_view_has_a_serious_finding_or_is_too_wide(site, model, start, visit, axe, options):
    showcase.furnish(site)
    seed(site, [session("w" * 300, talk("w" * 300, "w" * 300), 50)])
    model.usage = {"prompt_tokens": 900, "completion_tokens": 30}
    client = (gateway := start(channels={"signal": {}})).connect()
    client.inbound("w" * 300)
    client.refused("inbound.send", **dm("w" * 300, channel="signal"))
    site.ok("cron", "add", "--name", "w" * 300, "--cron", "@daily", "--message", "x")
    ui = visit(gateway, address_of(gateway), reduced_motion="reduce", **options)

    def check():
        found = axe.run(ui.page).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
        assert ui.page.evaluate(OVERFLOWING) == []

    check()
    ui.sign_in("test-token")
    ui.press("Actions for Garden club")
    check()
    ui.page.get_by_role("menuitem", name="Label…").click()
    check()
    ui.confirm("Cancel")
    ui.go("Storage")
    ui.press("Preview cleanup")
    ui.shows("By action")
    check()
    for place, text in (("Usage", "By person"), ("Channels", "Approve…"), ("Cron", "Last runs")):
        ui.go(place)
        ui.shows(text)
        check()
    ui.go("Search")
    ui.page.get_by_label("Search messages").fill("backup")
    ui.page.locator(".hit").first.wait_for()
    check()
    ui.page.locator(".hit").first.click()
    ui.page.get_by_text("sessions_search").click()
    check()
    ui.page.go_back()
    ui.go("New thread")
    ui.page.get_by_role("switch").check()
    check()
    ui.say("hold " + "w" * 300)
    ui.shows("half")
    ui.composer.fill("https://example.com/" + "w" * 300)
    expect(ui.page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)
    check()


def test_the_keyboard_is_enough_and_the_theme_is_remembered(site, start, visit):
    seed(site, [session("first", days_old=1), session("second", talk("hi", "hello"), 2)])
    ui = visit(start())
    expect(ui.titles).to_have_count(2)
    keys = ui.keys
    keys("/", "Tab", "Tab", "ArrowDown", "Tab", "Enter")
    expect(ui.page.get_by_role("menu", name="Actions for second")).to_be_visible()
    keys("Escape")
    expect(ui.page.get_by_role("button", name="Actions for second")).to_be_focused()
    keys("Enter", "ArrowDown", "Enter")
    expect(ui.titles).to_have_text(["second", "first"])
    keys("Shift+Tab", "Enter")
    expect(ui.composer).to_be_focused()
    keys("a", "Shift+Enter", "b", "Enter")
    expect(ui.messages.last).to_have_text("re: a b")

    body = ui.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    ui.press("Theme: system")
    ui.press("Theme: light")
    ui.page.reload()
    expect(body).to_have_css("background-color", "rgb(23, 24, 27)")
    expect(ui.messages).to_have_count(4)


def test_the_focus_is_never_lost_and_tab_leaves_a_long_list(site, start, visit):
    seed(site, [session(f"s{n}", talk(f"word {n}"), 0.1 + n / 1000) for n in range(200)])
    seed(site, [session(f"old{n}", days_old=40 + n) for n in range(2)])
    ui = visit(start(), **PHONE)
    focused = ui.page.locator(":focus")
    ui.act("s1", "Archive")
    expect(focused).to_have_accessible_name("Actions for s2")
    ui.keys("Tab", "Tab")
    assert not ui.page.evaluate("document.activeElement.closest('table')")

    ui.go("Storage")
    ui.press("Preview cleanup")
    ui.shows("By action")
    expect(focused).to_have_text("Preview cleanup")
    ui.press("Apply cleanup")
    ui.shows("Moved 2 sessions")
    expect(focused).to_have_text("Preview cleanup")

    ui.go("Search")
    ui.page.get_by_label("Search messages").fill("word")
    hits = ui.page.locator(".hit")
    expect(hits).to_have_count(25)
    ui.keys("ArrowDown", "ArrowDown")
    expect(hits.nth(1)).to_be_focused()

    ui.go("Sessions")
    ui.press("Removed")
    restore = ui.page.get_by_role("button", name="Restore")
    restore.first.focus()
    ui.keys("ArrowDown")
    expect(restore.last).to_be_focused()
