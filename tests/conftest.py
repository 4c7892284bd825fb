import os

import pytest
from hypothesis import HealthCheck, settings
from msgspec.structs import replace

from openclaw.config.loading import standard_location
from openclaw.store.opening import ensure_store, open_at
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
    """No test can reach the state directory of whoever runs it, or use their keys."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_TOKEN")):
            monkeypatch.delenv(name)
            continue
        if name.startswith("OPENCLAW_") and name not in (
            "OPENCLAW_SHARED",
            "OPENCLAW_PEERS",
            "OPENCLAW_TEST_ALL",
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "state")


@pytest.fixture
def location(tmp_path):
    return standard_location(str(tmp_path / "state"), "main")


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres_server import running_postgres

    with running_postgres() as server:
        yield server


@pytest.fixture
def url(postgres):
    """Of an empty database."""
    with postgres.database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def anywhere(request, location):
    """The location of a store of each kind."""
    return replace(
        location, url=request.getfixturevalue("url") if request.param == "postgres" else ""
    )


@pytest.fixture
def store(anywhere):
    """An empty store. The tests that take it know the contract and nothing else."""
    ensure_store(anywhere)
    with open_at(anywhere) as store:
        yield store
