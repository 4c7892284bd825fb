import time
from datetime import datetime

import pytest

from openclaw.agent import heartbeat
from openclaw.config import loading
from openclaw.config.paths import Paths
from openclaw.engine.rules import Rules
from openclaw.store.opening import open_at
from tests.gateway.test_turns import OWNER, write_workspace
from tests.serving import eventually


def rules_of(site, **defaults):
    site.configure(agents={"defaults": defaults})
    return Rules(loading.load(Paths.find(site.env), site.env))


@pytest.mark.parametrize(
    ("hours", "active"),
    [
        ({"start": "9:00", "end": "17:00"}, ["00:00", "07:59"]),
        ({"start": "22:00", "end": "06:00", "timezone": "UTC"}, ["00:00", "23:59"]),
        ({"start": "08:00", "end": "24:00", "timezone": "UTC"}, ["08:00", "23:59"]),
    ],
)
def test_active_hours(site, hours, active):
    rules = rules_of(site, userTimezone="Asia/Tokyo", heartbeat={"activeHours": hours})
    moments = {
        each: datetime.fromisoformat(f"2030-01-01T{each}Z")
        for each in ("00:00", "07:59", "08:00", "23:59")
    }
    found = [
        each
        for each, at in moments.items()
        if heartbeat.is_active(rules, "main", int(at.timestamp()) * 1000)
    ]
    assert found == active


@pytest.mark.parametrize(
    ("text", "has_tasks"),
    [
        ("\ufeff# HEARTBEAT.md\r\n\r\n```markdown\r\n# Keep this file empty\r\n```\r\n", False),
        ("---\ntitle: x\n---\n<!-- add\ntasks -->\n## Tasks\n- [ ]\n* \n***\n", False),
        ("## Tasks\n- [ ] water the plants\n", True),
    ],
)
def test_a_template_is_no_checklist(site, text, has_tasks):
    write_workspace(site, HEARTBEAT=text)
    assert bool(heartbeat.checklist(rules_of(site), "main")) == has_tasks


def test_an_alert_is_not_repeated_even_after_a_restart(start, site, model):
    served = start(**model.config(), **OWNER)
    served.connect().inbound("boss")
    write_workspace(site, HEARTBEAT="- check the oven")
    model.answer = lambda handler, _: handler.say("Fire!")
    for beats in (3, 5):
        served.stop()
        served = start(**model.config(heartbeat={"every": "1s"}), **OWNER)
        eventually(lambda beats=beats: len(model.requests) >= beats)
    model.answer = lambda handler, _: handler.say("Flood!")
    client = served.connect()
    assert [client.event("outbound")["text"] for _ in "12"] == ["Fire!", "Flood!"]


def test_the_interval_goes_on_over_a_restart(start, site, model):
    write_workspace(site, HEARTBEAT="- check the oven")
    served = start(**model.config(heartbeat={"every": "1h"}), **OWNER)
    served.connect().inbound("boss")
    time.sleep(0.6)
    served.stop()
    with open_at(site.location) as store:
        assert heartbeat.read_record(store, "main").beat_at
        store.set_state("heartbeat main", b'{"beat_at": %d}' % (site.now - 3_600_000))
    start()
    eventually(lambda: "check the oven" in model.last_prompt())
