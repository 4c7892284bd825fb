"""Finished runs go before people do, and an undone cleanup stays undone."""

import pytest

import openclaw
from openclaw.config import loading
from openclaw.config.paths import Paths
from openclaw.maintenance.jobs import BackgroundCleanupJob, JobContext
from tests.support import MAIN


def in_background(site):
    config = loading.load(Paths.find(site.env), site.env)
    return BackgroundCleanupJob(site.location, (), False).perform(JobContext(config, print))


def reasons(site):
    return {each["key"].removeprefix("agent:main:"): each["reason"] for each in site.removed()}


def test_finished_runs_make_room_before_any_person_does(site):
    site.add("irc:direct:old", days_old=9)
    site.add("irc:direct:new", days_old=8, status="done")
    site.add("cron:j:run:unknown", days_old=10)
    for number, status in enumerate(["done", "failed", "killed"]):
        site.add(f"cron:j:run:{status}", days_old=0.1 + number / 10, status=status)
    site.add("subagent:a", days_old=0.01, status="done")
    site.imported().retain(maxEntries=4)
    assert site.cleanup()["finishedRuns"] == 3
    runs = {f"cron:j:run:{status}": "prune-finished-run" for status in ("done", "failed", "killed")}
    assert reasons(site) == runs
    site.retain(maxEntries=2)
    site.cleanup()
    assert reasons(site) == runs | {
        "subagent:a": "prune-finished-run",
        "cron:j:run:unknown": "cap-overflow",
    }


@pytest.mark.parametrize(
    ("retention", "gone"), [(None, 1), ("1h", 2), (1, 2), ("3d", 0), (False, 0)]
)
def test_cron_session_retention(site, retention, gone):
    site.add("cron:j", days_old=2, status="done")
    site.add("cron:j:run:1", days_old=2, status="done")
    site.add("cron:j:run:2", days_old=0.5, status="done")
    site.add("cron:j:run:3", days_old=2)
    site.imported().configure(cron={} if retention is None else {"sessionRetention": retention})
    assert in_background(site).packed == len(site.removed()) == gone


def test_a_rule_applies_to_groups_and_threads(site):
    for rest in ("irc:group:a", "irc:direct:a:thread:1", "slack:group:a"):
        site.add(rest, days_old=60)
    site.imported().retain(rules=[{"match": "*:irc:*", "pruneAfter": "7d"}])
    site.cleanup()
    assert site.keys() == ["agent:main:slack:group:a"]


def test_fix_missing_spares_a_session_with_earlier_generations(site):
    site.add("was-reset")
    site.add("empty", [])
    with openclaw.open(site.imported().state) as sessions:
        sessions.reset("was-reset")
    site.cleanup("--fix-missing")
    assert reasons(site) == {"empty": "prune-missing"}


def test_the_background_leaves_restored_sessions_alone_and_outside_the_cap(site):
    for number in range(40):
        site.add(f"hook:{number}", days_old=40)
    site.add("irc:direct:a")
    site.imported().retain(maxEntries=2)
    site.cleanup()
    site.ok("sessions", "restore", "--last")
    assert in_background(site).packed == 0
    assert site.holds_everything()
    assert site.cleanup()["packed"] == 40


def test_last_is_the_operator_s_cleanup_and_an_id_names_any(site):
    site.add("hook:by-operator", days_old=40)
    first = site.imported().cleanup()["cleanupId"]
    site.add("hook:by-gateway", days_old=40)
    in_background(site.imported())
    gateway, operator = site.removed()
    assert (operator["cleanupId"], operator["background"]) == (first, False)
    assert (gateway["reason"], gateway["background"]) == ("prune-stale", True)
    site.ok("sessions", "restore", "--last")
    assert site.keys() == [operator["key"]]
    site.fails("sessions", "restore", "--last", saying="--cleanup")
    site.fails("sessions", "restore", "--cleanup", first, saying="is left")
    site.fails("sessions", "restore", "--cleanup", "last one", saying="no cleanup's id")
    site.ok("sessions", "restore", "--cleanup", gateway["cleanupId"].upper())
    assert site.holds_everything()


def test_one_of_several_removed_records_comes_back_alone(site):
    with openclaw.open(site.state) as sessions:
        ids = []
        for text in ("first", "second", "third"):
            ids.append(sessions.append("a", {"role": "user", "content": text}))
            sessions.delete("a")
        sessions.restore("a", session_id=ids[1])
        assert [each["content"] for each in sessions.history("a")] == ["second"]
    assert {each["sessionId"] for each in site.removed()} == {ids[0], ids[2]}


def test_a_label_stays_unique_when_its_holder_was_restored_meanwhile(site):
    site.add("main")
    for rest, days_old in (("a", 2), ("b", 1)):
        site.add(rest, days_old=days_old, label="trip")
    site.imported().ok("sessions", "delete", "b", "--yes")
    site.ok("sessions", "delete", "a", "--yes")
    site.ok("sessions", "restore", "b")
    site.ok("sessions", "restore", "a")
    assert len({row["label"] for row in site.rows() if row["key"] != MAIN}) == 2


def test_an_import_takes_no_label_from_a_session_that_is_here(site):
    site.add("a", label="trip")
    site.imported().entries.clear()
    site.add("b", label="trip")
    labels = {row["key"]: row["label"] for row in site.imported().rows()}
    assert labels["agent:main:a"] == "trip" != labels["agent:main:b"]
