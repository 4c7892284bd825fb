"""A label leads to one session, however the others come back from their packs."""

import pytest

import openclaw
from openclaw import limits
from tests.serving import serving

A, B = "agent:main:a", "agent:main:b"


def labels(site):
    return {row["key"]: row.get("label") for row in site.rows()}


def append(site, _client):
    with openclaw.open(site.state) as sessions:
        sessions.append(A, {"role": "assistant", "content": "back"})


WAYS_BACK = {
    "patch": lambda _, client: client.call("sessions.patch", key=A, pinned=True),
    "create": lambda _, client: client.call("sessions.create", key=A),
    "inject": lambda _, client: client.call("chat.inject", sessionKey=A, message="back"),
    "compact": lambda _, client: client.call("sessions.compact", key=A, maxLines=1),
    "append": append,
    "archive": lambda site, _: site.ok("sessions", "archive", A),
    "restore": lambda site, _: site.ok("sessions", "restore", A),
    "undo": lambda site, _: site.ok("sessions", "restore", "--last"),
}


@pytest.mark.parametrize(
    ("way", "has_gateway"),
    [*((way, True) for way in WAYS_BACK), *((way, False) for way in ("archive", "restore"))],
)
def test_a_label_that_is_taken_comes_back_as_a_variant(site, way, has_gateway):
    site.add("a", days_old=60, label="trip")
    site.retain(mode="warn")
    site.imported().cleanup("--enforce")
    with serving(site) as gateway:
        client = gateway.connect()
        client.call("sessions.create", key=B, label="trip")
        if has_gateway:
            WAYS_BACK[way](site, client)
            assert client.call("sessions.resolve", label="trip")["key"] == B
    if not has_gateway:
        WAYS_BACK[way](site, None)
    assert labels(site) == {A: "trip (id0)", B: "trip"}


@pytest.mark.parametrize("order", [[[A], [B]], [[B], [A]], [[A, B]], [["--match", "*"]]])
def test_of_two_that_had_a_label_in_turn_one_keeps_it(site, order):
    label = "x" * limits.LABEL_CHARS_MAX
    with serving(site) as gateway:
        client = gateway.connect()
        for key in (A, B):
            client.call("sessions.create", key=key, label=label)
            client.call("sessions.delete", key=key)
    for arguments in order:
        site.ok("sessions", "restore", *arguments)
    variant, kept = sorted(labels(site).values())
    assert (kept, len(variant), variant[-1]) == (label, len(label), ")")


def test_a_variant_that_is_taken_too_gets_a_number(site):
    site.add("a", days_old=60, label="trip")
    site.imported().cleanup()
    with serving(site) as gateway:
        for label in ("trip", "trip (id0)"):
            gateway.connect().call("sessions.create", label=label)
    site.ok("sessions", "restore", A)
    assert labels(site)[A] == "trip (id0 2)"


def test_undoing_a_cleanup_renames_none_of_the_runs_that_node_labelled_alike(site):
    for number, days_old in enumerate((1, 50, 60)):
        site.add(f"cron:job:run:{number}", days_old=days_old, label="Cron: news")
    assert site.imported().cleanup()["pruned"] == 2
    site.ok("sessions", "restore", "--last")
    assert list(labels(site).values()) == ["Cron: news"] * 3
