import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from openclaw.config.loading import standard_location
from openclaw.store.sqlite.store import create_store, open_store
from tests.support import Site

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=5000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test can reach the state directory of whoever runs it."""
    for name in list(os.environ):
        if name.startswith("OPENCLAW_") and name not in ("OPENCLAW_SHARED", "OPENCLAW_PEERS"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "state")


@pytest.fixture
def location(tmp_path):
    return standard_location(str(tmp_path / "state"), "main")


@pytest.fixture(params=["sqlite"])
def store(location):
    """An empty store. The tests that take it know the contract and nothing else."""
    with create_store(location.database):
        pass
    with ExitStack() as stack:
        yield stack.enter_context(open_store(location.database))
