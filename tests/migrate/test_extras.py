"""Node's cron jobs, approved senders and Telegram offset come in once, beside its sessions."""

import json
from contextlib import closing

import apsw

from tests.serving import dm
from tests.support import contents

TURN = {"kind": "agentTurn", "message": "report"}
DAILY = {"kind": "cron", "expr": "0 9 * * *", "tz": "Europe/Paris"}
SCHEMA = """
CREATE TABLE cron_jobs (job_id, enabled, job_json, state_json);
CREATE TABLE channel_pairing_allow_entries (channel_key, account_id, entry);
CREATE TABLE plugin_state_entries (plugin_id, namespace, entry_key, value_json);
"""


def job(name, **fields):
    return {"id": name, "name": name, "schedule": DAILY, "payload": TURN, **fields}


def write(site, name, text):
    (path := site.state / name).parent.mkdir(exist_ok=True)
    path.write_text(text)


def shared_database(site):
    (site.state / "state").mkdir()
    db = apsw.Connection(str(site.state / "state/openclaw.sqlite"))
    db.execute(SCHEMA)
    return closing(db)


def test_jobs_come_in_once_and_those_that_cannot_run_are_named(site, start, model):
    site.configure(**model.config())
    jobs = [
        job("news", payload=TURN | {"channel": "telegram", "to": "tg:5"}),
        job("off", enabled=False),
        job("off", enabled="no", schedule={"kind": "every", "everyMs": "60000"}),
        job("past", schedule={"kind": "at", "atMs": 1_700_000_000_000}),
        job("shell", payload={"kind": "command", "argv": ["ls"]}),
        job("hooked", delivery={"mode": "webhook", "to": "https://example.com"}),
        job("dreams", declarationKey="memory-core:memory-dreaming-promotion"),
        job("stranger", agentId="gone"),
        job("both") | {"name": "the older copy"},
    ]
    write(site, "cron/jobs.json", "\ufeff// my jobs\r\n" + json.dumps({"version": 1, "jobs": jobs}))
    with shared_database(site) as db:
        rows = [("both", 1, json.dumps(job("both"))), ("paused", 0, json.dumps(job("paused")))]
        db.executemany("INSERT INTO cron_jobs VALUES (?, ?, ?, '{}')", rows)
    before = contents(site.state)
    assert "To import: 10 cron jobs, 2 enabled" in site.ok("doctor").out
    assert contents(site.state) == before

    report = site.ok("doctor", "--fix").out
    assert all(
        f"disabled: {name!r}" in report
        for name in ("past", "shell", "hooked", "dreams", "stranger")
    )
    served = start()
    client = served.connect()
    enabled = {
        each["name"]: each for each in client.call("cron.list", includeDisabled=False)["jobs"]
    }
    assert set(enabled) == {"news", "both"}
    assert enabled["news"]["delivery"] == {"mode": "announce", "channel": "telegram", "to": "tg:5"}
    site.fails("cron", "enable", "shell", saying="cannot run here")
    site.fails("cron", "enable", "past", saying="no time in the future")
    site.ok("cron", "remove", "news")
    site.ok("cron", "disable", "both")
    served.stop()

    assert "cron job" not in site.ok("doctor", "--fix").out
    listed = start().connect().call("cron.list")["jobs"]
    assert (len(listed), any(each["enabled"] for each in listed), model.requests) == (9, False, [])


def test_approved_senders_come_in_and_stay_revoked(site, start):
    site.configure(channels={"telegram": {"bridge": False}, "nextcloud-talk": {}})
    write(site, "credentials/nextcloud-talk-work-allowFrom.json", '{"allowFrom": ["Ann", "*"]}')
    with shared_database(site) as db:
        db.execute("INSERT INTO channel_pairing_allow_entries VALUES ('telegram', 'default', '5')")
    served = start()
    client = served.connect()
    client.inbound("5", channel="telegram", reply=False)
    client.inbound("ann", channel="nextcloud-talk", accountId="work", reply=False)
    client.refused("inbound.send", **dm("bob", channel="nextcloud-talk", accountId="work"))
    site.ok("pairing", "revoke", "telegram", "5")
    served.stop()
    start().connect().refused("inbound.send", **dm("5", channel="telegram"))


def test_a_broken_file_is_named_and_the_rest_comes_in(site):
    key = site.add("main")
    write(site, "cron/jobs.json", '{"jobs": [')
    site.fails("doctor", "--fix", saying="jobs.json is not JSON")
    assert site.keys() == [key]
    write(site, "cron/jobs.json", json.dumps({"jobs": [job("news")]}))
    assert "Imported: 1 cron job," in site.ok("doctor", "--fix").out
