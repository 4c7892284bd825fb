import pytest

import openclaw


@pytest.fixture
def sessions(site):
    with openclaw.open(site.state) as opened:
        yield opened
