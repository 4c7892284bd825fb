"""Rules of the source that import-linter cannot state."""

import re
from collections import Counter
from pathlib import Path
from typing import get_args

import msgspec

import openclaw
from openclaw.engine.run_requests import RunRequest
from openclaw.gateway.peers import PeerMessage
from openclaw.sessions.entry import ActiveRun

ROOT = Path(openclaw.__file__).parent
SOURCES = {str(path.relative_to(ROOT)): path.read_text() for path in ROOT.rglob("*.py")}


def files_with(pattern, *, outside):
    found = (name for name, text in SOURCES.items() if re.search(pattern, text))
    return [name for name in found if not name.startswith(outside)]


def test_no_class_name_stands_twice():
    names = Counter(re.findall(r"(?m)^class (\w+)", "".join(SOURCES.values())))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_interface_takes_a_draft_from_a_batch():
    assert files_with(r"batch\.(find|peek|create)\(", outside=("engine/", "agent/")) == []


def test_only_the_store_reads_the_url_of_a_location():
    assert files_with(r"(location|target|origin)\.url\b", outside=("store/", "config/")) == []


def test_names_that_are_stored_or_sent_to_other_releases_stay():
    sent = {
        each.__struct_config__.tag: " ".join(each.__struct_encode_fields__)
        for each in get_args(PeerMessage)
    }
    assert sent == {
        "Changed": "row reason run_id",
        "Told": "name payload",
        "Posted": "",
        "Queued": "key ticket",
        "Due": "key ticket session_id notices riders",
        "Halted": "key run_id",
        "Disowned": "key",
        "Ended": "key run_id ending",
        "Announced": "key reason fields",
        "Rescheduled": "job_id",
    }
    assert msgspec.json.encode(ActiveRun(7, "r")) == b'{"home":7,"id":"r"}'
    assert " ".join(RunRequest.__struct_encode_fields__) == (
        "run_id agent_id text kind sender fields is_stopped is_private is_isolated is_background "
        "instructions model thinking timeout_ms route is_awaited is_uncapped receipt is_new "
        "watched home origin "
        "options is_continuation is_adopted cron_job tools cause"
    )
