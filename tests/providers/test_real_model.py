"""Against a real server that speaks all three APIs, such as llama.cpp's, at OPENCLAW_MODEL_URL."""

import os

import pytest

URL, NAME = os.environ.get("OPENCLAW_MODEL_URL"), os.environ.get("OPENCLAW_MODEL", "small")
pytestmark = pytest.mark.skipif(not URL, reason="set OPENCLAW_MODEL_URL")


@pytest.fixture
def client(start, api):
    model = {
        "id": NAME,
        "contextWindow": 200_000,
        "maxTokens": 400,
        "compat": {"supportsTools": False},
    }
    provider = {"baseUrl": URL, "api": api, "models": [model]}
    defaults = {"model": f"real/{NAME}", "models": {f"real/{NAME}": {"params": {"temperature": 0}}}}
    return start(models={"providers": {"real": provider}}, agents={"defaults": defaults}).connect()


def test_a_conversation_and_a_compaction(client, site):
    def ask(text):
        return site.ok("agent", "--agent", "main", "-m", text).out

    assert "Paris" in ask("What is the capital of France?")
    assert ask("Name a river there.").strip()
    assert len([each for each in client.events("chat") if each["state"] == "delta"]) > 2
    assert client.call("sessions.list")["sessions"][0]["inputTokens"] > 50
    assert site.ok("sessions", "compact", "main", "--json").json["result"]["summary"]
    assert ask("What is the capital of Italy?").strip()
    assert len(client.history("main")) == 6


def test_a_real_overflow_is_recognised(client, site):
    site.fails("agent", "--agent", "main", "-m", "word " * 20_000, saying="does not fit")
