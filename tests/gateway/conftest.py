from contextlib import ExitStack

import pytest

from tests.model import running_model
from tests.serving import serving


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
