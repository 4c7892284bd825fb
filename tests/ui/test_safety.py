"""What the page does with a credential, and with text that it cannot trust."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from select import select
from socket import create_connection
from socketserver import BaseRequestHandler
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.serving import ADMIN, READ, TOKEN, serving
from tests.ui.browsing import address_of, sign_in_link
from tests.ui.seeding import said, seed, session, talk, tool_use


@contextmanager
def running(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def elsewhere():
    """Another server, which notes what it is asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with running(Handler) as server:
        server.asked = []
        yield server


def test_markup_stays_text_and_loads_nothing(site, start, visit, elsewhere):
    markup = f'<img src="{elsewhere.url}/a" onerror="window.ran=1"><script>window.ran=1</script>'
    links = f"![chart]({elsewhere.url}/b) [click](javascript:window.ran=1) [here](/healthz)"
    events = [
        *talk(f"needle {markup}", markup, "and?", links, "and?", "| a |\n| --: |\n| 1 |"),
        *tool_use(markup, {markup: markup}, markup),
        {"type": "compaction", "summary": markup},
        said(markup, "odd role", model=markup),
    ]
    seed(
        site,
        [session(markup, events, 40), session("labelled", talk(markup), 41, label=f"L {markup}")],
    )
    ui = visit(start())

    def is_harmless():
        expect(ui.page.locator("#app").locator("img, script")).to_have_count(0)
        assert ui.page.evaluate("window.ran") is None

    expect(ui.titles).to_have_text([markup, f"L {markup}"])
    ui.act(markup, "Delete…")
    expect(ui.page.get_by_role("dialog")).to_contain_text(markup)
    is_harmless()
    ui.confirm("Cancel")

    ui.go("Search")
    ui.page.get_by_label("Search messages").fill("needle")
    expect(ui.page.locator(".snippet")).to_contain_text(f"needle {markup[:30]}")
    is_harmless()
    ui.page.locator(".snippet").click()
    expect(ui.messages.nth(1)).to_have_text(markup)
    expect(ui.messages.nth(3)).to_have_text(
        "[image: chart] [click](javascript:window.ran=1) [here](/healthz)"
    )
    expect(ui.messages.nth(3).get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")
    expect(ui.page.get_by_role("cell", name="1")).to_have_css("text-align", "right")
    for summary in ui.page.locator("summary").all():
        summary.click()
    expect(ui.page.locator("details[open]")).to_contain_text([markup, markup])
    is_harmless()

    ui.go("Storage")
    ui.press("Preview cleanup")
    expect(ui.page.get_by_role("group", name="By label")).to_contain_text(markup)
    is_harmless()
    assert elsewhere.asked == []
    assert [
        url
        for url in ui.requested
        if not url.startswith((ui.address, ui.address.replace("http", "ws")))
    ] == []


def test_the_policy_holds_if_markup_ever_got_through(start, visit, elsewhere):
    ui = visit(start())
    refused = ui.page.evaluate(
        """async (url) => {
            const directives = new Set();
            document.addEventListener("securitypolicyviolation", (e) => directives.add(e.effectiveDirective));
            const image = Object.assign(new Image(), { src: url });
            await Promise.allSettled([image.decode(), fetch(url)]);
            document.body.setAttribute("style", "color: red");
            try { document.body.innerHTML = "<b>x</b>"; } catch {}
            for (let n = 0; n < 1000 && directives.size < 4; n++) await new Promise((resolve) => setTimeout(resolve, 10));
            return [...directives].sort();
        }""",
        elsewhere.url,
    )
    assert refused == ["connect-src", "img-src", "require-trusted-types-for", "style-src-attr"]
    assert elsewhere.asked == []
    policy = ui.page.request.get(address_of(ui.gateway)).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert ui.errors
    ui.page.close()
    ui.errors.clear()


def test_a_link_signs_in_once_and_the_credential_is_kept_nowhere(start, visit):
    link = sign_in_link(gateway := start())
    code = link.partition("#link=")[2]
    ui = visit(gateway, link)
    ui.page.reload()
    ui.shows("No sessions yet")
    assert code not in ui.page.url

    late = visit(gateway, link)
    expect(late.page.get_by_role("alert")).to_contain_text("used up")
    late.sign_in("a-wrong-guess")
    expect(late.page.get_by_role("alert")).to_contain_text("token is wrong")
    late.sign_in(TOKEN)
    late.shows("No sessions yet")
    late.page.reload()
    late.shows("No sessions yet")

    held = late.page.evaluate("sessionStorage['openclaw.pass']")
    assert TOKEN not in link + ui.kept() + late.kept()
    assert [url for url in ui.requested + late.requested if "?" in url or TOKEN in url] == []
    log = gateway.log.read_text()
    assert "refused a connection" in log
    assert [each for each in (TOKEN, code, held, "a-wrong-guess") if each in log] == []

    late.press("Sign out")
    late.shows("Sign in to OpenClaw")
    assert held not in late.kept()


@contextmanager
def proxy_to(gateway):
    """It has the gateway under /claw/, and nothing anywhere else."""
    target = urlsplit(gateway.url)

    class Relay(BaseRequestHandler):
        def handle(self):
            with create_connection((target.hostname, target.port)) as back, suppress(OSError):
                other = {self.request: back, back: self.request}
                while data := (side := select(list(other), [], [])[0][0]).recv(1 << 16):
                    if data.startswith(b"GET /"):
                        data = data.replace(b"GET /", b"GET /no/", 1).replace(b"/no/claw", b"", 1)
                    other[side].sendall(data)

    with running(Relay) as server:
        yield f"{server.url}/claw/"


def test_a_password_signs_in_through_a_proxy_with_a_path(site, stack, visit):
    site.configure(gateway={"auth": {"password": "open sesame"}})
    gateway = stack.enter_context(serving(site, token=None))
    ui = visit(gateway, stack.enter_context(proxy_to(gateway)))
    ui.sign_in("open sesame")
    ui.shows("No sessions yet")
    assert "sesame" not in ui.kept()


def test_a_reader_is_offered_no_change_and_is_signed_out_with_its_token(site, start, visit):
    seed(site, [session("a")])
    gateway = start(
        gateway={"auth": {"tokens": [{"name": "r", "token": "r-token", "scopes": [READ]}]}}
    )
    ui = visit(gateway, address_of(gateway))
    ui.sign_in("r-token")
    ui.open("a")
    ui.shows("This credential can only read.")
    ui.press("Session actions")
    expect(ui.page.get_by_role("menuitem")).to_have_text(["Export as Markdown", "Export as JSONL"])
    site.configure(gateway={})
    ui.shows("Your sign-in has ended")


def test_a_dialog_does_not_outlast_its_sign_in_but_a_draft_does(site, start, visit):
    seed(site, [session("a")])
    tokens = [{"name": "boss", "token": "boss-token", "scopes": [ADMIN]}]
    gateway = start(gateway={"auth": {"tokens": tokens}})
    ui = visit(gateway, address_of(gateway))
    ui.sign_in("boss-token")
    ui.open("a")
    ui.composer.fill("half a thought")
    ui.act(None, "Delete…")
    site.configure(gateway={})
    ui.shows("Your sign-in has ended")
    ui.sign_in(TOKEN)
    expect(ui.composer).to_have_value("half a thought")
    expect(ui.page.get_by_role("dialog")).to_have_count(0)


def test_a_new_tab_is_signed_in_and_signs_out_with_the_others(site, start, visit):
    seed(site, [session("a")])
    ui = visit(start())
    with ui.page.context.expect_page() as opened:
        ui.main.get_by_role("link", name="a", exact=True).click(modifiers=["Control"])
    expect(opened.value.get_by_text("about a").first).to_be_visible()
    ui.press("Sign out")
    for page in (ui.page, opened.value):
        expect(page.get_by_text("Sign in to OpenClaw")).to_be_visible()


def test_a_lockout_is_called_one(start, visit):
    gateway = start(gateway={"auth": {"rateLimit": {"maxAttempts": 1}}})
    ui, guesser = visit(gateway), visit(gateway, address_of(gateway))
    guesser.sign_in("a-wrong-guess")
    guesser.shows("token is wrong")
    guesser.sign_in(TOKEN)
    ui.page.reload()
    for each in (guesser, ui):
        each.shows("Too many failed logins from this address: wait 5m.")
