import json
import threading

import pytest

from tests.conformance import shared
from tests.serving import TOKEN, serving
from tests.support import Site

run_gateway = shared.load("run_gateway")
mock_model = shared.load("mock_model")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def session_settings(request):
    if request.param == "sqlite":
        yield {}
        return
    with request.getfixturevalue("postgres").database() as url:
        yield {"store": url}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, session_settings):
    site = Site(tmp_path_factory.mktemp("conformance") / "state")
    config = json.loads((shared.SHARED / "conformance/gateway_config.json").read_text())
    with mock_model.MockServer() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        config["models"]["providers"]["mock"]["baseUrl"] = model.url
        site.configure(**config, session=session_settings)
        with serving(site) as served:
            yield served
        model.shutdown()


@pytest.mark.parametrize("case", run_gateway.load_cases(), ids=lambda case: case["name"])
def test_case(gateway, case):
    assert run_gateway.run_case(case, gateway.url, TOKEN) == []
