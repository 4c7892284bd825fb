from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from openclaw.config.loading import from_data
from openclaw.config.paths import Paths
from openclaw.engine.inbound.bridge import Inbound, InboundMessage
from openclaw.engine.rules import Rules
from openclaw.errors import InvalidInputError
from openclaw.sessions.freshness import daily_boundary
from tests.serving import dm

PARTS = ["1", "2", "ann", "main", "thread", "direct", "unlinked", "irc", "sms", "*", "", "group"]
peers = st.lists(st.sampled_from(PARTS), min_size=1, max_size=3).map(":".join)
senders = st.tuples(
    st.sampled_from(["irc", "sms", "direct", "main"]), peers, st.sampled_from(["", "2", "thread:2"])
)


def key_of(config, channel, peer, thread=""):
    message = msgspec.convert(dm(peer, channel=channel, threadId=thread), InboundMessage)
    return Inbound(Rules(from_data(config, Paths("/none", "/none", "/none"), {})), message).key


@given(st.lists(senders, min_size=2, max_size=30), st.booleans(), st.booleans())
def test_by_default_two_strangers_never_share_a_session(some, has_owner, has_links):
    config = {"commands": {"ownerAllowFrom": ["irc:1"] * has_owner}}
    config["session"] = {"identityLinks": {"ann": ["irc:1", "sms:2"]} if has_links else {}}
    holders = {}
    for channel, peer, thread in some:
        is_ann = has_links and (channel, peer) in (("irc", "1"), ("sms", "2"))
        person = "ann" if is_ann else (channel, peer)
        try:
            key = key_of(config, channel, peer, thread)
        except InvalidInputError:
            continue
        assert holders.setdefault(key, person) == person


@pytest.mark.parametrize(
    ("channels", "is_owner"),
    [
        ({}, False),
        ({"irc": {"allowFrom": ["irc:1"]}}, True),
        ({"irc": {"allowFrom": [1]}, "sms": {"allowFrom": [2]}}, True),
        ({"irc": {"allowFrom": [1]}, "sms": {"allowFrom": [3]}}, False),
        ({"irc": {"allowFrom": [1, "*"]}}, False),
    ],
)
def test_the_one_person_whom_the_lists_admit_is_the_owner(channels, is_owner):
    config = {"channels": channels, "session": {"identityLinks": {"ann": ["irc:1", "sms:2"]}}}
    assert key_of(config, "irc", "1") == (
        "agent:main:main" if is_owner else "agent:main:irc:direct:ann"
    )


@pytest.mark.parametrize(
    ("now", "hour", "boundary"),
    [
        (
            "2026-03-08T06:30Z",
            2,
            "2026-03-07T07:00Z",
        ),  # today's skipped hour does not move yesterday's
        ("2026-03-08T07:00Z", 2, "2026-03-08T07:00Z"),
        ("2026-11-01T06:30Z", 1, "2026-11-01T05:00Z"),  # a repeated hour counts once
    ],
)
def test_the_daily_boundary_across_dst(now, hour, boundary):
    now, boundary = (
        int(datetime.fromisoformat(each).timestamp() * 1000) for each in (now, boundary)
    )
    assert daily_boundary(now, hour, ZoneInfo("America/New_York")) == boundary
