"""What `maxDiskBytes`, `resetArchiveRetention` and `eraseAfter` destroy is what was counted."""

import random
from unittest import mock

import pytest

import openclaw
from openclaw import clock
from openclaw.store.opening import open_at
from tests.support import DAY, IMPORT, MAIN, files_holding

NOTHING = {"sessions": 0, "generations": 0, "files": 0}


def user(text):
    return {"role": "user", "content": text}


def ahead(days):
    return mock.patch.object(clock, "now_ms", return_value=clock.now_ms() + int(days * DAY))


def add_heavy(site, count, days_old):
    noise = random.Random(days_old)
    for number in range(count):
        site.add(f"hook:{days_old}-{number}", [noise.randbytes(50_000).hex()], days_old + number)


def test_a_wal_that_a_reader_keeps_large_does_not_count(site):
    site.add("hook:old", days_old=40)
    site.imported().cleanup()
    site.retain(maxDiskBytes="1mb")
    with open_at(site.location) as reader, reader.snapshot(), openclaw.open(site.state) as sessions:
        reader.get(MAIN)
        for number in range(200):
            sessions.append("main", user(str(number)))
        assert site.database.with_name(site.database.name + "-wal").stat().st_size > 2**20
        summary = site.cleanup()
    assert (summary["destroyed"], summary["diskBudget"]["overBudget"]) == (NOTHING, False)
    assert len(site.removed()) == 1


def test_a_budget_destroys_the_oldest_sessions_and_as_many_as_the_preview_says(site):
    add_heavy(site, 20, days_old=100)
    site.imported().cleanup()
    add_heavy(site, 20, days_old=40)
    site.imported().retain(maxDiskBytes="1mb")
    preview = site.cleanup("--dry-run")
    destroyed = preview["destroyed"]["sessions"]
    assert 20 < destroyed < 40
    assert (
        f"Destroyed for good: {destroyed} sessions"
        in site.ok("sessions", "cleanup", "--dry-run").out
    )
    done = site.cleanup("--preview", preview["previewId"])
    assert (done["destroyed"], done["packed"]) == (preview["destroyed"], preview["packed"])
    left = {each["key"] for each in site.removed()}
    assert left == {f"agent:main:hook:40-{number}" for number in range(40 - destroyed)}
    assert done["diskBudget"]["totalBytesAfter"] < 2**20


def test_a_preview_is_refused_once_the_settings_have_changed_or_more_would_go(site):
    site.add("hook:a", days_old=400)
    site.imported().retain(eraseAfter="365d")
    preview = site.cleanup("--dry-run")["previewId"]
    site.retain(eraseAfter="364d")
    site.fails("sessions", "cleanup", "--preview", preview, saying="settings")
    site.retain(eraseAfter="365d")
    site.fails("sessions", "cleanup", "--preview", preview, "--fix-missing", saying="options")
    site.add("hook:b", days_old=400)
    site.imported().fails("sessions", "cleanup", "--preview", preview, saying="more would be")
    site.fails("sessions", "cleanup", "--preview", "x", saying="dry run")
    with openclaw.open(site.state) as sessions, pytest.raises(openclaw.InvalidInputError):
        sessions.cleanup(preview_id=preview)
    assert len(site.keys()) == 2


@pytest.fixture
def aged(site):
    site.add("hook:packed", ["gone packed"], days_old=100)
    site.add("hook:restored", ["kept restored"], days_old=100)
    site.add("hook:young", ["kept young"], days_old=40)
    site.add("irc:group:g", ["gone group"], days_old=100)
    site.add("irc:direct:a:thread:1", ["gone thread"], days_old=100)
    site.add("irc:group:never", ["kept never"], days_old=100)
    site.add("hook:archived", ["kept archived"], days_old=100, archivedAt=1)
    site.add("hook:pinned", ["kept pinned"], days_old=100, pinnedAt=1)
    site.add("hook:running", ["kept running"], days_old=100, status="running")
    site.imported().cleanup()
    site.ok("sessions", "restore", "hook:restored")
    return site


def retain_90_days(site, **more):
    site.retain(eraseAfter="90d", rules=[{"match": "*:never", "pruneAfter": "never"}], **more)


def test_erase_after_erases_whole_sessions_wherever_they_are(aged):
    retain_90_days(aged)
    assert aged.cleanup("--dry-run")["destroyed"] == NOTHING | {"sessions": 3}
    assert files_holding(aged.state, "gone ")
    assert aged.cleanup()["destroyed"] == NOTHING | {"sessions": 3}
    assert files_holding(aged.state, "gone ") == []
    aged.ok("sessions", "restore", "--match", "*")
    assert len(aged.keys()) == 6
    aged.add("irc:group:g", ["gone group"], days_old=100)
    aged.run(*IMPORT)
    assert "agent:main:irc:group:g" not in aged.keys()


def test_erase_after_obeys_warn(aged):
    retain_90_days(aged, mode="warn")
    assert aged.cleanup()["destroyed"] == NOTHING
    assert aged.cleanup("--enforce")["destroyed"]["sessions"] == 3


@pytest.mark.parametrize("setting", ["eraseAfter", "resetArchiveRetention"])
def test_nothing_is_destroyed_until_a_jump_of_the_clock_has_stood_for_a_day(site, setting):
    site.add("hook:a", days_old=40)
    site.imported().retain(**{setting: "90d"})
    site.cleanup()
    for days in (365, 365.5, 0, 365):
        with ahead(days):
            summary = site.cleanup()
        assert (summary["destroyed"], bool(summary["warnings"])) == (NOTHING, bool(days))
    with ahead(366.1):
        assert site.cleanup()["destroyed"]["sessions"] == 1


def test_a_cleanup_that_runs_seldom_still_erases(site):
    site.add("irc:group:g")
    site.imported().retain(eraseAfter="7d")
    counts = []
    for days in (30, 60):
        with ahead(days):
            counts.append(site.cleanup()["destroyed"]["sessions"])
    assert counts == [0, 1]


def test_a_budget_does_not_destroy_what_only_a_jump_of_the_clock_has_packed(site):
    add_heavy(site, 10, days_old=1)
    site.imported().retain(maxDiskBytes="300kb")
    for days in (365, 0):
        with ahead(days):
            assert site.cleanup()["destroyed"] == NOTHING
    assert len(site.removed()) == 10


@pytest.mark.parametrize(
    "setting", [{"eraseAfter": "90d"}, {"maxDiskBytes": 1}, {"resetArchiveRetention": "1ms"}]
)
def test_a_restored_session_is_not_destroyed_even_once_it_is_packed_again(site, setting):
    site.add("hook:a", days_old=100)
    site.imported().cleanup()
    site.ok("sessions", "restore", "--last")
    site.retain(**setting)
    assert [site.cleanup()["destroyed"] for _ in range(2)] == [NOTHING, NOTHING]
    site.ok("sessions", "restore", "--last")
    assert site.holds_everything()


def test_no_store_changes_if_the_preview_of_one_is_stale(site):
    agents = {"list": [{"id": "main"}, {"id": "b"}]}
    site.configure(agents=agents, session={"maintenance": {"eraseAfter": "90d"}})
    site.add("hook:a", days_old=100)
    site.add("hook:a", days_old=40, agent="b")
    assert "will destroy for good: 1 session" in site.ok("doctor", "--fix").out
    assert site.ok("sessions", "cleanup", "--dry-run").out.endswith("a pack:\nagent:main:hook:a\n")
    ids = [each["previewId"] for each in site.cleanup("--all-agents", "--dry-run")["stores"]]
    cleanup = ("sessions", "cleanup", "--all-agents", "--preview")
    site.fails(*cleanup, ids[0], saying="nothing was done")
    assert len(site.keys("--all-agents")) == 2
    assert "restore --agent b --last" in site.ok(*cleanup, ",".join(ids)).out
    assert site.keys("--all-agents") == []
