from contextlib import contextmanager

from openclaw.engine.opening import for_writing
from openclaw.maintenance.restoring import revive
from openclaw.store.packs import reasons
from openclaw.store.packs.format import Packed
from openclaw.store.packs.pack_store import PackStore
from openclaw.store.sqlite.store import open_store
from openclaw.store.types import Pace
from tests.support import message


def test_a_session_revived_while_its_pack_is_rewritten_leaves_no_record(site, location):
    keys = [site.add(f"hook:{n}", days_old=40) for n in range(3)]
    site.imported().cleanup()

    @contextmanager
    def turn():
        with open_store(str(site.database)) as store, PackStore(store, location) as gateway:
            revive(gateway, keys[1])
        yield

    with for_writing(location, print, Pace(10, 10, turn)) as shelf:
        shelf.rewrite(shelf.store.pack_index.packs())
    assert sorted(each["key"] for each in site.removed()) == keys[::2]
    site.ok("sessions", "restore", "--last")
    assert site.holds_everything()


def test_the_newest_copy_becomes_live_wherever_it_is_packed(site, location):
    key = site.add("hook:a")
    site.lines[key].append(message("late", "hello"))
    with for_writing(site.imported() and location, print) as shelf:
        store = shelf.store
        shelf.add([Packed(store.session(key), reasons.CAPPED, 1)])
        store.append(key, site.lines[key][-1:])
        store.patch(key, {"updatedAt": site.now})
        shelf.move_to_pack(store.columns().ids, lambda _: reasons.CAPPED, revision=1 << 40, now=2)
        shelf.rewrite(store.pack_index.packs())
    site.ok("sessions", "restore", "--match", "*")
    assert site.holds_everything()
