import json
import os
import random
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

from bench import sides
from openclaw.errors import InvalidInputError
from openclaw.sessions.cron.jobs import Expression


def ms(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1000


@pytest.mark.parametrize(
    ("expression", "zone", "now", "due"),
    [
        ("@daily", "UTC", "2030-01-01T08:00Z", "2030-01-02T00:00Z"),
        (" @Weekly ", "UTC", "2030-01-01T08:00Z", "2030-01-06T00:00Z"),
        ("0 9 * * sat-sun", "UTC", "2030-01-05T09:00Z", "2030-01-06T09:00Z"),
        ("0 9 15 * MON", "UTC", "2030-01-01T00:00Z", "2030-01-07T09:00Z"),
        ("0 9 */10 * MON", "UTC", "2030-01-01T10:00Z", "2030-01-07T09:00Z"),
        ("30 0 9 * * *", "UTC", "2030-01-01T09:00Z", "2030-01-01T09:00:30Z"),
        # From 02:00 to 03:00 comes twice in this night, and not at all in the one after it.
        ("30 2 * * *", "Europe/Paris", "2030-10-27T00:30Z", "2030-10-28T01:30Z"),
        ("30 2 * * *", "Europe/Paris", "2030-10-27T01:10Z", "2030-10-28T01:30Z"),
        ("30 2 * * *", "Europe/Paris", "2030-03-31T00:00Z", "2030-03-31T01:00Z"),
    ],
)
def test_the_next_time(expression, zone, now, due):
    assert Expression(expression, zone).first_after(ms(now)) == ms(due)


@pytest.mark.parametrize(
    "text", ["", "@reboot", "0 9 * *", "0 9 ? * MON", "5/10 * * * *", "61 * * * *"]
)
def test_what_could_mean_something_else_is_refused(text):
    with pytest.raises(InvalidInputError, match="no cron expression"):
        Expression(text, "UTC").first_after(ms("2030-01-01T00:00Z"))


FIELDS = [
    ["*", "0", "5,35", "*/7", "10-20/5"],
    ["*", "9", "0-5", "*/6", "8,20"],
    [
        "*",
        "*",
        "1",
        "15,28",
        "2-26/6",
        "1-7",
        "L",
    ],  # On its way to a 31st of February, croner skips days.
    ["*", "*", "JAN", "3-9", "*/3", "nov-dec"],
    ["*", "*", "0", "7", "MON-FRI", "SAT-SUN", "6-7", "sun-tue", "*/2", "1,3", "FRI#2", "5L"],
]


@pytest.mark.skipif("OPENCLAW_PEERS" not in os.environ, reason="set OPENCLAW_PEERS")
def test_an_expression_means_what_it_means_to_nodes_library(tmp_path):
    rng, side = random.Random(1), sides.node("2026.9.6", tmp_path)
    cases = [
        [" ".join(map(rng.choice, FIELDS)), ms("2030-01-01T00:00Z") + rng.randrange(3 * 10**10)]
        for _ in range(2000)
    ]
    library = next(Path(os.environ["OPENCLAW_PEERS"], "2026.9.6").rglob("node_modules/croner"))
    script = f"""const {{Cron}} = require({json.dumps(str(library))});
        const next = ([text, at]) => +new Cron(text, {{timezone: "Asia/Kolkata"}}).nextRun(new Date(at));
        console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0)).map(next)))"""
    command, env = [side.command[0], "-e", script], side.env(tmp_path)
    run = subprocess.run(
        command, input=json.dumps(cases).encode(), env=env, capture_output=True, check=True
    )
    ours = [Expression(text, "Asia/Kolkata").first_after(at) for text, at in cases]
    differing = zip(cases, ours, json.loads(run.stdout), strict=True)
    assert [each for each in differing if each[1] != each[2]] == []
