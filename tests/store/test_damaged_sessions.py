"""A changed byte in a pack or in a live transcript costs only the messages around it."""

import random
from contextlib import closing

import apsw
import pytest

import openclaw
from openclaw.store.intact import damaged_keys
from openclaw.store.opening import open_at
from tests.serving import serving

HURT, OTHER = "agent:main:irc:direct:ann", "agent:main:irc:direct:bob"
RECOVER = ("doctor", "--session-sqlite", "recover")


def fill(site, days_old):
    noise = random.Random(1)
    texts = [f"word{number} {noise.randbytes(70_000).hex()}" for number in range(3)]
    site.add("irc:direct:ann", texts, days_old, skillsSnapshot={"prompt": "p" * 900})
    site.add("irc:direct:bob", ["lisbon"], days_old)
    site.imported().cleanup()


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 255]) + data[at + 1 :]


def hits(site, word):
    return len(site.ok("sessions", "search", word, "--json").json["results"])


def check_it_is_named(site, name):
    backup = site.state.with_name("backup.tar.zst")
    assert HURT in site.fails("doctor", saying=name).out
    site.fails("backup", "create", "--output", backup, "--verify", saying=name)
    site.fails("backup", "verify", backup, saying=name)


def damage_pack(site, where):
    fill(site, 40)
    (pack,) = site.packs()
    whole = pack.read_bytes()
    at = len(whole) // 2 if where == "events" else whole.rindex(b"\x50\x2a\x4d\x18") - 20
    pack.write_bytes(flipped(whole, at))
    return pack, whole


@pytest.mark.parametrize(("where", "kept"), [("events", 1), ("manifest", 0)])
def test_a_person_goes_on_and_a_good_copy_brings_the_rest(site, where, kept):
    pack, whole = damage_pack(site, where)
    with serving(site) as gateway:
        client = gateway.connect()
        client.inbound("ann", "back", reply=False)
        assert client.history(HURT)[-1] == "back"
        assert pack.name in gateway.log.read_text()
    assert [hits(site, word) for word in ("back", "word0", "word1", "word2")] == [1, kept, 0, kept]
    with open_at(site.location) as store:
        assert list(damaged_keys(store)) == []
    site.cleanup()
    check_it_is_named(site, pack.name)
    pack.write_bytes(whole)
    site.ok("sessions", "restore", HURT)
    assert site.export(HURT, "--generation", 1) == site.lines[HURT]
    site.ok("doctor")


def test_a_restore_brings_what_is_intact_and_names_the_rest(site):
    pack, _ = damage_pack(site, "events")
    site.fails("sessions", "restore", HURT, OTHER, saying=pack.name)
    assert site.export(OTHER) == site.lines[OTHER]
    assert site.export(HURT) == [line for line in site.lines[HURT] if b"word1" not in line]
    site.fails(*RECOVER, saying=HURT)
    site.ok("doctor")


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize("where", ["chunk", "page", "tail"])
def test_a_damaged_live_transcript_stops_no_search(site, where, is_indexed):
    fill(site, 0)
    with openclaw.open(site.state) as sessions:
        sessions.append(HURT, {"role": "user", "content": "porto"})
    assert not is_indexed or hits(site, "word1") == hits(site, "porto") == 1
    with closing(apsw.Connection(str(site.database))) as db:
        db.execute("VACUUM")  # A free page would still have the text from the journal.
        query = "SELECT pageno FROM dbstat WHERE name = 'chunks' AND pagetype = 'overflow'"
        pages = db.execute(query).get
    data, start = site.database.read_bytes(), (pages[len(pages) // 2] - 1) * 4096
    at = {"chunk": start + 99, "page": start, "tail": data.find(b'"content":"porto"')}[where]
    site.database.write_bytes(flipped(data, at))
    with serving(site) as gateway:
        client = gateway.connect()
        client.inbound("cat", "faro", reply=False)
        assert hits(site, "faro") == hits(site, "lisbon") == hits(site, "word0") == 1
        assert hits(site, "porto" if where == "tail" else "word1") == 0
        assert not client.call("sessions.search", query="faro").get("indexing")
    if where != "page":
        check_it_is_named(site, site.database.name)
    site.fails(*RECOVER, saying=HURT)
    assert hits(site, "word2") == hits(site, "faro") == 1
