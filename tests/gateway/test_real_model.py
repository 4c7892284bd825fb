"""Against a real OpenAI-compatible server, such as llama.cpp's, at OPENCLAW_MODEL_URL."""

import os

import pytest

URL, NAME = os.environ.get("OPENCLAW_MODEL_URL"), os.environ.get("OPENCLAW_MODEL", "small")
pytestmark = pytest.mark.skipif(not URL, reason="set OPENCLAW_MODEL_URL")


def test_a_conversation_and_a_compaction(start, site):
    model = {"id": NAME, "contextWindow": 2048, "maxTokens": 48}
    provider = {"baseUrl": URL, "models": [model]}
    client = start(
        models={"providers": {"real": provider}}, agents={"defaults": {"model": f"real/{NAME}"}}
    ).connect()

    def ask(text):
        return site.ok("agent", "--agent", "main", "-m", text).out

    assert "Paris" in ask("What is the capital of France?")
    assert ask("Name a river there.").strip()
    assert len([each for each in client.events("chat") if each["state"] == "delta"]) > 2
    assert client.call("sessions.list")["sessions"][0]["inputTokens"] > 50
    assert site.ok("sessions", "compact", "main", "--json").json["result"]["summary"]
    assert ask("Say hello.").strip()
    assert len(client.history("main")) == 6
