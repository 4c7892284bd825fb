import pytest

from tests.providers.server import running_provider
from tests.providers.strict import CHECKS


@pytest.fixture
def provider():
    with running_provider() as provider:
        yield provider


@pytest.fixture(params=CHECKS)
def api(request):
    return request.param
