"""Where a cron job's reply goes, and how a job is changed."""

from tests.gateway.test_turns import OWNER
from tests.serving import eventually

DAILY = {"kind": "cron", "expr": "@daily"}


def delivered(client, **job):
    """The channel, recipient and thread of a job's reply, or None if it was sent nowhere."""
    payload = {"kind": "agentTurn", "message": "report"} | job.pop("payload", {})
    added = client.call("cron.add", name="j", schedule=DAILY, payload=payload, **job)
    client.call("cron.run", id=added["id"])
    (run,) = eventually(lambda: client.call("cron.runs", id=added["id"])["entries"])
    if not run["delivered"]:
        return None
    item = client.event("outbound", sessionKey=run["sessionKey"])
    return item["channel"], item["to"], item.get("threadId")


def test_a_target_is_completed_from_the_last_chat_and_never_replaced(start, model):
    client = start(**model.config(), **OWNER).connect()
    assert delivered(client) is None
    client.inbound("boss")
    cases = [
        ({}, ("irc", "boss", None)),
        ({"delivery": {"channel": "irc"}}, ("irc", "boss", None)),
        ({"delivery": {"to": "ann"}}, ("irc", "ann", None)),
        ({"delivery": {"channel": "slack"}}, None),
        ({"delivery": {"accountId": "other"}}, None),
        ({"delivery": {"mode": "none"}}, None),
        (
            {"delivery": {"channel": "slack", "to": "channel:C1", "threadId": "1.5"}},
            ("slack", "C1", "1.5"),
        ),
        ({"delivery": {"to": "telegram:-100:topic:7"}}, ("telegram", "-100", "7")),
        ({"payload": {"channel": "telegram", "to": 55}}, ("telegram", "55", None)),
        ({"payload": {"deliver": False}}, None),
        ({"channel": "telegram", "to": "-5", "deliver": True}, ("telegram", "-5", None)),
        ({"deliver": "false"}, None),
        ({"delivery": "none"}, None),
    ]
    assert [(job, delivered(client, **job)) for job, _ in cases] == cases


def test_a_job_is_edited_disabled_and_enabled(start, site, model):
    start(**model.config())
    target = "--channel", "slack", "--to", "C1", "--thread-id", "1.5"
    job = site.ok(
        "cron", "add", "--name", "j", "--cron", "@daily", "--message", "x", *target, "--json"
    ).json
    edited = site.ok("cron", "edit", job["id"], "--to", "C2", "--name", "k", "--json").json
    delivery = {"mode": "announce", "channel": "slack", "to": "C2"}
    assert edited == job | {"name": "k", "delivery": delivery}
    site.fails("cron", "edit", job["id"], "--cron", "0 25 * * *", saying="no cron expression")
    site.fails(
        "cron", "edit", job["id"], "--at", "2020-01-01T00:00Z", saying="no time in the future"
    )
    site.ok("cron", "disable", job["id"])
    assert "never (disabled)" in site.ok("cron", "list").out
    assert site.ok("cron", "status", "--json").json["nextWakeAtMs"] is None
    assert site.ok("cron", "enable", job["id"], "--json").json == edited


def test_a_run_that_a_crash_has_cut_short_is_finished_and_recorded_once(start, model):
    served = start(**model.config())
    client, payload = served.connect(), {"kind": "agentTurn", "message": "hold"}
    job = client.call("cron.add", name="j", schedule=DAILY, payload=payload)["id"]
    client.call("cron.run", id=job)
    client.event("chat", state="delta")
    served.kill()
    model.answer = lambda handler, _: handler.say("done")
    client = start().connect()
    (run,) = eventually(lambda: client.call("cron.runs", id=job)["entries"])
    assert (run["status"], run["summary"]) == ("ok", "done")
