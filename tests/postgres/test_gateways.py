"""Several gateways on one database."""

import json
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from msgspec.structs import replace
from websockets.exceptions import ConnectionClosed

from openclaw.store.opening import ensure_store
from tests.postgres.pooler import pooler
from tests.postgres.proxy import proxy
from tests.postgres_server import PASSWORD, running_postgres
from tests.serving import WRITE, dm, eventually, use

KEY = "agent:main:irc:direct:ann"


@pytest.fixture
def own_postgres():
    with running_postgres(options=()) as server:
        yield server


def status(client, key=KEY):
    return client.call("chat.history", sessionKey=key)["sessionInfo"].get("status")


def test_many_may_make_the_schema_at_once(url, location):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(ensure_store, [replace(location, url=url)] * 6))


def test_turns_are_ordered_across_gateways_and_each_reply_reaches_its_own_request(
    url, start, model
):
    first, second = (start(url, **model.config()).connect() for _ in range(2))
    second.call("sessions.subscribe")
    held = first.send("inbound.send", **dm("ann", "hold"))
    assert second.event("chat", state="delta")["deltaText"] == "half"
    assert second.event("sessions.changed", reason="create")["sessionKey"] == KEY
    later = []
    for number, client in enumerate((second, first, second)):
        later.append((client, client.send("inbound.send", **dm("ann", f"m{number}"))))
        client.inbound("ann", f"note{number}", reply=False)
    assert len(model.requests) == 1
    model.go.set()
    assert first.reply(held)["payload"]["replies"][0]["text"] == "half"
    replies = [client.reply(request)["payload"]["replies"][0]["text"] for client, request in later]
    assert replies == ["re: m0", "re: note0\n\nm1", "re: note1\n\nm2"]
    expected = [text for n in range(3) for text in (f"m{n}", replies[n], f"note{n}")]
    assert second.history(KEY) == ["hold", "half", *expected]


def test_a_turn_is_stopped_from_another_gateway(url, start, model):
    first, second = (start(url, **model.config()).connect() for _ in range(2))
    first.call("chat.send", sessionKey=KEY, message="hold", idempotencyKey="one")
    second.event("chat", state="delta")
    second.call("chat.send", sessionKey=KEY, message="waits", idempotencyKey="two")
    assert second.call("chat.abort", sessionKey=KEY)["runIds"] == ["one", "two"]
    for run in ("one", "two"):
        first.event("chat", runId=run, state="aborted")
    assert second.history(KEY) == ["hold", "half", "waits"]


def test_a_request_that_is_repeated_at_another_gateway_gets_the_run_s_answer(url, start, model):
    gateways = [start(url, **model.config()) for _ in range(2)]
    first, second = (gateway.connect(scopes=[WRITE]) for gateway in gateways)
    message, turn = (
        dm("ann", "hold", idempotencyKey="one"),
        {"sessionKey": KEY, "message": "next", "idempotencyKey": "two"},
    )
    first.send("inbound.send", **message)
    second.event("chat", state="delta")
    first.call("chat.send", **turn)
    assert second.call("chat.send", **turn)["status"] == "in_flight"
    assert second.refused("chat.abort", sessionKey=KEY, runId="two")["code"] == "INVALID_REQUEST"
    repeat, waiting = second.send("inbound.send", **message), second.send("agent", **turn)
    assert second.reply(waiting)["payload"]["status"] == "accepted"
    model.go.set()
    assert second.reply(repeat)["payload"]["replies"][0]["text"] == "half"
    assert second.reply(waiting)["payload"]["result"]["payloads"] == [{"text": "re: next"}]


def test_purge_and_delete_hold_against_another_gateway_s_writes(url, start):
    writer, other = start(url).connect(), start(url)
    client, done = other.connect(), threading.Event()

    def write():
        while not done.is_set():
            writer.inbound("ann", "noise", reply=False)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            for _ in range(3):
                client.inbound("ann", "secret", reply=False)
                other.site.ok("sessions", "purge", KEY, "--yes")
                assert (
                    b"secret" not in other.site.run("sessions", "export", "--session-key", KEY).raw
                )
                client.inbound("ann", "more", reply=False)
                assert client.call("sessions.delete", key=KEY)["deleted"]
        finally:
            done.set()
    writing.result()


def test_a_commit_whose_answer_is_lost_counts(url, postgres, start, model):
    with proxy(postgres, url) as link:
        client = start(link.url, **model.config()).connect()
        client.inbound("ann", "first")
        for skipped in range(2):  # the commit that begins a turn, and the one that ends it
            link.cut_after = [*[False] * skipped, True]
            assert client.inbound("ann", "again")["replies"][0]["text"] == "re: again"
            assert link.cut_after == []
        assert client.history(KEY) == ["first", "re: first", *["again", "re: again"] * 2]


def test_a_database_that_falls_silent_does_not_freeze_the_gateway(url, postgres, start):
    with proxy(postgres, url) as link:
        gateway = start(link.url)
        client = gateway.connect()
        client.inbound("ann", reply=False)
        link.flowing.clear()
        waiting = [
            client.send("inbound.send", **dm("ann", reply=False)),
            client.send("chat.history", sessionKey=KEY),
            client.send("sessions.list"),
        ]
        # This needs no database, so it overtakes the requests that wait for one.
        client.send("agents.list")
        assert json.loads(client.socket.recv())["ok"]
        assert "openclaw_turns_total" in gateway.http("GET", "/metrics")[1]
        assert all(client.reply(request)["error"]["retryable"] for request in waiting)
        assert (gateway.http("GET", "/healthz")[0], gateway.http("GET", "/readyz")[0]) == (200, 503)
        link.flowing.set()
        eventually(lambda: gateway.http("GET", "/readyz")[0] == 200)


def test_writes_go_on_after_an_address_has_led_to_a_standby_and_back(own_postgres, start):
    with (
        own_postgres.standby() as standby,
        proxy(own_postgres, own_postgres.url()) as link,
    ):
        client, primary = start(link.url).connect(), link.target
        client.inbound("ann", "before", reply=False)
        link.target = primary.replace(own_postgres.folder, standby.folder)
        own_postgres.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE application_name = 'openclaw'"
        )

        def write():
            return client.reply(client.send("inbound.send", **dm("ann", "after", reply=False)))

        eventually(lambda: "read-only" in str(write().get("error")), 20)
        link.target = primary
        eventually(lambda: write()["ok"], 20)
        assert client.history(KEY)[0] == "before" and client.history(KEY)[-1] == "after"


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_pooler_is_used_only_if_it_keeps_sessions_apart(url, postgres, site, start, mode):
    with pooler(postgres, url, mode) as pooled:
        if mode == "session":
            client = start(pooled).connect()
            client.inbound("ann", "hello", reply=False)
            assert client.history(KEY) == ["hello"]
            return
        site.configure(session={"store": pooled})
        for command in (["gateway", "--port", "0"], ["sessions"]):
            with site.spawn(*command, stderr=subprocess.PIPE, text=True) as process:
                assert process.wait(20) and "pool_mode = session" in process.stderr.read()


def test_a_pooler_that_is_switched_under_a_gateway_misplaces_nothing(url, postgres, start):
    agents = ["main", "ops", "work"]
    with pooler(postgres, url, "session") as pooled:
        client = start(pooled, agents={"list": [{"id": name} for name in agents]}).connect()

        def create_in_all(name):
            sent = [client.send("sessions.create", key=f"agent:{a}:{name}") for a in agents]
            return [client.reply(request) for request in sent]

        assert all(reply["ok"] for reply in create_in_all("first"))
        console = re.sub(r"/test\d+", "/pgbouncer", pooled)
        postgres.sql("SET pool_mode = 'transaction'", console)
        replies = [reply for number in range(30) for reply in create_in_all(number)]
        assert all(reply["ok"] or reply["error"]["retryable"] for reply in replies)
    for agent in agents:
        keys = postgres.sql(f"SELECT key FROM openclaw_{agent}.keys", url)
        assert {key.split(":")[1] for (key,) in keys} == {agent}


def test_a_pooler_without_room_is_named(url, postgres, site):
    with pooler(postgres, url, "session", size=1) as pooled:
        site.configure(session={"store": pooled})
        with site.spawn("sessions", stderr=subprocess.PIPE, text=True) as process:
            assert process.wait(20) and "a pooler needs room" in process.stderr.read()


def test_a_job_that_runs_at_one_gateway_is_not_started_at_another(url, start, model):
    first, second = (start(url, **model.config()).connect() for _ in range(2))
    job = first.call(
        "cron.add",
        name="slow",
        schedule={"kind": "every", "everyMs": 3_600_000},
        sessionTarget="isolated",
        payload={"kind": "agentTurn", "message": "hold"},
    )
    assert first.call("cron.run", id=job["id"])["enqueued"]
    first.event("chat", state="delta")
    eventually(lambda: second.call("cron.list")["total"])
    assert not second.call("cron.run", id=job["id"])["ran"]
    model.go.set()
    eventually(lambda: second.call("cron.runs", id=job["id"])["total"])
    assert len(model.requests) == 1


def test_a_database_that_takes_no_write_is_not_ready(url, start):
    gateway = start(f"{url}&options=-c%20default_transaction_read_only%3Don")
    assert gateway.http("GET", "/readyz")[0] == 503


def test_another_gateway_goes_on_with_a_dead_one_s_turns(url, start, model):
    dying, survivor = (start(url, **model.config()) for _ in range(2))
    doomed, client = dying.connect(), survivor.connect()
    doomed.send("inbound.send", **dm("ann", "hold"))
    client.event("chat", state="delta")
    doomed.call("chat.send", sessionKey=KEY, message="orphan", idempotencyKey="x")
    waiting = client.send("inbound.send", **dm("ann", "next"))
    dying.process.kill()
    model.go.set()
    assert client.reply(waiting)["payload"]["replies"][0]["text"] == "re: next"
    assert client.event("outbound")["text"] == "half"
    assert client.history(KEY) == ["hold", "half", "orphan", "re: orphan", "next", "re: next"]


def test_cron_runs_once_and_its_letter_reaches_a_bridge_elsewhere(url, start, model):
    gateways = [start(url, **model.config()) for _ in range(3)]
    clients = [gateway.connect() for gateway in gateways]
    job = clients[2].call(
        "cron.add",
        name="tick",
        schedule={"kind": "every", "everyMs": 1000},
        sessionTarget="isolated",
        payload={"kind": "agentTurn", "message": "tick"},
        delivery={"mode": "announce", "channel": "irc", "to": "ann"},
    )
    letter = clients[1].event("outbound")
    assert clients[2].call("outbound.ack", id=letter["id"])["acked"] == 1
    gateways[0].process.kill()  # the first to start leads

    def times():
        return [run["runAtMs"] for run in clients[1].call("cron.runs", id=job["id"])["entries"]]

    before = len(times())
    eventually(lambda: len(times()) >= before + 3)
    found = times()
    clients[1].call("cron.remove", id=job["id"])
    anchor = job["schedule"]["anchorMs"]
    assert len({(at - anchor) // 1000 for at in found}) == len(found)
    eventually(lambda: clients[2].call("cron.list")["total"] == 0)


def test_search_cleanup_revival_and_tools_work_from_any_gateway(url, start, model):
    session = {"maintenance": {"maxEntries": 2, "mode": "warn"}}
    first, second = (start(url, session, **model.config()).connect() for _ in range(2))
    keys = [first.inbound(f"p{n}", f"磁盘 word{n}", reply=False)["sessionKey"] for n in range(5)]

    def found(query):
        answer = second.call("sessions.search", query=query)
        return (
            None
            if answer.get("indexing")
            else sorted(hit["sessionKey"] for hit in answer["results"])
        )

    assert eventually(lambda: found("磁盘")) == keys
    assert second.call("sessions.cleanup", enforce=True)["capped"] == 3
    assert eventually(lambda: found("盘")) == keys
    assert first.history(keys[0]) == ["磁盘 word0"]
    assert not first.inbound("p0", "again", reply=False)["isNew"]
    assert eventually(lambda: found("word0")) == keys[:1]
    listed = second.inbound("p0", use("sessions_list"))["replies"][0]["text"]
    assert [row["key"] for row in json.loads(listed)["sessions"]] == keys[:1]
    assert second.call("sessions.delete", key=keys[0])["deleted"]


def test_incognito_stays_in_its_gateway(url, start, postgres, model):
    first, second = (start(url, **model.config()).connect() for _ in range(2))
    second.call("sessions.subscribe")
    key = first.call("sessions.create", incognito=True, message="quinceberry")["key"]
    first.event("chat", state="final")
    first.inbound("ann", "hello")
    second.event("chat", state="final")
    assert (second.keys(), second.history(key)) == ([KEY], [])
    assert "incognito" not in json.dumps(second.inbox)
    assert b"incognito" not in postgres.run("pg_dump", url)


def test_with_the_database_down_requests_are_retryable_and_readyz_fails(own_postgres, start):
    own_postgres.stop(signal.SIGINT)
    gateway = start(own_postgres.url())
    client = gateway.connect()
    for _ in range(2):
        eventually(lambda: gateway.http("GET", "/readyz")[0] == 503)
        for error in (
            client.refused("sessions.list"),
            client.refused("inbound.send", **dm("ann", reply=False)),
        ):
            assert (error["code"], error["retryable"]) == ("UNAVAILABLE", True)
            assert "is not available" in error["message"]
            assert PASSWORD not in error["message"]
        own_postgres.start()
        eventually(lambda: gateway.http("GET", "/readyz")[0] == 200)
        client.inbound("ann", reply=False)
        own_postgres.stop()
    own_postgres.start()


def test_every_acknowledged_message_is_there_once_and_in_order(own_postgres, start, model):
    """Senders share sessions, and repeat at the next gateway what was not acknowledged."""
    gateways = [start(own_postgres.url(), **model.config()) for _ in range(3)]
    acknowledged, done = [0] * 9, threading.Event()

    def send(sender):
        place = sender
        while not done.is_set():
            with suppress(ConnectionClosed, OSError):
                client = gateways[place % 3].connect()
                while not done.is_set():
                    name = f"{sender}-{acknowledged[sender]}"
                    message = dm(f"p{sender % 2}", name, idempotencyKey=name, reply=sender % 4 == 0)
                    reply = client.reply(client.send("inbound.send", **message))
                    assert reply["ok"] or reply["error"]["retryable"], reply
                    acknowledged[sender] += reply["ok"]
                    time.sleep(0.002 if reply["ok"] else 0.05)
            place += 1

    def all_advance():
        before = list(acknowledged)
        eventually(
            lambda: all(now >= then + 5 for now, then in zip(acknowledged, before, strict=True)), 60
        )

    with ThreadPoolExecutor(9) as pool:
        senders = [pool.submit(send, number) for number in range(9)]
        try:
            all_advance()
            gateways[0].process.kill()
            all_advance()
            own_postgres.stop()
            own_postgres.start()
            all_advance()
        finally:
            done.set()
    for sender in senders:
        sender.result()
    client, stored = gateways[1].connect(), []
    for key in ("agent:main:irc:direct:p0", "agent:main:irc:direct:p1"):
        eventually(lambda key=key: status(client, key) != "running")
        events = map(json.loads, gateways[1].site.export(key))
        stored += [
            e["message"]["content"] for e in events if e.get("message", {}).get("role") == "user"
        ]
    for sender, total in enumerate(acknowledged):
        numbers = [int(text.partition("-")[2]) for text in stored if text.startswith(f"{sender}-")]
        assert numbers == list(range(len(numbers)))
        assert len(numbers) >= total
    assert [gateway.http("GET", "/readyz")[0] for gateway in gateways[1:]] == [200, 200]
