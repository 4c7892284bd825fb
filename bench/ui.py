"""The dashboard's first screen, on a small store and on a large one: bench/run ui"""

import argparse
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter

from bench import sides
from openclaw.config.loading import standard_location
from openclaw.store.opening import open_at
from openclaw.store.search import indexing
from tests.serving import TOKEN, serving
from tests.support import Site
from tests.ui.browsing import DESKTOP, address_of, chromium
from tests.ui.seeding import seed, session, stream, talk

SMALL = 100
RATIO_MAX = 1.5  # except for Storage, which adds up every session
KEY = "agent:main:dashboard:long"
# From the start of the navigation until the frame after the one that has the content.
STOPWATCH = """
sessionStorage.setItem("openclaw.pass", "%s");
window.painted = new Promise((resolve) => new MutationObserver((_, observer) => {
    if (!document.querySelector("%s")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
}).observe(document, { childList: true, subtree: true }));
"""


def build(site, sessions, messages):
    site.configure(session={"maintenance": {"mode": "warn"}})
    short = stream(talk("What is on today?", "Two things: the invoice and the seed order."))
    long = talk(*(f"Message {n}, with **some** words. " * 6 for n in range(messages)))
    # The oldest first, as a store grows, and over sixty days.
    ages = ((n, 60 * n / sessions) for n in range(sessions - 1, 0, -1))
    seed(site, (session(f"telegram:direct:{n}", short, days, totalTokens=n) for n, days in ages))
    seed(site, [session("dashboard:long", long)])
    with open_at(standard_location(str(site.state), "main")) as store:
        indexing.catch_up(store)  # or the gateway would be at that while it is timed


def first_screen_ms(browser, gateway, place, selector, text):
    """In a new profile, so that nothing is cached."""
    with browser.new_context(**DESKTOP) as context:
        page = context.new_page()
        page.add_init_script(STOPWATCH % (TOKEN, selector))
        page.goto(address_of(gateway) + place, wait_until="commit")
        page.wait_for_function("window.painted !== undefined")
        took = page.evaluate("painted")
        sides.expect(f"{text} on the page", text in page.inner_text("main"), True)
        return took


def screens(sessions, messages):
    chat, middle = f"#/chat?key={KEY}", messages // 2
    return {
        "Sessions": ("", "tbody tr", f"of {sessions:,} sessions"),
        "Conversation": (chat, ".item", f"Message {messages - 1},"),
        "Conversation, at its middle": (f"{chat}&at={middle + 1}", ".sought", f"Message {middle},"),
        "New thread": ("#/new", "textarea", "Start a thread"),
        "Usage": ("#/usage", ".empty", "No model calls"),
        "Channels": ("#/channels", ".card", "Bridges"),
        "Cron": ("#/cron", ".empty", "No cron jobs"),
        "Storage": ("#/storage", ".card", "Cleanup"),
    }


def request_ms(client):
    """What is asked for later. The last five take a pass over the store, off the event loop."""
    cursor = client.call("sessions.list", limit=50)["nextCursor"]
    requests = {
        "Next page": ("sessions.list", {"limit": 50, "cursor": cursor}),
        "Filter by text": ("sessions.list", {"limit": 50, "search": "direct:77"}),
        "Filter by text that all fit": ("sessions.list", {"limit": 50, "search": "telegram"}),
        "Filter by glob": ("sessions.list", {"limit": 50, "match": "*:direct:77*"}),
        "Storage": ("sessions.storage", {}),
        "Cleanup preview": ("sessions.cleanup.preview", {}),
    }
    took = {}
    for name, (method, params) in requests.items():
        began = perf_counter()
        client.call(method, **params)
        took[name] = 1000 * (perf_counter() - began)
    return took


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=1_000_000)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=15)
    args = parser.parse_args()
    sizes = [(SMALL, SMALL), (args.sessions, args.messages)]
    with ExitStack() as stack:
        browser = stack.enter_context(chromium())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="openclaw-bench-"))
        sites = [Site(Path(folder, name, "state")) for name in ("small", "large")]
        for site, size in zip(sites, sizes, strict=True):
            build(site, *size)
        os.sync()
        gateways = [stack.enter_context(serving(site)) for site in sites]
        medians = {}
        for name in screens(*sizes[0]):
            # By turns, so that both meet the same machine.
            runs = [
                [
                    first_screen_ms(browser, gateway, *screens(*size)[name])
                    for gateway, size in zip(gateways, sizes, strict=True)
                ]
                for _ in range(args.runs)
            ]
            medians[name] = [median(side) for side in zip(*runs, strict=True)]
        small, large = (request_ms(gateway.connect()) for gateway in gateways)
    heads = [f"{sessions:,} sessions, {messages:,} messages" for sessions, messages in sizes]
    sides.print_table(
        ["First screen", *heads, "Ratio"],
        [[name, f"{a:.0f} ms", f"{b:.0f} ms", f"{b / a:.2f}"] for name, (a, b) in medians.items()],
    )
    sides.print_table(
        ["One request", *heads],
        [[name, f"{small[name]:,.1f} ms", f"{large[name]:,.1f} ms"] for name in small],
    )
    if any(b > RATIO_MAX * a for name, (a, b) in medians.items() if name != "Storage"):
        raise SystemExit(f"a first screen takes over {RATIO_MAX} times as long on the large store")


if __name__ == "__main__":
    main()
