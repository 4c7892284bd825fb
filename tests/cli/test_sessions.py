import os
import pty
import re
import subprocess
import sys

import pytest

from bench.generate import Shape, generate
from openclaw.cli import cells
from tests.support import IMPORT, MAIN, contents

HOSTILE = "\x1b[2J\x07\x9b\u202e\r"


@pytest.fixture(params=["in place", "imported"])
def ready(request, site):
    return site.imported if request.param == "imported" else lambda: site


def test_the_table(site, ready):
    site.configure(agents={"defaults": {"model": "local/small"}})
    site.add("main", days_old=1 / 24, totalTokens=1200, contextTokens=8000, thinkingLevel="high")
    site.add("telegram:group:-1001234567", days_old=3, abortedLastRun=True)
    assert ready().ok("sessions").out.splitlines()[2:] == [
        f"Kind        Key{' ' * 24}Age       Model          Runtime            Tokens (ctx %)       Flags",
        f"direct      {MAIN:27}1h ago    small          OpenClaw Default   1.2k/8.0k (15%)      think:high id:id0",
        "group       agent:main:teleg...234567  3d ago    small          OpenClaw Default   unknown/200k (?%)    aborted id:id1",
    ]


def test_ages_round_at_each_step():
    seconds = (29, 30, 3569, 3570, 47 * 3600, 47.5 * 3600)
    ages = [cells.age(int(each * 1000)) for each in seconds]
    assert ages == ["just now", "1m ago", "59m ago", "1h ago", "47h ago", "2d ago"]


def test_filters_and_counts(site, ready):
    keys = [site.add(f"cron:{n}", days_old=n) for n in range(4)]
    signal = site.add("signal:group:AbC", days_old=9)
    site.add("internal-session-effects:x")
    found = (
        ready()
        .ok("sessions", "--match", "Agent:*:cron:?", "--active", 3000, "--limit", 2, "--json")
        .json
    )
    assert ([row["key"] for row in found["sessions"]], found["totalCount"]) == (keys[:2], 3)
    assert (site.keys("--match", "*AbC"), site.keys("--match", "none")) == ([signal], [])
    assert site.keys() == [*keys, signal]


def test_flags_before_a_subcommand_reach_it_or_are_refused(site):
    site.configure(agents={"entries": {"main": {}, "work": {}}})
    site.add("old", days_old=40)
    site.imported()
    assert site.ok("sessions", "--agent", "work", "--json", "cleanup").json["agentId"] == "work"
    late = site.ok(
        "sessions", "--agent", "work", "cleanup", "--agent", "main", "--dry-run", "--json"
    )
    assert late.json["agentId"] == "main"
    assert site.ok("sessions", "--limit", "all", "list", "--json").json["limitApplied"] is None
    site.fails("sessions", "--match", "other", "cleanup", saying="--match")
    assert site.holds_everything()


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        ("sessions --limit 0", "--limit"),
        ("sessions --active 1.5", "--active"),
        ("sessions --agent nobody", "nobody"),
        ("sessions --agent= cleanup", "--agent"),
        ("sessions --store . cleanup", "directory"),
        ("sessions cleanup --agent main --all-agents", "--all-agents"),
        ("sessions cleanup --dryrun", "--dry-run"),
        ("sessions show nobody", "nobody"),
        ("sessions show old --generation 1", "--generation"),
        ("sessions export", "--session-key"),
        ("sessions restore", "--last"),
        ("sessions restore nobody", "nobody"),
        ("sessions delete old", "--yes"),
        ("sessions purge --older-than soon", "--older-than"),
        ("--profile ../x sessions", "--profile"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(site, arguments, saying):
    site.add("old", days_old=40)
    before = contents(site.imported().state)
    assert site.fails(*arguments.split(), saying=saying).status == 1
    assert contents(site.state) == before


def test_nothing_is_created_where_nothing_is(site):
    for arguments in ("sessions", "sessions cleanup", "sessions usage", "doctor --fix"):
        site.ok(*arguments.split())
    assert list(site.state.iterdir()) == []


def test_controls_never_reach_the_terminal(site):
    key = site.add(
        f"a{HOSTILE}b".lower(), [HOSTILE], days_old=40, label=HOSTILE + "x", model=HOSTILE
    )
    site.write("id0.jsonl", (site.sessions / "id0.jsonl").read_bytes() + b"torn")
    for arguments in (
        IMPORT,
        ["sessions"],
        ["sessions", "--json"],
        ["sessions", "show", key],
        ["sessions", "show", key + "?"],
        ["sessions", "export", "--format", "markdown", "--session-key", key],
        ["sessions", "usage"],
        ["sessions", "cleanup", "--dry-run"],
        ["sessions", "delete", key, "--yes"],
        ["sessions", "restore", "--list"],
    ):
        result = site.run(*arguments)
        assert re.search(r"\\x1b|\\u001b", result.out + result.err), arguments
        assert not (set(HOSTILE) - set("[2J")) & set(result.out + result.err), arguments


def test_the_dry_run_table_and_labels(site, ready):
    site.add("new", label="b")
    site.add("old", days_old=40, label="a")
    site.add("older", days_old=41)
    lines = [
        line.split() for line in ready().ok("sessions", "cleanup", "--dry-run").out.splitlines()
    ]
    assert [line[0] for line in lines[-9:-6]] == ["keep", "prune-stale", "prune-stale"]
    assert lines[-4:] == [
        ["a", "0", "1"],
        ["b", "1", "0"],
        ["(no", "label)", "0", "1"],
        ["Total", "1", "2"],
    ]


def test_show_and_markdown(site, ready):
    site.add("main", ["one", "two", "```\n![x](http://example.org/x.png)"])
    shown = ready().ok("sessions", "show", "main", "--tail", 2).out
    assert ("  one" in shown, "  two" in shown, "--tail" in shown) == (False, True, True)
    markdown = site.ok("sessions", "export", "--format", "markdown", "--session-key", "main").out
    assert "\n````text\n```\n![x](http://example.org/x.png)\n````\n" in markdown
    assert markdown.index("one") < markdown.index("two")


def test_archive_unarchive_and_delete(site):
    site.add("main")
    key = site.add("dm", pinnedAt=1)
    site.imported()

    def statuses(*arguments):
        result = site.run("sessions", *arguments, "--json")
        assert result.status == (not result.json["ok"])
        return [each["status"] for each in result.json["results"]]

    assert statuses("archive", "dm", "--dry-run") == ["would_archive"]
    assert statuses("archive", "nobody", "main", "dm") == ["not_found", "failed", "archived"]
    assert statuses("archive", key) == ["already_archived"]
    assert statuses("unarchive", "--match", "*") == ["unarchived", "not_archived"]
    assert statuses("delete", "--match", "*", "--yes") == ["deleted", "failed"]
    site.fails("sessions", "show", key, saying="restore --list")
    site.ok("sessions", "restore", key)
    assert site.holds_everything()


@pytest.mark.parametrize("arguments", ["sessions --limit all --json", "sessions export --match *"])
def test_a_closed_pipe_is_no_error(site, arguments):
    generate(Shape(600, 2), site.state, seed=1)
    with site.spawn(*arguments.split(), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_an_import_shows_progress_on_a_terminal(site):
    site.add("main")
    reader, writer = pty.openpty()
    assert site.spawn("doctor", "--fix", stderr=writer).wait() == 0
    shown = os.read(reader, 65536)
    os.close(reader)
    os.close(writer)
    assert re.search(rb"Importing main.*100%", shown)


def modules_loaded_by(site, words):
    site.add("main")
    command = [sys.executable, "-X", "importtime", "-m", "openclaw", *words.split()]
    run = subprocess.run(
        command, env=os.environ | site.imported().env, capture_output=True, check=True
    )
    loaded = {line.rpartition(b"|")[2].strip().decode() for line in run.stderr.splitlines()}
    assert "_fastcore.keys" in loaded
    return loaded


def test_a_list_loads_only_what_it_needs(site):
    assert not modules_loaded_by(site, "sessions --json") & {
        "asyncio",
        "hashlib",
        "pyjson5",
        "dotenv",
        "openclaw.migrate.legacy.source",
    }


@pytest.mark.parametrize(
    "words", ["sessions cleanup --enforce", "sessions search x", "doctor --session-sqlite import"]
)
def test_a_job_on_files_loads_nothing_for_the_network(site, words):
    assert not modules_loaded_by(site, words) & {"asyncio", "ssl", "urllib.request"}


def test_the_list_of_removed_sessions_has_its_headings(site):
    site.add("hook:a", days_old=60)
    site.imported().cleanup()
    heading = site.ok("sessions", "restore", "--list").out.splitlines()[0]
    assert heading.split() == ["Reason", "Removed", "Cleanup", "Events", "Id", "Key"]
