"""What a batch stores, and what it leaves alone."""

from functools import partial

import pytest

import openclaw
from openclaw.config import loading
from openclaw.config.paths import Paths
from openclaw.engine import commands
from openclaw.maintenance import editing
from openclaw.store.opening import ensure_store, open_at
from tests.model import running_model
from tests.serving import eventually, serving
from tests.support import Site

KEY = "agent:main:a"


def run(store, *jobs):
    config = loading.from_data({}, Paths("/", "/none", "/none/openclaw.json"), {})
    return editing.apply(store, config, jobs)


def test_a_reset_writes_no_more_for_the_resets_before_it(location):
    ensure_store(location)
    reset = partial(commands.reset, key=KEY, create_under="main")

    def steps_of_a_reset():
        steps = []
        store._db.set_progress_handler(lambda: bool(steps.append(1)), 1)
        run(store, reset)
        store._db.set_progress_handler(None)
        return len(steps)

    with open_at(location) as store:
        run(store, reset, reset)
        early = steps_of_a_reset()
        run(store, *[reset] * 300)
        assert steps_of_a_reset() < 1.1 * early
        assert len({each.session_id for each in store.session(KEY).transcripts}) == 305


def test_a_refusal_in_a_batch_undoes_only_its_own_job(site):
    keys = [site.add(name, days_old=60) for name in "ab"]
    site.imported().cleanup()
    with open_at(site.location) as store:
        outcomes = run(
            store,
            partial(commands.patch, key=keys[0], fields={}, expected_session_id="another"),
            partial(commands.reset, key=keys[1]),
            partial(commands.inject, key=keys[1], text="new"),
        )
    assert [error is None for _, error in outcomes] == [False, True, True]
    assert (site.keys(), [each["key"] for each in site.removed()]) == (keys[1:], keys[:1])
    assert site.export(keys[1], "--generation", 1) == site.lines[keys[1]]


def test_a_request_that_only_reads_leaves_a_session_in_its_pack(site):
    key = site.add("a", days_old=60)
    site.retain(mode="warn")
    site.imported().cleanup("--enforce")
    with serving(site) as gateway:
        client = gateway.connect()
        client.call("chat.abort", sessionKey=key)
        client.call("sessions.compact", key=key, maxLines=100)
        fork = client.call("sessions.create", parentSessionKey=key, fork=True)["key"]
        assert client.history(fork) == ["<a>"]
    assert site.keys() == [fork]


def test_a_session_that_was_packed_while_running_comes_back_killed(site):
    key = site.add("a", status="running")
    site.imported()
    with open_at(site.location) as store:
        editing.move_to_pack(store, store.columns().ids, lambda _: "deleted", revision=99, now=1)
    site.ok("sessions", "restore", key)
    assert site.rows()[0]["status"] == "killed"


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_a_gateway_of_another_state_directory_keeps_its_turn(site, tmp_path, request, backend):
    store = request.getfixturevalue("url") if backend == "postgres" else f"{tmp_path}/s/own.json"
    other = Site(tmp_path / "other" / "state")
    other.configure(session={"store": store})
    with running_model() as model:
        site.configure(session={"store": store}, **model.config())
        with serving(site) as gateway, openclaw.open(other.state) as sessions:
            client = gateway.connect()
            client.call("chat.send", sessionKey=KEY, message="hold", idempotencyKey="1")
            eventually(lambda: model.requests)
            other.fails("sessions", "delete", KEY, "--yes", saying="a turn is running")
            with pytest.raises(openclaw.BusyError):
                sessions.reset(KEY)
            model.go.set()
            eventually(lambda: client.history(KEY) == ["hold", "half"])
