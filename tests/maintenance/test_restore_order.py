from contextlib import contextmanager

from openclaw.engine.opening import for_writing
from openclaw.engine.unpacking import unpack
from openclaw.store.opening import open_at
from openclaw.store.packing import move_to_pack
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from tests import writing
from tests.support import message


def test_a_session_revived_while_its_pack_is_rewritten_leaves_no_record(site, location):
    keys = [site.add(f"hook:{n}", days_old=40) for n in range(3)]
    site.imported().cleanup()

    @contextmanager
    def lease():
        with open_at(location) as gateway, gateway.transaction():
            if not gateway.get(keys[1]):
                record = gateway.packs.evicted(keys[1])
                unpack(gateway, [(record, gateway.packs.read(record).session)])
        yield

    with for_writing(location, print, lease) as store:
        store.packs.rewrite(store.pack_index.packs())
    assert sorted(each["key"] for each in site.removed()) == keys[::2]
    site.ok("sessions", "restore", "--last")
    assert site.holds_everything()


def test_the_newest_copy_becomes_live_wherever_it_is_packed(site, location):
    key = site.add("hook:a")
    site.lines[key].append(message("late", "hello"))
    with for_writing(site.imported() and location, print) as store:
        store.packs.add([Packed(store.session(key), reasons.CAPPED, 1)])
        writing.append(store, key, site.lines[key][-1:])
        writing.patch(store, key, {"updatedAt": site.now})
        move_to_pack(store, store.columns().ids, lambda _: reasons.CAPPED, revision=1 << 40, now=2)
        store.packs.rewrite(store.pack_index.packs())
    site.ok("sessions", "restore", "--match", "*")
    assert site.holds_everything()
