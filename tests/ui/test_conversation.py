"""Talking in a browser, to a real gateway and the mock model."""

import re

from playwright.sync_api import expect

from tests.serving import TOKEN, WRITE
from tests.support import files_holding
from tests.ui.seeding import said, seed, session, talk, tool_use


def test_a_new_thread_streams_stops_and_fails_in_the_open(site, model, start, visit):
    config = model.config()
    config["models"]["providers"]["mock"]["models"].append({"id": "two"})
    config["agents"]["list"] = [{"id": "main"}, {"id": "ops"}]
    ui = visit(start(**config))
    ui.shows("No sessions yet")
    ui.go("New thread")
    ui.page.get_by_label("Agent").select_option("ops")
    ui.page.get_by_label("Model").select_option("mock/two")
    ui.say("hold on")
    expect(ui.messages).to_have_text(["hold on", "half"])
    expect(ui.page.get_by_role("heading", level=1)).to_have_text("hold on")
    (row,) = site.rows("--agent", "ops")
    assert (row["model"], row["status"]) == ("two", "running")

    ui.press("Stop")
    ui.shows("Stopped")
    ui.composer.fill("**next**")
    ui.composer.press("Enter")
    expect(ui.messages).to_have_text(["hold on", "half", "**next**", "re: next"])
    expect(ui.messages.last.locator("strong")).to_have_text("next")

    ui.say("hold again")
    expect(ui.messages).to_have_count(6)
    ui.say("and this")
    ui.shows("Queued")
    model.go.set()
    expect(ui.messages.last).to_have_text("re: and this")
    expect(ui.messages).to_have_count(8)

    ui.say("/status")
    expect(ui.messages.last).to_contain_text("mock/two")
    model.answer = lambda handler, _: handler.refuse(400, "out of credit")
    ui.say("once more")
    expect(ui.page.get_by_role("alert")).to_contain_text("out of credit")


def test_a_chat_is_followed_live_with_its_senders_and_tool_calls(model, start, visit):
    def answer(handler, messages):
        if messages[-1]["role"] == "tool":
            handler.say("all is well")
        else:
            handler.call("session_status", "{}")

    bridge = (gateway := start()).connect()
    group = {"channel": "irc", "peer": {"kind": "group", "id": "garden"}, "senderId": "4471"}
    bridge.call("inbound.send", text="first", **group)
    ui = visit(gateway)
    ui.titles.click()
    expect(ui.messages).to_have_count(2)
    model.answer = answer
    bridge.call("inbound.send", text="status?", **group)
    expect(ui.messages).to_have_text(["first", re.compile("re: .*first"), "status?", "all is well"])
    ui.shows("From 4471")
    ui.page.get_by_text("session_status").click()
    expect(ui.page.locator("details pre").last).to_contain_text("mock/one")


def test_older_messages_come_on_scroll_and_tool_calls_are_folded(site, start, visit):
    texts = [f"message {n}" for n in range(100)]
    tools = tool_use("sessions_list", {"limit": 3}, "no luck", is_error=True)
    odd = [said("assistant", [None, 7, {"type": "image"}, {"type": "text", "text": {"a": 1}}])]
    seed(site, [session("long", [*talk(*texts), *tools, *odd])])
    ui = visit(start())
    ui.open("long")
    expect(ui.messages).to_have_count(38)
    expect(ui.messages.last).to_contain_text("[image]")
    expect(ui.messages.last).to_be_in_viewport()
    call = ui.page.locator("details", has_text="sessions_list")
    expect(call.get_by_text("Failed")).to_be_visible()
    expect(call.get_by_text("no luck")).to_be_hidden()
    call.locator("summary").click()
    expect(call.get_by_text("no luck")).to_be_visible()

    for count, oldest in ((78, "message 63"), (101, "message 23")):
        ui.page.get_by_role("region", name="Messages").evaluate("box => box.scrollTop = 0")
        expect(ui.messages).to_have_count(count)
        expect(ui.page.get_by_text(oldest, exact=True)).to_be_in_viewport()
    assert [text.strip() for text in ui.messages.all_text_contents()[:100]] == texts


def test_an_incognito_thread_leaves_no_trace(site, stack, start, visit):
    seed(site, [session("open")])
    tokens = [{"name": "guest", "token": "guest-token", "scopes": [WRITE]}]
    gateway = start(gateway={"auth": {"tokens": tokens}})
    ui = visit(gateway)
    guest = visit(gateway, site.ok("dashboard", "--no-open", "--token", "guest-token").out)
    heard = []

    def hear(frame):
        heard.append(frame)

    guest.page.on("websocket", lambda socket: socket.on("framereceived", hear))
    guest.page.reload()
    expect(guest.titles).to_have_text(["open"])

    ui.go("New thread")
    ui.page.get_by_role("switch", name="Incognito").check()
    ui.shows("Other admins of this gateway can read it")
    ui.say("my xylophone")
    expect(ui.messages).to_have_text(["my xylophone", "re: my xylophone"])
    ui.shows("kept in memory only")
    ui.composer.fill("a xylophone draft")
    ui.go("Sessions")
    expect(ui.page.get_by_role("row", name="my xylophone")).to_contain_text("Incognito")
    ui.page.go_back()
    expect(ui.messages).to_have_count(2)
    expect(ui.composer).to_have_value("a xylophone draft")

    client = gateway.connect()
    key = client.keys()[0]
    assert "incognito" in key
    traces = ("xylophone", "incognito", key[-12:])
    assert [each for each in traces if each in ui.kept().lower()] == []

    client.call("sessions.patch", key="open", label="Seen")
    expect(guest.titles).to_have_text(["Seen"])
    assert "Seen" in "".join(heard)
    assert [each for each in traces if each in "".join(heard)] == []
    guest.go("New thread")
    expect(guest.page.get_by_role("switch", name="Incognito")).to_be_disabled()
    guest.page.goto(f"{guest.page.url.partition('#')[0]}#/chat?key={key}")
    expect(guest.page.get_by_role("alert")).to_contain_text("operator.admin")
    guest.page.close()

    with ui.through_a_restart(stack):
        ui.composer.fill("too late")
        expect(ui.page.get_by_role("button", name="Send")).to_be_disabled()
    ui.shows("This incognito thread has ended")
    expect(ui.messages).to_have_count(0)
    ui.go("Sessions")
    expect(ui.titles).to_have_text(["Seen"])
    ui.gateway.connect().call("sessions.patch", key="open", label="Still live")
    expect(ui.titles).to_have_text(["Still live"])
    assert files_holding(site.state.parent, "xylophone") == []
    assert TOKEN not in gateway.log.read_text()


def test_an_incognito_thread_can_be_ended(start, visit):
    ui = visit(gateway := start())
    ui.go("New thread")
    ui.page.get_by_role("switch", name="Incognito").check()
    ui.say("hello")
    ui.press("End thread")
    ui.confirm("End thread")
    ui.shows("No sessions yet")
    assert gateway.connect().keys() == []
