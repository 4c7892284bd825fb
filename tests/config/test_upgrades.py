"""`doctor --fix` on a config of several files."""

import json

import pytest

from openclaw.config.document import Document
from openclaw.config.upgrades import upgrade

PAIRS = [
    ({"maintenance": {"pruneAfter": 0}}, {"maintenance": {"pruneAfter": "1d"}}),
    ({"idleMinutes": 30}, {"reset": {"mode": "daily", "atHour": 4}}),
    ({"idleMinutes": 30}, {"reset": {"atHour": 4}}),
    ({"idleMinutes": 30}, {"reset": {"idleMinutes": 5}}),
    ({"idleMinutes": 30}, {"idleMinutes": 5}),
    ({"maintenance": {"pruneDays": 3}}, {"maintenance": {"pruneAfter": "90d"}}),
    (
        {"threadBindings": {"spawnAcpSessions": True}},
        {"threadBindings": {"spawnSubagentSessions": False}},
    ),
]


@pytest.mark.parametrize(("own", "base"), PAIRS + [pair[::-1] for pair in PAIRS])
def test_includes_are_upgraded_as_one_file_would_be(site, own, base):
    (site.state / "base.json").write_text(json.dumps({"session": base}))
    site.configure(**{"$include": "base.json", "session": own})
    path = str(site.state / "openclaw.json")
    wanted = upgrade(Document(path).data)[0]
    site.ok("doctor", "--fix")
    assert Document(path).data == wanted
