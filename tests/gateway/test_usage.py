"""Tokens and their cost: the command, and Node's two methods."""

import json
import time
from datetime import UTC, datetime

import pytest

from openclaw import limits
from tests.support import DAY, MAIN, encode, joined

PRICES = {"input": 3, "output": 15, "cacheRead": 0.3}
PRICED = {"models": {"providers": {"acme": {"models": [{"id": "big", "cost": PRICES}]}}}}


def exchange(name, at, tokens, sender=None, model="big", **usage):
    user = {"role": "user", "content": "hi", "timestamp": at} | (
        {"senderId": sender} if sender else {}
    )
    usage |= {"input": tokens, "output": 10}
    answer = {
        "role": "assistant",
        "content": [],
        "provider": "acme",
        "model": model,
        "usage": usage,
    }
    return [
        encode({"type": "message", "id": f"{name}q", "message": user}),
        encode({"type": "message", "id": f"{name}a", "message": answer | {"timestamp": at}}),
    ]


@pytest.fixture
def spent(site):
    def add(rest, lines, days_old=0.01, **fields):
        key = site.add(rest, [], days_old, **fields)
        site.write(f"{site.entries['main'][key]['sessionId']}.jsonl", joined(lines))

    now = site.now
    site.configure(**PRICED, session={"identityLinks": {"ann": ["irc:a", "slack:u"]}})
    site.write("first.jsonl", joined(exchange("f", now - 20 * DAY, 1000)))
    add("main", exchange("m", now, 2000, cacheRead=1000), previousSessionId="first")
    add("irc:direct:a", exchange("a", now - 40 * DAY, 4000, cost={"total": 0.5}), days_old=40)
    add("slack:group:g", exchange("g", now, 100, "U") + exchange("h", now, 200, "bob", "free"))
    for rest in ("cron:job", "cron:job:run:1"):
        add(rest, exchange("c", now, 7), sessionId="shared")
    return site


def rows(site, *options):
    found = site.ok("sessions", "usage", "--tokens", "--json", *options).json["rows"]
    return [(row["name"], row["inputTokens"], row["outputTokens"], row["cost"]) for row in found]


@pytest.mark.parametrize("backlog", [0, 512], ids=["indexed", "scanned"])
def test_sums_are_exact_wherever_the_history_is(spent, backlog, monkeypatch):
    monkeypatch.setattr(limits, "BACKLOG_KEYS_MAX", backlog)
    expected = [
        ("agent:main:irc:direct:a", 4000, 10, 0.5),
        (MAIN, 3000, 20, 0.0096),
        ("agent:main:slack:group:g", 300, 20, 0.00045),
        ("agent:main:cron:job", 7, 10, 0.000171),
    ]
    assert rows(spent) == expected
    assert rows(spent.imported()) == expected
    spent.cleanup()
    spent.ok("sessions", "delete", "slack:group:g", "--yes")
    assert rows(spent) == expected
    spent.ok("sessions", "restore", "--match", "*")
    assert rows(spent) == expected
    spent.ok("sessions", "purge", "irc:direct:a", "--yes")
    assert rows(spent) == expected[1:]


def test_periods_and_groups(spent):
    assert rows(spent, "--since", "7d", "--by", "agent") == [("main", 2307, 40, 0.007071)]
    assert [row[:2] for row in rows(spent, "--by", "person")] == [
        ("ann", 4100),
        ("(unknown)", 3007),
        ("slack:bob", 200),
    ]
    assert [row[:2] for row in rows(spent, "--by", "model")] == [
        ("acme/big", 7107),
        ("acme/free", 200),
    ]
    assert len(rows(spent, "--by", "day")) == 3
    assert "1 calls have no price" in spent.ok("sessions", "usage", "--tokens").out
    spent.fails("sessions", "usage", "--by", "day", saying="--tokens")


def test_node_s_methods(spent, start):
    client = start(**PRICED).connect()
    today = datetime.fromtimestamp(spent.now / 1000, UTC).date().isoformat()
    cost = client.call("usage.cost", days=7)
    assert (cost["days"], len(cost["daily"]), cost["daily"][-1]["date"]) == (7, 7, today)
    totals = {
        name: cost["totals"][name]
        for name in ("input", "cacheRead", "totalTokens", "missingCostEntries")
    }
    assert totals == {
        "input": 2307,
        "cacheRead": 1000,
        "totalTokens": 3347,
        "missingCostEntries": 1,
    }
    usage = client.call("sessions.usage", key="main", range="all")
    assert [(each["sessionId"], each["usage"]["input"]) for each in usage["sessions"]] == [
        ("id0", 2000),
        ("first", 1000),
    ]
    (family,) = client.call("sessions.usage", key="main", groupBy="family")["sessions"]
    assert family["usage"]["totalCost"] == 0.0096
    whole = client.call(
        "sessions.usage", range="all", limit=1, mode="specific", timeZone="Asia/Tokyo"
    )
    assert (len(whole["sessions"]), whole["totals"]["input"]) == (1, 7307)
    assert [each["model"] for each in whole["aggregates"]["byModel"]] == ["big", "free"]
    for bad in (
        {"startDate": today},
        {"mode": "specific", "utcOffset": "UTC+15"},
        {"mode": "specific", "timeZone": "../x"},
    ):
        assert client.refused("usage.cost", **bad)["code"] == "INVALID_REQUEST"


def test_a_turn_is_priced_and_a_fork_is_not_paid_for_twice(site, start, model):
    config = model.config()
    config["models"]["providers"]["mock"]["models"][0]["cost"] = PRICES
    model.usage = {
        "prompt_tokens": 1500,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 500},
    }
    client = start(**config).connect()
    key = client.inbound("ann")["sessionKey"]
    usage = json.loads(site.export(key)[-1])["message"]["usage"]
    assert (usage["input"], usage["cacheRead"], usage["totalTokens"]) == (1000, 500, 1520)
    assert usage["cost"]["total"] == 0.00345
    time.sleep(0.002)
    client.call("sessions.create", parentSessionKey=key, fork=True)
    assert rows(site, "--by", "person") == [("irc:ann", 1000, 20, 0.00345)]
    client.call("sessions.compact", key=key)
    assert rows(site) == [(key, 2000, 40, 0.0069)]


def test_a_rewound_session_s_calls_count_once_and_a_negative_price_is_none(site):
    prices = {"models": [{"id": "big", "cost": {"input": -1_000_000}}]}
    site.configure(models={"providers": {"acme": prices}})
    lines = joined(exchange("a", site.now, 100))
    site.add("main", [], previousSessionId="first")
    site.add("other", [])
    for name in ("first", "id0", "id1"):
        site.write(f"{name}.jsonl", lines)
    assert rows(site) == [(MAIN, 100, 10, 0), ("agent:main:other", 100, 10, 0)]


def test_archives_and_orphans_count_before_an_import_as_after_it(site):
    site.add("main")
    for name in ("orphan.jsonl", "id0.jsonl.reset.2026-01-02T03-04-05.000Z"):
        site.write(name, joined(exchange(name, site.now, 100)))
    expected = [("main", 200, 20, 0)]
    assert rows(site, "--by", "agent") == rows(site.imported(), "--by", "agent") == expected
