"""An import on several cores gives what an import on one core gives."""

import os
import re
import shutil
from unittest import mock

import pytest

from bench.generate import Shape, generate
from openclaw import clock, forking
from openclaw.migrate import verification
from openclaw.migrate.legacy import read_ahead, transcripts
from tests.support import IMPORT, Site, contents, joined, transcript


def outcome(site, workers):
    with mock.patch.object(forking, "worker_count", lambda: workers):
        (report,) = site.run(*IMPORT, "--json").json["targets"]
    shutil.rmtree(out := site.state.with_name("out"), ignore_errors=True)
    site.ok("sessions", "export", "--format", "legacy", "--output", out)
    found = [
        (each["code"], each.get("sessionKey")) for each in report["issues"] + report["notices"]
    ]
    removed = [each["sessionId"] for each in site.removed()]
    return sorted(found, key=str), removed, contents(out)


@pytest.fixture
def messy(site, monkeypatch):
    monkeypatch.setattr(read_ahead, "WORTHWHILE_BYTES", 0)
    monkeypatch.setattr(verification, "_PARALLEL_ROWS_MIN", 0)
    monkeypatch.setattr(transcripts, "_READ_AT_ONCE_BYTES_MAX", 3000)
    monkeypatch.setattr(clock, "now_ms", lambda: site.now)
    for number in range(120):
        site.add(f"hook:{number}", ["word " * 9 * number], previousSessionId=f"id{number + 1}")
    site.add("Hook:7", ["another spelling"], sessionId="twin", updatedAt=5)
    site.add("nested", children={"agent:main:inner": {"sessionId": "inner", "updatedAt": 1}})
    site.add("main", sessionFile="gone.jsonl", sessionId="gone", previousSessionId="old")
    (site.sessions / "gone.jsonl").unlink()
    site.write("old.jsonl", joined(transcript("old", ["before the reset"])))
    site.write("orphan.jsonl", joined(transcript("orphan", ["alone"])))
    site.write("id9.jsonl", joined(transcript("id9", ["torn"]))[:-9])
    site.write("id3.trajectory.jsonl", b'{"type":"session.started"}\n')
    return site


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text,
        lambda text: re.sub(r"\n\s*", "", text),
        lambda text: text.replace('"id60",', '"id60" oops,', 1),
        lambda text: text.replace('"agent:main:hook:80"', '// a note\n"agent:main:hook:80"'),
        lambda text: text.replace('"agent:main:hook:80"', '"agent:main:hook:20"'),
        lambda text: text[: len(text) // 2],
    ],
    ids=["sound", "minified", "damaged", "commented", "repeated", "cut"],
)
def test_workers_change_nothing(messy, tmp_path, spoil):
    index = messy.sessions / "sessions.json"
    index.write_text(spoil(index.read_text()))
    twin = Site(shutil.copytree(messy.state, tmp_path / "twin"))
    with mock.patch.object(os, "fork", wraps=os.fork) as fork:
        assert outcome(messy, 3) == outcome(twin, 0)
    assert fork.call_count == 6


def test_a_worker_that_dies_costs_nothing(tmp_path, monkeypatch):
    totals, site = generate(Shape(2000, 5), tmp_path / "s", seed=2), Site(tmp_path / "s")
    parent, attach = os.getpid(), transcripts.TranscriptReader.attach_current

    def dying(self, session, entry):
        if os.getpid() != parent and session.updated_at % 300 == 0:
            os._exit(1)
        attach(self, session, entry)

    monkeypatch.setattr(transcripts.TranscriptReader, "attach_current", dying)
    monkeypatch.setattr(forking, "worker_count", lambda: 2)
    site.imported()
    assert len(site.ok("sessions", "export", "--match", "*").raw.splitlines()) == totals["events"]
