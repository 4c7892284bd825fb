"""Damage a healthy store at random, and hold the import to its six rules."""

import json
import tempfile
from codecs import BOM_UTF8

from hypothesis import given
from hypothesis import strategies as st

from tests.support import IMPORT, Site, contents

MARKS = [b"\n", b'"', b"{", b"}", b"\\", b",", b":", b"\0", b"\xff", b"x", b" "]


@st.composite
def damaged(draw, data):
    """The bytes after one accident, and the span of the original that it touched."""
    start = draw(st.integers(0, len(data) - 1))
    stop = min(len(data), start + draw(st.integers(1, 400)))
    kind = draw(st.sampled_from(["truncate", "behead", "flip", "zero", "gap", "tear", "recode"]))
    if kind == "truncate":
        return data[:start], (start, len(data))
    if kind == "behead":
        return data[stop:], (0, stop)
    if kind == "flip":
        return data[:start] + draw(st.sampled_from(MARKS)) + data[start + 1 :], (start, start + 1)
    if kind == "zero":
        return data[:start] + bytes(stop - start) + data[stop:], (start, stop)
    if kind == "gap":
        return data[:start] + bytes(stop - start) + data[start:], (start, start)
    if kind == "tear":  # a write was cut short, and the next began at once
        stop = data.find(b"\n", start) + 1 or len(data)
        return data[:start] + data[stop:], (start, stop)
    forms = [BOM_UTF8 + data, data.replace(b"\n", b"\r\n"), data.decode().encode("utf-16")]
    return draw(st.sampled_from(forms)), (0, 0)


def untouched(data, record, span):
    start = data.index(record)
    return span[1] <= start or start + len(record) <= span[0]


def healthy(folder):
    site = Site(folder)
    for n in range(4):
        texts = [f'{n}.{m} says "hi" \\ {{"type":"message"}} 会话' for m in range(5)]
        nested = {"sessionId": "nested", "tools": [{"name": "x" * 600}]}
        site.add(f"hook:{n}", texts, label=f"é {n}", systemPromptReport=nested)
    return site


def check_originals(site, before):
    assert set(before.values()) <= set(contents(site.state).values())


@given(st.data())
def test_a_damaged_transcript(data):
    with tempfile.TemporaryDirectory() as folder:
        site, key = healthy(folder), "agent:main:hook:1"
        lines = list(site.lines[key])
        first, second = (data.draw(st.integers(0, len(lines) - 1)) for _ in range(2))
        shuffle = data.draw(st.sampled_from(["none", "reorder", "repeat"]))
        if shuffle == "reorder":
            lines[first], lines[second] = lines[second], lines[first]
        original = b"".join(line + b"\n" for line in lines)
        text, span = data.draw(damaged(original))
        if shuffle == "repeat":
            text, span = original + b"".join(line + b"\n" for line in lines[first:]), (0, 0)
        site.write("id1.jsonl", text)
        before = contents(site.state)

        result = site.run(*IMPORT)
        found = site.export(key)
        intact = [line for line in lines if untouched(original, line, span)]
        assert [line for line in found if line in intact] == intact
        assert len(set(found)) == len(found) <= len(lines)
        assert all("timestamp" in line.decode() or "message" in json.loads(line) for line in found)
        assert all(site.export(other) == site.lines[other] for other in site.lines if other != key)
        # Damage that leaves only whole lines cannot be seen; all else is named.
        if len(found) < len(lines) and text.strip() != b"\n".join(found):
            assert key in result.out
        if text != original and span == (0, 0) and b"\0" * 4 not in text and text[0]:
            assert result.status == 0
        check_originals(site, before)
        site.ok("sessions", "show", key)

        site.ok("doctor", "--session-sqlite", "restore")
        assert site.run(*IMPORT, "--json").json["totals"]["importedTranscriptEvents"] == 0


@given(st.data())
def test_a_damaged_index(data):
    with tempfile.TemporaryDirectory() as folder:
        site = healthy(folder)
        original = (site.sessions / "sessions.json").read_bytes()
        text, span = data.draw(damaged(original))
        site.write("sessions.json", text)
        before = contents(site.state)

        result = site.run(*IMPORT)
        entries = site.entries["main"].items()
        members = {
            k: json.dumps({k: v}, indent=2, ensure_ascii=False)[4:-2].encode() for k, v in entries
        }
        intact = [key for key, member in members.items() if untouched(original, member, span)]
        if not site.database.exists():
            assert (intact, result.status, contents(site.state)) == ([], 1, before)
            assert "sessions.json" in result.out
            return
        rows = {row["key"]: row for row in site.rows()}
        assert all(site.export(key) == site.lines[key] for key in intact)
        assert len(rows) <= len(members)
        # Every transcript is in one place: under a key, or in a pack and named.
        live = [site.export(key) for key in rows]
        packed = [each["sessionId"] for each in site.removed()]
        for key, entry in entries:
            assert live.count(site.lines[key]) + packed.count(entry["sessionId"]) == 1
        assert all(f"{session_id}.jsonl" in result.out for session_id in packed)
        check_originals(site, before)
