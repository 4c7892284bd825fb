"""Chromium, and a page of it that is signed in."""

from contextlib import contextmanager
from shutil import which

from playwright.sync_api import sync_playwright

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}


def chromium_path():
    return which("chromium") or which("chromium-browser")


@contextmanager
def chromium():
    if chromium_path() is None:
        raise SystemExit("chromium is not on the PATH: install it")
    with sync_playwright() as playwright:
        # Whatever a page or the browser itself might try, no name leads off this machine.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with playwright.chromium.launch(executable_path=chromium_path(), args=[rules]) as browser:
            yield browser


def address_of(gateway):
    return gateway.url.replace("ws://", "http://") + "/"


def sign_in_link(gateway):
    return gateway.site.ok("dashboard", "--no-open").out.strip()
