"""Against the real Node releases, where `bench/install-node` has put them in OPENCLAW_PEERS."""

import json
import os
import subprocess

import pytest

from bench import sides
from bench.gateway import CONFIG
from bench.gateway import serving as node_serving
from bench.generate import Shape, generate
from openclaw import clock
from openclaw.config import loading
from openclaw.config.paths import Paths
from openclaw.maintenance.cleanup import Options
from openclaw.maintenance.node_forecast import forecast
from tests.serving import serving
from tests.support import IMPORT, Site

pytestmark = pytest.mark.skipif("OPENCLAW_PEERS" not in os.environ, reason="set OPENCLAW_PEERS")
TOKEN = CONFIG["gateway"]["auth"]["token"]


@pytest.mark.parametrize("version", ["2026.7.2-beta.5", "2026.9.6"])
def test_the_node_cli_against_our_gateway(site, tmp_path, model, version):
    site.configure(session={"maintenance": {"mode": "warn"}}, **model.config())
    site.add("hook:old", days_old=40)
    long, other = site.add("long", list("abcdef")), site.add("other")
    side = sides.node(version, tmp_path)
    with serving(site, TOKEN) as gateway:
        env = side.env(tmp_path / "node-state") | {
            "OPENCLAW_GATEWAY_PORT": gateway.url.rpartition(":")[2]
        }

        def node(*arguments):
            run = subprocess.run(
                [*side.command, *arguments, "--json"], env=env, capture_output=True, check=False
            )
            assert run.returncode == 0, run.stdout + run.stderr
            return json.loads(run.stdout)

        assert node("gateway", "call", "sessions.list")["totalCount"] == 3
        assert node("sessions", "cleanup", "--enforce")["pruned"] == 1
        assert node("sessions", "compact", long, "--max-lines", "3")["kept"] == 3
        assert (site.keys(), len(site.export(long))) == ([long, other], 3)
        turn = node("agent", "--session-key", other, "-m", "hi")
        assert turn["result"]["payloads"] == [{"text": "re: <other>\n\nhi"}]
        assert node("sessions", "compact", other)["result"]["summary"] == "the summary"
        if version == "2026.9.6":
            assert node("sessions", "archive", other)["results"][0]["status"] == "archived"
            assert node("sessions", "delete", other, long, "--yes")["ok"]
            assert site.keys() == []


def test_our_cli_against_the_node_gateway(site, tmp_path):
    site.configure(**CONFIG)
    side = sides.node("2026.9.6", tmp_path)
    with node_serving(side, site.state) as server:
        url = ("--url", f"ws://127.0.0.1:{server.port}")

        def call(method, **params):
            return site.ok(
                "gateway", "call", method, *url, "--params", json.dumps(params), "--json"
            ).json

        key = call("sessions.create", key="agent:main:notes")["key"]
        for text in "abcd":
            call("chat.inject", sessionKey=key, message=text)
        assert key in site.keys()
        assert site.cleanup()["applied"]
        assert site.ok("sessions", "compact", key, "--max-lines", 3, "--json").json["compacted"]
        assert "archived" in site.ok("sessions", "archive", key).out
        assert "deleted" in site.ok("sessions", "delete", key, "--yes").out
        site.fails("doctor", "--fix", saying="Node gateway")


def test_node_lists_a_legacy_export(site, tmp_path):
    keys = [site.add("main"), site.add("other", agent="work", days_old=1)]
    site.imported().ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    listed = sides.node("2026.7.1", tmp_path).run(
        tmp_path / "out", "sessions", "--all-agents", "--json"
    )
    assert (
        [row["key"] for row in listed.json()["sessions"]]
        == keys
        == Site(tmp_path / "out").keys("--all-agents")
    )


@pytest.mark.parametrize("version", ["2026.7.1", "2026.9.6"])
@pytest.mark.parametrize(
    "retention", [{}, {"maxEntries": 150}, {"pruneAfter": "200d", "maxEntries": 280}]
)
def test_the_forecast_is_what_node_does(tmp_path, version, retention):
    generate(Shape(400, 2), tmp_path / "state", seed=5)
    site, side = Site(tmp_path / "state"), sides.node(version, tmp_path)
    site.retain(**retention)
    if version != "2026.7.1":
        side.run(site.state, *IMPORT)
    config, before = loading.load(Paths.find(site.env), site.env), set(site.keys())
    found = forecast(config, site.location, Options(clock.now_ms()), print)
    side.run(site.state, "sessions", "cleanup", "--enforce")
    assert before - set(site.keys()) == set(found.removed_keys) != set()
