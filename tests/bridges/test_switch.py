"""The whole switch, on an install that Node's own CLI and gateway have made."""

import json
import os
import re
import subprocess
from dataclasses import dataclass

import pytest

from bench import sides
from bench.gateway import serving as node_serving
from tests.bridges.conftest import only, wait_for_state
from tests.serving import TOKEN, eventually

pytestmark = pytest.mark.skipif("OPENCLAW_PEERS" not in os.environ, reason="set OPENCLAW_PEERS")


@dataclass
class WithChannels(sides.Side):
    def env(self, state):
        return super().env(state) | {"OPENCLAW_SKIP_CHANNELS": "", "OPENCLAW_GATEWAY_TOKEN": TOKEN}


@only("telegram")
@pytest.mark.parametrize("version", ["2026.7.1", "2026.9.6"])
def test_chats_and_jobs_go_on(site, start, model, network, tmp_path, version):
    side, ann = WithChannels(**vars(sides.node(version, tmp_path))), network.ann
    model.answer = lambda handler, _: handler.say(f"answer {len(model.requests)}")

    def node(*arguments, port=0):
        env = side.env(site.state) | ({"OPENCLAW_GATEWAY_PORT": str(port)} if port else {})
        run = subprocess.run(
            [*side.command, *arguments], env=env, capture_output=True, text=True, check=False
        )
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout

    def answer_to(text):
        count = len(network.sent)
        network.dm(ann, text)
        eventually(lambda: len(network.sent) > count, 120)
        return network.sent[count].text

    node(
        *("onboard", "--non-interactive", "--accept-risk", "--skip-daemon", "--skip-health"),
        *("--auth-choice", "custom-api-key", "--custom-api-key", "key", "--custom-model-id", "one"),
        *(
            "--custom-base-url",
            f"http://127.0.0.1:{model.server_port}/v1",
            "--gateway-token",
            TOKEN,
        ),
    )
    node("config", "set", "update.checkOnStart", "false")
    node(
        "config", "set", "channels.telegram", json.dumps(network.config(streaming={"mode": "off"}))
    )
    with node_serving(side, site.state) as server:
        code = re.search(r"approve telegram (\w{8})", answer_to("hello"))[1]
        node("pairing", "approve", "telegram", code)
        assert answer_to("my locker code is 4711").startswith("answer")
        job = "--name", "news", "--cron", "0 9 * * *", "--message", "sum up the news"
        node(
            "cron",
            "add",
            *job,
            "--announce",
            "--channel",
            "telegram",
            "--to",
            ann,
            port=server.port,
        )
    before = len(network.sent)
    network.dm(ann, "written in between")

    report = site.ok("doctor", "--fix").out
    assert "1 approved sender" in report
    served = start()
    client = wait_for_state(served, "telegram")
    eventually(lambda: len(network.sent) > before)
    assert "locker code is 4711" in model.last_prompt()
    assert model.last_prompt().count("written in between") == 1

    (job,) = client.call("cron.list", includeDisabled=False)["jobs"]
    site.ok("cron", "run", job["id"])
    eventually(lambda: len(network.sent) > before + 1)
    assert "sum up the news" in model.last_prompt()
    assert [each.chat for each in network.sent[before:]] == [ann, ann]

    port = served.url.rpartition(":")[2]
    site.state = tmp_path / "client"
    assert "news" in node("cron", "list", port=port)
    assert "Telegram" in node("health", port=port)
