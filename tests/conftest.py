import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from msgspec.structs import replace

from openclaw.config.loading import standard_location
from openclaw.store.opening import ensure_store, open_at
from tests.model import running_model
from tests.serving import serving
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
    """No test can reach the state directory of whoever runs it, their keys or a chat network."""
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
    monkeypatch.setenv("OPENCLAW_SKIP_CHANNELS", "1")


@pytest.fixture
def with_bridges(monkeypatch):
    """For a test whose channels have the address of a stand-in."""
    monkeypatch.delenv("OPENCLAW_SKIP_CHANNELS")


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


@pytest.fixture
def start(site):
    """Starts a gateway on the site, with these config sections."""
    with ExitStack() as stack:

        def start(**sections):
            if sections:
                site.configure(**sections)
            return stack.enter_context(serving(site))

        yield start


@pytest.fixture
def model():
    with running_model() as model:
        yield model
