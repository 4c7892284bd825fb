"""The config and the state directory under the names that the project once had."""

import pytest

from openclaw.config.paths import Paths
from tests.serving import dm, serving
from tests.support import Site, encode

NEW, OLD = ".openclaw/openclaw.json", ".clawdbot/clawdbot.json"


@pytest.mark.parametrize(
    ("present", "state", "config"),
    [
        ([], ".openclaw", NEW),
        ([".openclaw/clawdbot.json"], ".openclaw", ".openclaw/clawdbot.json"),
        ([NEW, ".openclaw/clawdbot.json", OLD], ".openclaw", NEW),
        ([OLD], ".clawdbot", OLD),
        ([".clawdbot/other"], ".clawdbot", ".clawdbot/openclaw.json"),
        ([".openclaw/other", OLD], ".openclaw", OLD),
    ],
)
def test_old_names_count_where_new_ones_are_missing(tmp_path, present, state, config):
    for name in present:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    env = {"HOME": str(tmp_path)}
    paths = Paths.find(env)
    assert (paths.state, paths.config) == (f"{tmp_path}/{state}", f"{tmp_path}/{config}")
    assert Paths.find(env, "work").config == f"{tmp_path}/.openclaw-work/openclaw.json"
    assert Paths.find(env | {"OPENCLAW_STATE_DIR": "~/x"}).config == f"{tmp_path}/x/openclaw.json"


def test_the_access_rules_of_an_old_config_hold(site):
    channels = {"irc": {"dmPolicy": "allowlist", "allowFrom": ["friend"]}}
    (site.state / "clawdbot.json").write_bytes(encode({"channels": channels}))
    assert "clawdbot.json" in site.ok("doctor").out
    with serving(site) as gateway:
        assert gateway.connect().refused("inbound.send", **dm("stranger"))["code"] == "FORBIDDEN"


def test_a_copy_finds_the_store_that_an_old_config_names(site, tmp_path):
    old = Site(tmp_path / "old")
    key = old.add("x")
    old.sessions.rename(old.state / "kept")
    config = {"session": {"store": "/nowhere/.clawdbot/kept/sessions.json"}}
    (old.state / "clawdbot.json").write_bytes(encode(config))
    site.ok("doctor", "--fix", "--from", old.state)
    assert site.keys() == [key]
