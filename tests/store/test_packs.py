import json

import pytest

from openclaw import clock
from openclaw.engine.opening import for_writing
from openclaw.maintenance import directory
from openclaw.store.chunks import zstd
from openclaw.store.packing import move_to_pack
from openclaw.store.packs import reasons
from openclaw.store.packs.checking import PackChecker
from openclaw.store.packs.format import Packed
from tests import writing
from tests.support import DAY, MAIN, entry, message


def test_a_pack_is_plain_jsonl_to_any_zstd_reader(site):
    key = site.add("hook:old", days_old=40, label="errand", skillsSnapshot={"prompt": "p" * 900})
    site.imported().cleanup()
    lines = zstd.decompress(site.packs()[0].read_bytes()).splitlines()
    records = list(map(json.loads, lines))
    assert set(site.lines[key]) <= set(lines)
    assert [each["key"] for each in records if each.get("type") == "pack.record"] == [key]
    assert {"skillsSnapshot": {"prompt": "p" * 900}} in records


def test_the_index_is_rebuilt_from_the_packs(site):
    site.add("hook:old", days_old=40)
    site.imported().cleanup()
    site.database.unlink()
    site.ok("sessions", "restore", "--last")
    assert site.holds_everything()


def test_small_packs_are_merged(site):
    keys = [site.add(f"hook:{n}") for n in range(40)]
    site.imported()
    for key in keys:
        site.ok("sessions", "delete", key, "--yes")
    assert len(site.packs()) < 20
    site.ok("sessions", "restore", *keys)
    assert site.holds_everything()
    assert site.packs() == []


def test_a_row_written_while_it_is_packed_stays(site, location):
    busy, idle = site.add("hook:busy"), site.add("hook:idle")
    with for_writing(site.imported() and location, print) as store:
        late = [[message("late", "hello")]]
        columns = store.columns()
        stayed = move_to_pack(
            store,
            columns.ids,
            lambda _: reasons.STALE,
            revision=columns.revision,
            now=1,
            advance=lambda _: writing.append(store, busy, late.pop() if late else []),
        )
        assert stayed == [store.get(busy).id]
    assert [each["key"] for each in site.removed()] == [idle]
    assert site.export(busy)[-1] == message("late", "hello")


def test_a_lost_or_damaged_pack_is_named(site):
    site.add("main")
    key = site.add("hook:old", days_old=40)
    site.imported().cleanup()
    (pack,) = site.packs()
    whole = pack.read_bytes()
    pack.write_bytes(whole[: len(whole) // 2])
    site.fails("sessions", "restore", key, saying=pack.name)
    pack.unlink()
    site.fails("sessions", "show", key, saying=pack.name)
    assert pack.name in site.ok("sessions", "cleanup").err
    assert site.keys() == [MAIN]
    pack.write_bytes(whole)
    site.ok("sessions", "restore", key)
    assert site.holds_everything()


def test_a_changed_bit_is_found_or_changes_nothing(site):
    site.add("hook:old", days_old=40, skillsSnapshot={"prompt": "p" * 900})
    site.imported().cleanup()
    whole = site.packs()[0].read_bytes()
    trailer = whole.rindex(b'{"version"')

    def is_sound(data):
        checker = PackChecker()
        for start in range(0, len(data), 100):
            checker.feed(data[start : start + 100])
        return checker.is_sound()

    assert is_sound(whole)
    for at in range(len(whole)):
        data = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        if is_sound(data):
            assert zstd.decompress(data) == zstd.decompress(whole)
            assert at < trailer or b"checksum" not in data


@pytest.mark.parametrize(
    ("removals", "is_found"),
    [
        ([(reasons.DELETED, -1, 365), (reasons.CAPPED, 0, 0)], True),
        ([(reasons.DELETED, 365, 365), (reasons.CAPPED, 0, 0)], True),
        ([(reasons.DELETED, -1, -1), (reasons.CAPPED, -365, -365)], True),
        ([(reasons.CAPPED, -9, -5), (reasons.DELETED, -1, 0)], False),
        ([(reasons.CAPPED, -9, -5), (reasons.DELETED, -9, 0)], False),
    ],
)
def test_only_a_later_session_hides_an_evicted_one(store, removals, is_found):
    """A removal is its reason, and the days from now at which it was written and removed."""
    now = clock.now_ms()
    for number, (reason, written, removed) in enumerate(removals):
        writing.put(store, MAIN, entry(f"s{number}", now + written * DAY))
        session = store.session(MAIN)
        store.packs.add([Packed(session, reason, now + removed * DAY)])
        store.remove([session.id], None)
    assert bool(store.find(MAIN)) == is_found


def test_a_swept_file_that_vanishes_is_not_packed(site, location):
    site.add("main")
    site.imported()
    gone, _ = site.write("gone.jsonl", b"a"), site.write("kept.jsonl", b"b")
    with for_writing(location, print) as store:
        found = sorted(directory.scan(store), key=lambda file: file.name)
        gone.unlink()
        store.packs.add(directory.as_packed(location, file, 1) for file in found)
        assert [directory.remove_if_unchanged(location, file) for file in found] == [False, True]
        assert [record.key for record in store.pack_index.newest_first()] == ["kept.jsonl"]
