"""The manual's examples work. docs/architecture.md says how a block is run."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pyjson5
import pytest

from openclaw.config import loading
from openclaw.config.bridges import BridgeSettings
from openclaw.config.gateway import GatewayRoot, gateway_settings
from openclaw.config.paths import Paths
from openclaw.config.tools import ToolSettings
from openclaw.config.turns import TurnSettings
from openclaw.gateway.checks import refuse_unsupported_access
from tests.docs.pages import PAGES, ROOT, blocks
from tests.model import running_model
from tests.serving import serving
from tests.support import Site

INSTALLED = "// ~/.openclaw/openclaw.json"
SHELLS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def having(*languages):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, *languages)]


def run(language, text, home, **variables):
    if not (home / "examples").exists():
        (home / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"HOME": str(home), "PATH": path, "BROWSER": "true", "no_proxy": "*"}
    done = subprocess.run(
        [*SHELLS[language], text],
        cwd=home,
        env=env | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"
    return done.stdout


def node_home(home):
    site = Site(home / ".openclaw")
    site.add("main")
    site.add("hook:old", days_old=400)
    return home


def answer_whole(handler, _):
    """The Agents SDK does not ask for a stream."""
    message = {"role": "assistant", "content": "On its way."}
    handler.begin(Content_Type="application/json")
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    handler.wfile.write(json.dumps({"id": "1", "choices": choices}).encode())


def follow(page, directory, model):
    """Runs a page from top to bottom, and gives all that it printed."""
    site, config, printed = Site(directory / "home/.openclaw"), model.config(), ""
    variables = {
        "OPENAI_BASE_URL": config["models"]["providers"]["mock"]["baseUrl"],
        "OPENAI_API_KEY": "none",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
    with ExitStack() as running:

        def restart(**sections):
            running.close()
            site.configure(**config | sections)
            (site.state / "openclaw.json").chmod(0o600)
            return running.enter_context(serving(site, token=None)).url.rpartition(":")[2]

        port = restart()
        for number, (language, text) in enumerate(blocks(page, "json5", *SHELLS)):
            if text.startswith(INSTALLED):
                port = restart(**pyjson5.decode(text))
            elif language in SHELLS:
                model.answer = answer_whole if language == "python" else model.echo
                is_import = "openclaw doctor" in text
                home = node_home(directory / f"node{number}") if is_import else site.state.parent
                script = text.replace("18789", port)
                printed += run(language, script, home, OPENCLAW_GATEWAY_PORT=port, **variables)
    return printed


@pytest.mark.parametrize("page", having(*SHELLS))
def test_commands_and_programs_run(page, tmp_path):
    with running_model() as model:
        printed = follow(page, tmp_path, model)
    assert printed.strip()
    if page.name == "README.md":
        assert "to ann: re: hello from Lisbon" in printed
        assert "Restored 1 session." in printed
        # Recall: the fact reached a conversation in which nobody had said it.
        _, question = model.requests[-1]
        assert "What is my locker code?" in question["content"]
        assert "My locker code is 4711." in model.last_prompt()


@pytest.mark.parametrize("page", having("json5"))
def test_configs_load_and_each_of_their_keys_is_read(page, site):
    for _, text in blocks(page, "json5"):
        (site.state / "openclaw.json").write_text(text)
        env = dict.fromkeys(re.findall(r"\$\{(\w+)\}", text), "x" * 32) | site.env
        config = loading.load(Paths.find(env, None), env)
        refuse_unsupported_access(config, gateway_settings(config))
        others = (
            config.read(root)[1]
            for root in (GatewayRoot, TurnSettings, ToolSettings, BridgeSettings)
        )
        readers = [config.ignored, *others]
        unread = [
            key
            for keys in readers
            for key in set(keys) - {"env"}
            if all(any(f"{key}.".startswith((f"{k}.", f"{k}[")) for k in each) for each in readers)
        ]
        assert unread == [], text
