import os
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.nginx import NGINX, running_nginx
from tests.serving import serving
from tests.support import Site
from tests.ui.browsing import DESKTOP, address_of, chromium, chromium_path, sign_in_link
from tests.ui.dashboard import Dashboard

IS_REQUIRED = os.environ.get("OPENCLAW_TEST_ALL") == "1"
PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


def without(reason):
    (pytest.fail if IS_REQUIRED else pytest.skip)(reason)


@pytest.fixture
def axe():
    try:
        from axe_playwright_python.sync_playwright import Axe
    except ImportError:
        without("axe-playwright-python is not installed")
    return Axe()


# Playwright keeps an event loop running in this thread, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def browser():
    if chromium_path() is None:
        without("chromium is not on the PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(params=["sqlite", "postgres behind nginx"])
def site(request, tmp_path):
    if request.param == "sqlite":
        return Site(tmp_path / "state")
    if NGINX is None:
        without("nginx is not installed")
    return Site(tmp_path / "state", request.getfixturevalue("url"))


@pytest.fixture
def stack(site):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(site, model, stack):
    """Starts a gateway that has the mock model, and cleans up only when it is told to."""

    def start(**sections):
        site.configure(**model.config() | {"session": {"maintenance": {"mode": "warn"}}} | sections)
        gateway = stack.enter_context(serving(site))
        stack.callback(model.go.set)
        return gateway

    return start


@pytest.fixture
def visit(browser, stack, tmp_path):
    """Opens a gateway's page, by default signed in. Any error in its console fails the test."""
    opened, proxies = [], {}

    def visit(gateway, address=None, **options):
        own = address_of(gateway)
        if gateway.site.url and own not in proxies:
            proxies[own] = stack.enter_context(
                running_nginx(gateway, tmp_path / f"nginx{len(proxies)}")
            )
        context = stack.enter_context(
            browser.new_context(**DESKTOP | options, ignore_https_errors=True)
        )
        context.set_default_timeout(PATIENCE_MS)
        ui = Dashboard(context.new_page(), gateway, proxies.get(own, own))
        opened.append(ui)
        ui.page.goto((address or sign_in_link(gateway)).replace(own, ui.address))
        ui.page.get_by_role("heading", level=1).wait_for()
        return ui

    yield visit
    assert [error for ui in opened for error in ui.errors] == []
