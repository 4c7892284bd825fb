"""examples/bridge.py, against a real gateway."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.docs.pages import ROOT
from tests.model import running_model
from tests.serving import TOKEN, eventually, serving, texts

KEY = "agent:main:terminal:direct:ann"


@pytest.fixture
def model():
    with running_model() as model:
        yield model


class Terminal:
    def __init__(self, process, screen):
        self.process, self.screen = process, screen

    def type(self, line):
        print(line, file=self.process.stdin, flush=True)

    def shows(self, text):
        return eventually(lambda: text in self.screen.read_text())

    def leave(self):
        self.process.stdin.close()
        return self.process.wait(20)


@contextmanager
def bridged(served, token=TOKEN):
    screen = served.log.with_name("screen")
    env = {"OPENCLAW_GATEWAY_PORT": served.url.rpartition(":")[2], "OPENCLAW_GATEWAY_TOKEN": token}
    with screen.open("w") as out:
        with subprocess.Popen(
            [sys.executable, ROOT / "examples/bridge.py", "ann"],
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=out,
            stderr=out,
            text=True,
        ) as process:
            try:
                yield Terminal(process, screen)
            finally:
                process.kill()
    assert "Traceback" not in screen.read_text()


def test_it_shows_replies_and_acknowledges_those_from_the_outbox(site, model):
    site.configure(**model.config())
    with serving(site) as served, bridged(served) as terminal:
        terminal.type("hello")
        assert terminal.shows("to ann: re: hello")
        client = served.connect()
        client.call("chat.send", sessionKey=KEY, message="news", idempotencyKey="1", deliver=True)
        letter = client.event("outbound")
        assert terminal.shows("to ann: re: news")
        assert terminal.leave() == 0
        assert client.call("outbound.ack", id=letter["id"])["acked"] == 0


def test_a_message_that_a_crash_left_unanswered_is_sent_again_and_stored_once(site, model):
    site.configure(**model.config())
    with serving(site) as served, bridged(served) as terminal:
        terminal.type("hold on")
        eventually(lambda: model.requests)
        served.process.kill()
        served.process.wait()
        assert terminal.shows("trying again")
        model.go.set()
        port = served.url.rpartition(":")[2]
        with site.spawn("gateway", "--port", port, "--token", TOKEN) as again:
            try:
                terminal.type("still there?")
                assert terminal.leave() == 0
                messages = served.connect().call("chat.history", sessionKey=KEY)["messages"]
            finally:
                again.terminate()
    assert terminal.screen.read_text().count("to ann: half") == 1
    assert texts(each for each in messages if each["role"] == "user") == ["hold on", "still there?"]


def test_it_says_why_it_was_refused(site):
    site.configure(channels={"terminal": {"dmPolicy": "disabled"}})
    with serving(site) as served:
        with bridged(served) as terminal:
            terminal.type("hello")
            assert terminal.leave() == 0
            assert terminal.shows("Refused: ")
        with bridged(served, "wrong") as terminal:
            assert terminal.process.wait(20) == 1
            assert terminal.shows("Cannot sign in")
