"""What the gateway has for the page, without a browser."""

import json
import re
import socket
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw import clock, limits
from openclaw.errors import InvalidInputError
from openclaw.gateway.auth import passes
from openclaw.sessions.events import active_path
from openclaw.store import excerpt
from tests.serving import ADMIN, READ, WRITE, eventually, serving
from tests.ui.seeding import said, seed, session, stream, talk

PAGE = {"id": "openclaw-control-ui", "mode": "ui", "version": "1", "platform": "web"}
WARN = {"maintenance": {"mode": "warn"}}


def kept_in(location):
    return WARN | ({"store": location.url} if location.url else {})


def hello(gateway, origin=None, **auth):
    return gateway.open(origin=origin).shake_hands(client=PAGE, auth=auth)


def pass_of(reply):
    return reply["payload"]["auth"]["pass"]


def fault(reply):
    return reply["error"]["details"]["code"]


def test_only_the_pages_own_files_are_served_and_only_if_it_is_on(site, start):
    gateway = start()
    status, index = gateway.http("GET", "/", token=None)
    paths = re.findall(r'"\.(/ui/[^"]+)"', index)
    assert status == 200 and paths
    assert {gateway.http("GET", path, token=None)[0] for path in paths} == {200}
    base = paths[0].rpartition("/")[0]
    for path in (f"{base}/../page.py", f"{base}/%2e%2e/page.py", f"{base}/", "/ui/main.js"):
        assert gateway.http("GET", path)[0] == 404
    assert gateway.http("POST", "/")[0] == 405

    site.configure(gateway={"controlUi": {"enabled": False}})
    eventually(lambda: gateway.http("GET", "/")[0] == 404)
    assert gateway.http("GET", paths[0])[0] == 404
    site.fails("dashboard", "--no-open", saying="gateway.controlUi.enabled")


def test_the_command_opens_a_browser_or_says_why_not(site, start, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        site.configure(gateway={"port": deaf.getsockname()[1]})
        site.fails("dashboard", saying="openclaw gateway")
    gateway, told = start(), tmp_path / "told"
    browser = tmp_path / "browser.py"
    browser.write_text(f"import sys; open({str(told)!r}, 'w').write(sys.argv[1])")
    monkeypatch.setenv("BROWSER", f"{sys.executable} {browser} %s")
    assert site.spawn("dashboard").wait(30) == 0
    address, _, code = told.read_text().partition("/#link=")
    assert address == gateway.url.replace("ws", "http")
    assert fault(hello(gateway, "https://elsewhere.example", link=code)).endswith("NOT_ALLOWED")
    assert hello(gateway, link=code)["payload"]["auth"]["scopes"] == [ADMIN]
    assert fault(hello(gateway, link=code)) == "AUTH_LINK_EXPIRED"

    monkeypatch.setattr("webbrowser.open", lambda _: False)
    result = site.ok("dashboard")
    assert "#link=" in result.out and "no browser" in result.err


def test_a_link_grows_old():
    links = passes.SignInLinks()
    assert links.redeem(links.issue("a pass", 0), passes.LINK_MS - 1) == "a pass"
    with pytest.raises(InvalidInputError, match="too old"):
        links.redeem(links.issue("a pass", 0), passes.LINK_MS)


def test_a_pass_has_its_credentials_rights_and_ends_with_it(site):
    reader = {"name": "r", "token": "r-token", "scopes": [READ]}
    site.configure(gateway={"auth": {"password": "first", "tokens": [reader]}})
    with serving(site, token=None) as gateway:
        held = pass_of(hello(gateway, password="first"))
        assert pass_of(hello(gateway, token=held)) == held
        assert (
            "pass" not in gateway.open().shake_hands(auth={"password": "first"})["payload"]["auth"]
        )
        assert (
            gateway.connect(auth={"token": held}).refused("dashboard.link")["code"] == "FORBIDDEN"
        )
        lesser = pass_of(hello(gateway, token="r-token"))
        assert hello(gateway, token=lesser)["payload"]["auth"]["scopes"] == [READ]
        assert not hello(gateway, token=held.replace("pass.", "pass.9"))["ok"]
        for offset, is_good in ((clock.DAY_MS, True), (-1, False)):
            assert (
                hello(gateway, token=passes.sign(b"r-token", clock.now_ms() + offset))["ok"]
                is is_good
            )
    with serving(site, token=None) as gateway:
        client = gateway.connect(auth={"token": held})
        site.configure(gateway={"auth": {"password": "second"}})
        assert client.close_code() == 1008
        assert not hello(gateway, token=held)["ok"]


def test_the_page_is_no_bridge(start, model):
    gateway = start(**model.config())
    page, bridge = gateway.connect(client=PAGE), gateway.connect()
    key = bridge.inbound("ann")["sessionKey"]
    page.call("chat.send", sessionKey=key, message="hi", idempotencyKey="1", deliver=True)
    assert bridge.event("outbound")["text"] == "re: hi"
    assert page.events("outbound") == []


@pytest.mark.parametrize("narrowing", [{}, {"match": "*:s?"}, {"search": ":s1"}])
def test_a_cursor_gives_each_row_once(site, start, anywhere, narrowing):
    for agent in ("main", "ops"):
        rows = [
            session(f"s{n}", agent=agent, pinnedAt=1 if n % 4 == 1 else None) for n in range(14)
        ]
        for n, row in enumerate(rows):
            row.updated_at = site.now - n % 3
        seed(site, rows, agent, anywhere.url)
    agents = {"list": [{"id": "main"}, {"id": "ops"}]}
    client = start(session=kept_in(anywhere), agents=agents).connect()
    whole, paged, cursor = client.keys(**narrowing), [], {}
    assert len(whole) == {"": 28, "match": 20, "search": 10}["".join(narrowing)]
    while True:
        page = client.call("sessions.list", limit=3, **narrowing, **cursor)
        paged += [row["key"] for row in page["sessions"]]
        assert page["totalCount"] == len(whole)
        if not page["hasMore"]:
            break
        cursor = {"cursor": page["nextCursor"]}
        client.call("sessions.patch", key=paged[-1], label=paged[-1], pinned=True)  # it moves up
    assert paged == whole and page["nextCursor"] is None


def test_bad_params_are_named(site, start):
    seed(site, [session("a")])
    gateway = start(session=WARN)
    client = gateway.connect()
    for method, params, words in [
        ("sessions.list", {"cursor": "nonsense"}, "nextCursor"),
        ("sessions.list", {"cursor": "é"}, "nextCursor"),
        ("sessions.list", {"cursor": "W10="}, "nextCursor"),
        ("sessions.list", {"cursor": "W10=", "offset": 1}, "together"),
        ("sessions.transcript", {"key": "b"}, "no session"),
        ("sessions.transcript", {"key": "a", "generation": 1}, "0 earlier"),
        ("sessions.transcript", {"key": "a", "around": 2}, "no event 2"),
        ("sessions.transcript", {"key": "a", "before": 1, "after": 1}, "at most one"),
        ("sessions.export", {"key": "a", "expectedSessionId": "x"}, "changed"),
        ("sessions.restore", {}, "give a key"),
        ("sessions.restore", {"last": True}, "no cleanup"),
        ("sessions.storage", {"agentId": "nobody"}, "no agent"),
    ]:
        error = client.refused(method, **params)
        assert error["code"] == "INVALID_REQUEST" and words in error["message"]
    secret = client.call("sessions.create", incognito=True)["key"]
    writer = gateway.connect(scopes=[WRITE])
    for method in ("sessions.transcript", "sessions.export", "sessions.restore"):
        assert writer.refused(method, key=secret)["code"] == "FORBIDDEN"
    assert writer.refused("sessions.cleanup.preview")["code"] == "FORBIDDEN"
    assert writer.keys(keys=[secret, "agent:main:a", "nothing"]) == ["agent:main:a"]
    assert writer.keys(match="*") == ["agent:main:a"]


@given(
    st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=25),
    st.integers(1, 4),
)
def test_excerpts_agree_with_a_walk_of_the_whole_transcript(steps, limit):
    events = stream(
        [
            (said("user", "x") if is_said else {"type": "model_change"})
            | {"parentId": f"e{max(0, n - back)}" if n else None}
            for n, (back, is_said) in enumerate(steps)
        ]
    )
    walked = active_path(events.lines_backwards)
    path = sorted(len(steps) - distance for distance, event in walked if event.is_message)

    def seen(found):
        return [item.position for item in found.items], found.has_older, found.has_newer

    assert seen(excerpt.newest(events, limit)) == (path[-limit:], len(path) > limit, False)
    for n, position in enumerate(path):
        older, newer = path[:n], path[n + 1 :]
        assert seen(excerpt.before(events, position, limit)) == (older[-limit:], n > limit, True)
        assert seen(excerpt.after(events, position, limit)) == (
            newer[:limit],
            True,
            len(newer) > limit,
        )
        around = [*older, position][-limit:] + newer[:limit]
        assert seen(excerpt.around(events, position, 2 * limit)) == (
            around,
            n >= limit,
            len(newer) > limit,
        )


def test_a_large_transcript_is_shortened_for_reading_and_exported_whole(site, start):
    texts = [f"{n} " + "é" * (limits.HISTORY_BYTES_MAX // 5) for n in range(4)]
    seed(site, [session("big", talk(*texts, "half \ud83d"))])
    client = start(session=WARN).connect()
    items = client.call("sessions.transcript", key="big")["items"]
    assert [item.get("shortened", False) for item in items] == [True] * 4 + [False]
    assert texts[3].startswith(items[3]["message"]["content"]) and len(json.dumps(items)) < 2e6
    for form in ("jsonl", "markdown"):
        parts, position = [], 0
        while position is not None:
            part = client.call("sessions.export", key="big", format=form, position=position)
            parts.append(part["text"])
            position = part["nextPosition"]
        printed = site.ok("sessions", "export", "--session-key", "big", "--format", form).out
        assert len(parts) == 2 and "".join(parts) == printed


def test_a_cleanup_tells_its_progress_and_what_it_removed_can_be_read(site, start, anywhere):
    seed(site, [session(f"s{n}", days_old=40) for n in range(3000)], url=anywhere.url)
    client = start(session=kept_in(anywhere)).connect()
    storage = client.call("sessions.storage")
    assert [each["sessions"] for each in storage["byAge"]] == [0, 0, 0, 3000, 0, 0]
    assert client.call("sessions.cleanup.progress") == {"running": False}
    outlook = client.call("sessions.cleanup.preview")
    dry_run = site.cleanup("--dry-run", "--enforce")
    assert outlook["summary"] | {"diskBudget": None} == dry_run | {"diskBudget": None}

    request, seen = client.send("sessions.cleanup", enforce=True), []
    while not any(frame.get("id") == request for frame in client.inbox):
        seen.append(client.call("sessions.cleanup.progress"))
    assert client.reply(request)["payload"]["pruned"] == 3000
    done = [each["done"] / each["total"] for each in seen if each["running"]]
    assert done == sorted(done) and any(0 < each < 1 for each in done)
    assert client.call("sessions.cleanup.progress") == {"running": False}

    first = client.call("sessions.removed", match="*:s7?", limit=6)
    second = client.call("sessions.removed", match="*:s7?", offset=first["nextOffset"])
    assert first["sessions"] + second["sessions"] == site.removed("--match", "*:s7?")
    assert len(second["sessions"]) == 4 and not second["hasMore"]
    (item,) = client.call("sessions.transcript", key="s7")["items"]
    assert item["message"]["content"] == "about s7"
    assert client.call("sessions.restore", key="s7")["sessions"] == 1
    assert client.call("sessions.transcript", key="s7", around=1)["items"] == [item]
    assert client.keys(keys=["agent:main:s7", "agent:main:s8"]) == ["agent:main:s7"]
    assert client.keys(keys=[]) == []
