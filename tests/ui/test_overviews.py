"""Usage, channels, cron jobs and attachments."""

import io
import os

from PIL import Image
from playwright.sync_api import expect

from tests.bridges.slack_server import Slack
from tests.gateway.test_media import PAGE, picture, upload
from tests.serving import dm
from tests.ui.seeding import said, seed, session


def test_tokens_and_cost_by_day_model_and_person(model, start, visit):
    config = model.config()
    config["models"]["providers"]["mock"]["models"][0]["cost"] = {"input": 2, "output": 10}
    model.usage = {"prompt_tokens": 100_000, "completion_tokens": 1000}
    client = (gateway := start(**config)).connect()
    for name in ("ann", "bob", "bob"):
        client.inbound(name)
    ui = visit(gateway)
    ui.go("Usage")
    cells = {
        name: ui.page.get_by_role("group", name=name).get_by_role("cell")
        for name in ("By model", "By person")
    }
    expect(cells["By model"]).to_have_text(["mock/one", "300,000", "3,000", "$0.63"])
    expect(cells["By person"]).to_have_text(
        ["irc:bob", "200,000", "2,000", "$0.42", "irc:ann", "100,000", "1,000", "$0.21"]
    )
    ui.press("7 days")
    ui.page.reload()
    expect(ui.page.get_by_role("list", name="Cost by day").locator("b")).to_have_text(
        ["$0.00"] * 6 + ["$0.63"]
    )


def test_bridges_are_shown_and_a_stranger_is_approved(start, visit, with_bridges):
    with Slack().running() as slack:
        gateway = start(channels={"slack": slack.config(), "discord": {}})
        ui = visit(gateway)
        ui.go("Channels")
        expect(ui.main.locator(".badge")).to_have_text(["connected", "failed"])
        ui.shows("It has no token")
        slack.dm(slack.bob, "hello")
        ui.press(f"Approve slack:{slack.bob}")
        ui.confirm("Approve")
        ui.shows("Nobody waits")
        gateway.connect().call("inbound.send", **dm(slack.bob, channel="slack", reply=False))


def test_cron_jobs_with_their_last_runs(site, model, start, visit):
    ui = visit(start())
    site.ok(
        "cron", "add", "--name", "news", "--every", "36h", "--message", "sum up", "--no-deliver"
    )
    ui.go("Cron")
    ui.shows("Every 36h")
    ui.page.get_by_text("Last runs").click()
    ui.press("Run now: news")
    ui.shows("re: sum up")
    model.answer = lambda handler, _: handler.refuse(400, "out of credit")
    ui.press("Run now: news")
    expect(ui.main.locator("li .badge")).to_have_text(["Failed", "OK"])
    ui.press("Disable: news")
    ui.shows("Disabled")
    ui.main.get_by_role("link", name="Open").last.click()
    expect(ui.messages).to_have_text(["sum up", "re: sum up"])


def test_pictures_are_shown_and_other_files_only_saved(site, start, visit):
    noise = Image.frombytes("RGB", (300, 300), os.urandom(270_000))
    noise.save(large := io.BytesIO(), "PNG")
    inline = {"type": "image", "mimeType": "image/png", "data": upload(large.getvalue())["content"]}
    seed(site, [session("irc:direct:ann", [said("user", [inline])])])
    gateway = start()
    files = [
        upload(picture(), "cat.png"),
        upload(PAGE, "page.html"),
        upload(PAGE, "fake.svg", "image/svg+xml"),
    ]
    gateway.connect().inbound("ann", "", attachments=files, reply=False)
    ui = visit(gateway)
    ui.titles.click()
    pictures = ui.main.locator("img")
    for number, width in enumerate((300, 40)):
        expect(pictures.nth(number)).to_have_js_property("naturalWidth", width)
    for name in ("page.html", "fake.svg"):
        with ui.page.expect_download() as coming:
            ui.page.get_by_role("button", name=name).click()
        assert coming.value.path().read_bytes() == PAGE
    expect(pictures).to_have_count(2)


def test_a_running_job_says_so(site, model, start, visit):
    ui = visit(start())
    site.ok("cron", "add", "--name", "news", "--every", "36h", "--message", "hold", "--no-deliver")
    ui.go("Cron")
    ui.press("Run now: news")
    expect(ui.main.locator(".badge")).to_have_text("Running")
    model.go.set()
    expect(ui.main.locator(".badge")).to_have_text("OK")
