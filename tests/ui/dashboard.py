"""The page as a person uses it: by what things are called."""

import signal
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.serving import TOKEN, Served
from tests.ui.browsing import address_of

KEPT = """async () => JSON.stringify({
    local: { ...localStorage },
    session: { ...sessionStorage },
    cookie: document.cookie,
    databases: await indexedDB.databases(),
    caches: await caches.keys(),
    state: history.state,
})"""


class Dashboard:
    def __init__(self, page, gateway, address):
        self.page, self.gateway, self.address = page, gateway, address
        self.errors, self.requested = [], []
        page.on("console", lambda said: said.type == "error" and self.errors.append(said.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.requested.append(request.url))
        page.on("websocket", lambda socket: self.requested.append(socket.url))
        self.main = page.get_by_role("main")
        self.titles = page.locator("tbody .name div bdi")
        self.messages = page.locator("article > :first-child")
        self.composer = page.get_by_role("textbox", name="Message")

    def go(self, place):
        self.page.get_by_role("navigation", name="Main").get_by_role("link", name=place).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(place)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def open(self, title):
        self.main.get_by_role("link", name=title, exact=True).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(title)

    def act(self, title, action):
        self.press(f"Actions for {title}" if title else "Session actions")
        self.page.get_by_role("menuitem", name=action, exact=True).click()

    def confirm(self, verb):
        self.page.get_by_role("dialog").get_by_role("button", name=verb).click()

    def say(self, text):
        self.composer.fill(text)
        self.press("Send")

    def sign_in(self, secret):
        self.page.get_by_label("Gateway token or password").fill(secret)
        self.press("Sign in")

    def shows(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def download(self, title, action):
        with self.page.expect_download() as coming:
            self.act(title, action)
        return coming.value.path().read_bytes()

    def keys(self, *names):
        for name in names:
            self.page.keyboard.press(name)

    def stall(self):
        """From now on nothing that the page sends arrives, until it has a new connection."""
        self.page.evaluate("""() => {
            const send = WebSocket.prototype.send;
            WebSocket.prototype.send = function (data) {
                window.stalled ??= this;
                if (this !== window.stalled) send.call(this, data);
            };
        }""")

    def drop_after_sending(self, method):
        """The next such request arrives, but its connection ends before the answer."""
        self.page.evaluate(
            """(method) => {
            const send = WebSocket.prototype.send;
            WebSocket.prototype.send = function (data) {
                send.call(this, data);
                if (!data.includes(method)) return;
                WebSocket.prototype.send = send;
                this.onmessage = null;
                this.close();
            };
        }""",
            method,
        )

    def kept(self):
        """All that the browser holds for this page, with the addresses and titles of its history."""
        tools = self.page.context.new_cdp_session(self.page)
        return self.page.evaluate(KEPT) + str(tools.send("Page.getNavigationHistory")["entries"])

    @contextmanager
    def through_a_restart(self, stack, number=signal.SIGTERM):
        """The gateway is down inside, and then comes back on its port."""
        old = self.gateway
        old.process.send_signal(number)
        old.process.wait(20)
        self.shows("Reconnecting…")
        yield
        port = address_of(old).strip("/").rpartition(":")[2]
        with old.log.open("ab") as log:
            process = old.site.spawn("gateway", "--port", port, "--token", TOKEN, stderr=log)
        stack.enter_context(process)
        stack.callback(process.terminate)
        self.gateway = Served(old.site, process, old.log, stack)
        self.page.evaluate("dispatchEvent(new Event('online'))")
        self.shows("Connected")
        # Chromium reports each attempt that finds nobody there, and no page can keep it from that.
        self.errors[:] = [each for each in self.errors if "WebSocket connection to" not in each]
