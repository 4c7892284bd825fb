"""No typed text is lost, and no broken reply looks whole."""

import signal

from playwright.sync_api import expect

from tests.ui.seeding import seed, session, talk


def thread(site, start, visit):
    seed(site, [session("a", talk("hi", "hello"))])
    ui = visit(start())
    ui.open("a")
    return ui


def test_a_failure_is_marked_for_good_and_can_be_tried_again(site, model, start, visit):
    def cut_off(handler, _):
        handler.begin()
        handler.piece("it begins")
        handler.event({"choices": [{"delta": {}, "finish_reason": "length"}]})

    ui = thread(site, start, visit)
    for answer, reason in (
        (lambda h, _: h.refuse(400, "out of credit"), "out of credit"),
        (cut_off, "cut off"),
    ):
        model.answer = answer
        ui.say("go on")
        ui.shows(reason)
    ui.page.reload()
    marks = ui.page.locator(".item .notice")
    expect(marks).to_contain_text(["out of credit", "cut off"])
    model.answer = model.echo
    ui.press("Try again")
    expect(ui.messages.last).to_have_text("re: go on")
    expect(marks).to_have_count(2)
    expect(ui.page.get_by_role("button", name="Try again")).to_have_count(0)


def test_a_restart_in_mid_reply_is_marked(site, stack, start, visit):
    ui = thread(site, start, visit)
    ui.say("hold on")
    expect(ui.messages.last).to_have_text("half")
    with ui.through_a_restart(stack, signal.SIGKILL):
        expect(ui.messages.last).to_have_text("half")
    ui.shows("The gateway restarted during this turn")
    ui.shows("The assistant is writing.")
    with ui.through_a_restart(stack):
        pass
    ui.page.reload()
    expect(ui.page.get_by_role("alert")).to_contain_text(
        "The gateway stopped before it had answered."
    )
    assert "Stopped" not in ui.main.inner_text()


def test_typed_text_outlasts_a_reload_a_stall_and_a_queue(site, model, start, visit):
    ui = thread(site, start, visit)
    ui.composer.fill("hold on")
    ui.page.reload()
    expect(ui.composer).to_have_value("hold on")

    ui.stall()
    ui.press("Send")
    ui.shows("Sending")
    ui.go("Search")
    ui.page.reload()
    ui.page.go_back()
    expect(ui.messages).to_have_text(["hi", "hello", "hold on", "half"])

    ui.say("and this")
    ui.shows("Queued")
    ui.page.reload()
    ui.shows("Queued")
    model.go.set()
    expect(ui.messages).to_have_text(["hi", "hello", "hold on", "half", "and this", "re: and this"])


def test_a_text_that_is_refused_comes_back_with_the_reason(site, start, visit):
    ui = thread(site, start, visit)
    ui.gateway.connect().call("sessions.patch", key="a", sendPolicy="deny")
    ui.say("a long thought")
    expect(ui.page.get_by_role("alert")).to_contain_text("blocked")
    expect(ui.composer).to_have_value("a long thought")


def test_a_new_thread_is_made_once_and_may_begin_with_a_command(start, visit):
    ui = visit(gateway := start())
    ui.go("New thread")
    ui.drop_after_sending("sessions.create")
    ui.say("only once")
    expect(ui.messages).to_have_text(["only once", "re: only once"])
    assert len(gateway.connect().keys()) == 1
    ui.go("New thread")
    ui.say("/status")
    expect(ui.messages.last).to_contain_text("mock/one")


def test_text_for_a_session_that_was_archived_meanwhile_stays_in_view(site, start, visit):
    ui = thread(site, start, visit)
    ui.page.get_by_label("Message", exact=True).fill("not yet sent")
    client = ui.gateway.connect()
    client.call("sessions.patch", key=client.keys()[0], archived=True)
    ui.shows("This session is archived")
    ui.page.reload()
    expect(ui.page.get_by_label("Not sent")).to_have_value("not yet sent")


def test_a_new_thread_s_model_outlasts_a_reload(model, start, visit):
    config = model.config()
    config["models"]["providers"]["mock"]["models"].append({"id": "two"})
    ui = visit(start(**config))
    ui.go("New thread")
    ui.page.get_by_label("Model").select_option("mock/two")
    ui.page.reload()
    expect(ui.page.get_by_label("Model")).to_have_value("mock/two")
