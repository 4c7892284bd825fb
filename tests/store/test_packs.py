import json

from openclaw.engine.opening import for_writing
from openclaw.store.chunks import zstd
from openclaw.store.packing import move_to_pack
from openclaw.store.packs import reasons
from tests import writing
from tests.support import MAIN, message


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
