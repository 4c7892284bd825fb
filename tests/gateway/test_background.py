import re
from datetime import datetime
from pathlib import Path

import pytest

from openclaw.sessions.cron.jobs import At, CronJob, CronState, Every, Expression, SystemEvent
from tests.gateway.test_turns import OWNER, said, write_workspace
from tests.serving import eventually

HOOKS = {"hooks": {"enabled": True, "token": "hook-token"}}


def ms(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1000


@pytest.mark.parametrize(
    ("schedule", "now", "due"),
    [
        (Expression("0 9 * * *", "Europe/Paris"), "2030-03-30T08:00Z", "2030-03-31T07:00Z"),
        (Expression("0 9 * * MON", "Asia/Tokyo"), "2030-01-01T00:00Z", "2030-01-07T00:00Z"),
        (Every(3_600_000, ms("2030-01-01T00:15Z")), "2030-01-05T03:15Z", "2030-01-05T04:15Z"),
    ],
)
def test_when_a_job_is_due(schedule, now, due):
    assert schedule.first_after(ms(now)) == ms(due)


NINE = Expression("0 9 * * *", "UTC")
AHEAD = ms("2031-01-01T08:30Z")


@pytest.mark.parametrize(
    ("schedule", "state", "due"),
    [
        (NINE, CronState(ms("2031-01-01T09:00Z")), "2030-01-01T09:00Z"),
        (NINE, CronState(ms("2030-01-02T09:00Z")), "2030-01-02T09:00Z"),
        (NINE, CronState(ms("2029-01-02T09:00Z")), "2029-01-02T09:00Z"),
        (Every(3_600_000, AHEAD), CronState(AHEAD + 3_600_000), "2030-01-01T09:30Z"),
        (Every(1000, ms("2032-01-01")), CronState(ms("2032-01-01")), None),
        (At("2030-02-01T00:00Z"), CronState(None, AHEAD), "2030-02-01T00:00Z"),
        (At("2030-01-01T09:00Z"), CronState(None, ms("2030-01-01T09:00Z")), None),
    ],
)
def test_a_time_that_a_wrong_clock_stored_is_corrected(schedule, state, due):
    job = CronJob(name="j", schedule=schedule, session_target="main", payload=SystemEvent("x"))
    job.state, job.created_at_ms = state, AHEAD
    assert job.due_at(ms("2030-01-01T08:59Z")) == (ms(due) if due else state.next_run_at_ms)


@pytest.mark.parametrize("jump", ["+365d", "-365d"])
def test_schedules_go_on_through_a_jump_of_the_clock(
    start, site, model, monkeypatch, tmp_path, jump
):
    if not (library := next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)):
        pytest.skip("libfaketime is not installed")

    def set_clock(offset):
        (tmp_path / "next").write_text(offset)
        (tmp_path / "next").rename(tmp_path / "clock")

    set_clock("+0")
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("FAKETIME_TIMESTAMP_FILE", str(tmp_path / "clock"))
    monkeypatch.setenv("FAKETIME_NO_CACHE", "1")
    monkeypatch.setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    write_workspace(site, HEARTBEAT="- check the oven")
    client = start(**model.config(heartbeat={"every": "1s"}), **OWNER).connect()
    client.inbound("boss")
    job = {
        "name": "j",
        "sessionTarget": "isolated",
        "payload": {"kind": "agentTurn", "message": "x"},
    }
    often, daily = (
        client.call("cron.add", schedule={"kind": "every", "everyMs": every}, **job)["id"]
        for every in (1000, 86_400_000)
    )

    def counts():
        beats = sum("check the oven" in str(request) for request in model.requests)
        return client.call("cron.runs", id=often)["total"], beats

    for offset in (jump, "+0"):
        set_clock(offset)
        before = counts()
        eventually(lambda before=before: all(map(int.__lt__, before, counts())))
    assert client.call("cron.runs", id=daily)["total"] == 0


def test_a_job_outlasts_a_restart_runs_afresh_and_replies_through_the_outbox(start, site, model):
    first = start(**model.config(), **OWNER)
    first.connect().inbound("boss")
    job = site.ok(
        "cron", "add", "--name", "news", "--every", "1s", "--message", "sum up", "--json"
    ).json["id"]
    first.process.terminate()
    first.process.wait()
    client = start().connect()
    letters = [client.event("outbound", to="boss", text="re: sum up") for _ in "12"]
    assert letters[0]["sessionKey"] != letters[1]["sessionKey"]
    assert len(model.requests[-1]) == 2
    assert client.keys(search="cron") == [f"agent:main:cron:{job}"]
    eventually(lambda: "ok     re: sum up" in site.ok("cron", "runs", job).out)
    assert "news" in site.ok("cron", "list").out
    site.ok("cron", "remove", job)
    site.fails("cron", "run", job, saying="no cron job")
    site.fails("cron", "add", "--name", "x", "--cron", "soon", "--message", "x", saying="expr")
    site.fails("cron", "add", "--name", "x", "--every", "often", "--message", "x", saying="--every")


def test_a_hook_runs_once_in_its_own_session_without_the_memory(start, site, model):
    write_workspace(site, MEMORY="the safe code")
    gateway = start(**model.config(), **OWNER, **HOOKS)
    client = gateway.connect()
    client.inbound("boss")
    for _ in "12":
        status, _ = gateway.http(
            "POST",
            "/hooks/agent",
            {"message": "new mail"},
            token="hook-token",
            **{"Idempotency-Key": "1"},
        )
        assert status == 200
    assert client.event("outbound", text="re: new mail")["sessionKey"].startswith(
        "agent:main:hook:"
    )
    assert (len(model.requests), "safe code" in model.last_prompt()) == (2, False)
    assert gateway.http("GET", "/metrics", token="hook-token")[0] == 401


def test_a_heartbeat_speaks_up_only_with_something_to_say(start, site, model):
    client = start(**model.config(heartbeat={"every": "1s"}), **OWNER).connect()
    assert said(client.inbound("boss", "hi")) == ["re: hi"]
    model.answer = lambda handler, messages: handler.say(
        "Fire!" if "smoke" in messages[-1]["content"] else "HEARTBEAT_OK"
    )
    write_workspace(site, HEARTBEAT="- check the oven")
    client.event("chat", state="final", sessionKey="agent:main:main:heartbeat")
    assert "check the oven" in model.last_prompt()
    client.call("wake", mode="now", text="smoke")
    assert client.event("outbound")["text"] == "Fire!"
    assert client.history("main") == ["hi", "re: hi"]


def test_a_notice_outlasts_a_failed_turn_and_a_busy_heartbeat(start, model):
    client = start(**model.config(), **OWNER).connect()
    client.inbound("boss")
    model.answer = lambda handler, _: handler.refuse(400)
    client.call("wake", mode="now", text="pills")
    client.event("chat", state="error")
    model.answer = lambda handler, messages: (model.go.wait(20), model.echo(handler, messages))
    for text in ("tea", "bins"):
        client.call("wake", mode="now", text=text)
    model.go.set()
    told = [client.event("outbound")["text"] for _ in "12"]
    assert [re.findall("System: (.*)", each) for each in told] == [["pills", "tea"], ["bins"]]


@pytest.mark.parametrize("mode", ["collect", "interrupt"])
def test_hooks_that_share_a_session_each_get_a_turn(start, model, mode):
    hooks = HOOKS["hooks"] | {"defaultSessionKey": "hook:all"}
    gateway = start(**model.config(), hooks=hooks, messages={"queue": {"mode": mode}})
    for text in ("hold", "a", "b"):
        gateway.http("POST", "/hooks/agent", {"message": text}, token="hook-token")
    model.go.set()
    client = gateway.connect()
    eventually(lambda: client.history("hook:all") == ["hold", "half", "a", "re: a", "b", "re: b"])
