from contextlib import ExitStack

import pytest

from tests.postgres_server import PASSWORD
from tests.serving import serving
from tests.support import Site


@pytest.fixture
def start(tmp_path):
    """Starts one more gateway on a database, in a state directory of its own."""
    started = []
    with ExitStack() as stack:

        def start(url, session=None, **sections):
            site = Site(tmp_path / f"machine{len(started)}" / "state")
            site.configure(session={"store": url, **(session or {})}, **sections)
            started.append(stack.enter_context(serving(site)))
            return started[-1]

        yield start
    assert not any(PASSWORD in gateway.log.read_text() for gateway in started)
