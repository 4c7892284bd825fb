"""What `/metrics` says about turns and the work in the background."""

import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.serving import dm, eventually

ROOT = Path(__file__).parents[2]


def value(gateway, name, **labels):
    families = text_string_to_metric_families(gateway.http("GET", "/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return {(s.name, *sorted(s.labels.items())): s.value for s in samples}.get(
        (f"openclaw_{name}", *sorted(labels.items()))
    )


def test_turns_their_tokens_and_their_failures_are_counted(start, model):
    model.usage = {"prompt_tokens": 30, "completion_tokens": 4}
    gateway = start(**model.config())
    client = gateway.connect()
    assert value(gateway, "turns_total", agent="main", status="error") == 0
    client.inbound("ann", "hello")
    model.answer = lambda handler, _: handler.refuse(401)
    for _ in range(3):
        client.reply(client.send("inbound.send", **dm("ann", "hello")))
    assert value(gateway, "turns_total", agent="main", status="ok") == 1
    assert value(gateway, "turns_total", agent="main", status="error") == 3
    assert value(gateway, "turn_seconds_count", agent="main") == 4
    assert value(gateway, "provider_errors_total", provider="mock", status="401") == 3
    assert value(gateway, "tokens_total", provider="mock", model="one", kind="output") == 4


def test_the_queue_the_outbox_and_the_index_show_what_waits(start, model):
    gateway = start(**model.config(maxConcurrent=1))
    client = gateway.connect()
    for sender in ("ann", "bob", "cy"):
        client.send("inbound.send", **dm(sender, "hold"))
    eventually(lambda: value(gateway, "turns_queued") == 2)
    assert value(gateway, "turns_running") == 1
    model.go.set()
    job = client.call(
        "cron.add",
        name="news",
        schedule={"kind": "every", "everyMs": 3_600_000},
        sessionTarget="isolated",
        payload={"kind": "agentTurn", "message": "news"},
        delivery={"mode": "announce", "channel": "irc", "to": "ann"},
    )
    client.call("cron.run", id=job["id"])
    letter, account = client.event("outbound"), {"channel": "irc", "account": "default"}
    assert value(gateway, "index_lag_seconds", agent="main") > 0
    assert value(gateway, "outbox_replies", **account) == 1
    eventually(lambda: value(gateway, "outbox_oldest_seconds", **account) > 0)
    eventually(lambda: value(gateway, "cron_runs_total", status="ok") == 1)
    client.call("outbound.ack", id=letter["id"])
    assert value(gateway, "outbox_replies", **account) is None
    eventually(lambda: value(gateway, "index_lag_seconds", agent="main") == 0, 20)
    assert value(gateway, "turns_queued") == value(gateway, "turns_running") == 0


def test_the_sample_alerts_and_the_manual_name_the_metrics_that_exist(start):
    served = set(re.findall(r"# TYPE (openclaw_\w+)", start().http("GET", "/metrics")[1]))
    assert set(re.findall(r"openclaw_\w+", (ROOT / "deploy/alerts.yml").read_text())) <= served
    assert set(re.findall(r"openclaw_\w+", (ROOT / "docs/monitoring.md").read_text())) == served
