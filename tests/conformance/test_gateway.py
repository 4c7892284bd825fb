import shutil

import pytest

from tests.conformance import shared
from tests.serving import TOKEN, serving
from tests.support import Site

run_gateway = shared.load("run_gateway")

NOT_BUILT = (
    "agent-run",
    "chat-abort",
    "chat-turn",
    "compact-summary",
    "cron",
    "hooks",
    "http-chat-completions",
    "incognito",
    "search-preview-resolve",
    "sessions-reset",
)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("conformance") / "state")
    shutil.copy(shared.SHARED / "conformance/gateway_config.json", site.state / "openclaw.json")
    with serving(site) as served:
        yield served


@pytest.mark.parametrize("case", run_gateway.load_cases(), ids=lambda case: case["name"])
def test_case(gateway, case):
    if case["name"] in NOT_BUILT:
        pytest.skip("needs model turns or search")
    assert run_gateway.run_case(case, gateway.url, TOKEN) == []
