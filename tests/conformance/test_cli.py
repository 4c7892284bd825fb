import pytest

from tests.conformance import shared
from tests.support import COMMAND

run_cli = shared.load("run_cli")
messy_stores = shared.load("messy_stores")


@pytest.mark.parametrize("case", run_cli.load_cases(), ids=lambda case: case["name"])
def test_case(case):
    assert run_cli.run_case(case, COMMAND) == []


@pytest.mark.parametrize("scenario", messy_stores.SCENARIOS, ids=lambda scenario: scenario.name)
def test_messy_store(scenario):
    assert messy_stores.run_scenario(scenario, COMMAND) == []
