import os
import random
import resource
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import suppress

import apsw
from websockets.exceptions import ConnectionClosed

from tests.serving import dm, eventually, serving
from tests.support import DAY

KILLS = int(os.environ.get("KILLS", "5"))


def test_every_acknowledged_message_survives_kill_9_once_and_in_order(site):
    """KILLS=100 for the long form. Senders repeat what was not acknowledged, as a bridge does."""
    site.retain(maxEntries=3)  # so that packs are written and read back all the while
    acknowledged, pauses = defaultdict(int), random.Random(1)

    def send(client, peer):
        with suppress(ConnectionClosed, OSError):
            while True:
                numbers = range(acknowledged[peer], acknowledged[peer] + 4)
                messages = [
                    dm(peer, f"{n} " + "x" * 900, idempotencyKey=str(n), reply=False)
                    for n in numbers
                ]
                for request in [client.send("inbound.send", **each) for each in messages]:
                    assert client.reply(request)["ok"]
                    acknowledged[peer] += 1

    for _ in range(KILLS):
        with serving(site) as gateway:
            senders = [
                threading.Thread(target=send, args=(gateway.connect(), f"p{n}")) for n in range(6)
            ]
            for sender in senders:
                sender.start()
            time.sleep(pauses.uniform(0.05, 0.4))
            gateway.process.kill()
            for sender in senders:
                sender.join()
        for peer, total in acknowledged.items():
            stored = [
                line.partition(b'"content":"')[2].split()[0]
                for line in site.export(f"irc:direct:{peer}")[1:]
            ]
            assert list(map(int, stored)) == list(range(len(stored)))
            assert len(stored) >= total
    assert sum(acknowledged.values()) > 20 * KILLS


def test_sigterm_answers_what_it_has_taken(start, site):
    gateway = start()
    client = gateway.connect()
    requests = [client.send("inbound.send", **dm("ann", str(n), reply=False)) for n in range(300)]
    client.reply(requests[0])
    gateway.process.terminate()
    assert client.close_code() == 1012
    assert "shutdown" in [frame.get("event") for frame in client.inbox]
    answered = 1 + sum(frame.get("ok", False) for frame in client.inbox)
    assert (gateway.process.wait(), len(site.export("irc:direct:ann")) - 1) == (0, answered)


def test_a_full_disk_refuses_writes_and_heals(start):
    gateway = start()
    client = gateway.connect()
    key = client.inbound("ann", "before")["sessionKey"]
    usual = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
    error = client.refused("inbound.send", **dm("ann", "lost", idempotencyKey="1"))
    assert (error["code"], error["retryable"], "room" in error["message"]) == (
        "UNAVAILABLE",
        True,
        True,
    )
    assert (client.history(key), gateway.http("GET", "/readyz")[0]) == (["before"], 503)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, usual)
    assert gateway.http("GET", "/readyz")[0] == 200
    client.inbound("ann", "after", idempotencyKey="1")
    assert client.history(key) == ["before", "after"]


def test_another_writer_holds_up_writes_but_not_reads(start, site):
    client = start().connect()
    key = client.inbound("ann", "one")["sessionKey"]
    other = apsw.Connection(str(site.database))
    other.execute("BEGIN IMMEDIATE")
    waiting = client.send("inbound.send", **dm("ann", "two"))
    assert client.history(key) == ["one"]
    other.close()
    assert client.reply(waiting)["ok"]


def test_one_gateway_a_state_directory(start, site):
    start()
    with site.spawn("gateway", "--port", 0, stderr=subprocess.PIPE) as second:
        assert b"another gateway" in second.communicate(timeout=20)[1]
    assert second.returncode == 1


def test_the_cap_cuts_back_in_a_batch(start, site):
    site.retain(maxEntries=50)
    for number in range(74):
        site.add(f"hook:{number}", days_old=(1 + number) / DAY)
    client = start().connect()
    newest = client.call("sessions.create")["key"]
    eventually(lambda: len(client.keys()) == 50)
    assert client.keys()[0] == newest


def test_a_lost_database_does_not_pass_for_an_empty_one(start, site):
    site.add("main")
    site.imported().database.write_bytes(b"")
    assert "recover" in site.ok("sessions").err
    assert "recover" in start().connect().refused("inbound.send", **dm("ann"))["message"]
