"""Editing `allowFrom` hands the owner's conversation and memory to nobody else."""

import pytest

import openclaw
from openclaw.store.opening import open_at
from tests.serving import eventually, serving
from tests.support import MAIN


def admit(site, **sections):
    def configure(**channels):
        lists = {name: {"allowFrom": ids} for name, ids in channels.items()}
        site.configure(channels=lists, **sections)

    return configure


def key_of(site, peer, channel="irc"):
    with openclaw.open(site.state) as sessions:
        address = sessions.route(channel, peer)
        sessions.append(address, {"role": "user", "content": "hello"})
        return address.key


def test_the_next_person_gets_a_session_of_their_own_and_the_last_one_no_reply(site, model):
    admit(site, **model.config())(irc=["ann"])
    with serving(site) as gateway:
        client = gateway.connect()
        assert client.inbound("ann", "my locker code")["sessionKey"] == MAIN
        client.call("wake", text="a reminder", mode="now")
        assert client.event("outbound")["to"] == "ann"
    admit(site, **model.config())(irc=["bob"])
    with serving(site) as gateway:
        client = gateway.connect()
        client.call("wake", text="another reminder", mode="now")
        assert client.inbound("bob")["sessionKey"] == "agent:main:irc:direct:bob"
        assert "locker" not in model.last_prompt()
        assert "no longer admits the owner, irc:ann" in gateway.log.read_text()
    with open_at(site.location) as store:
        assert len(store.queues.outbox(0, 9)) == 1
    assert site.cleanup("--fix-dm-scope")["dmScopeRetired"] == 0


def test_the_owner_stays_the_owner_until_another_is_named(site):
    admit(site)(irc=["ann"])
    assert key_of(site, "ann") == MAIN
    admit(site)(irc=["ann", "bob"])
    assert (key_of(site, "ann"), key_of(site, "bob")) == (MAIN, "agent:main:irc:direct:bob")
    admit(site)(irc=["bob"])
    assert key_of(site, "bob") != MAIN
    assert '"commands": {"ownerAllowFrom": ["irc:bob"]}' in site.ok("doctor").out
    admit(site, commands={"ownerAllowFrom": ["irc:bob"]})(irc=["bob"])
    assert key_of(site, "bob") == MAIN
    admit(site)(irc=["ann", "bob"])
    assert key_of(site, "ann") != MAIN


def test_a_name_that_never_wrote_can_be_corrected(site):
    admit(site)(irc=["anm"])
    with openclaw.open(site.state) as sessions:
        sessions.append("notes", {"role": "user", "content": "hello"})
    admit(site)(irc=["ann"])
    assert key_of(site, "ann") == MAIN


@pytest.mark.parametrize(
    ("to", "is_kept_out"), [("irc:ann", True), ("bob", False), ("channel:9", False)]
)
def test_a_store_with_no_record_goes_by_its_last_route(site, to, is_kept_out):
    site.add("main", delivery={"context": {"channel": "irc", "to": to}})
    admit(site.imported())(irc=["bob"])
    assert (key_of(site, "bob") != MAIN) == is_kept_out


def test_one_id_on_each_channel_may_be_one_owner(site):
    line = '"commands": {"ownerAllowFrom": ["irc:ann", "telegram:1"]}'
    admit(site)(irc=["ann"], telegram=[1])
    assert line in site.ok("doctor").out
    with serving(site) as gateway:
        eventually(lambda: line in gateway.log.read_text())
    admit(site)(irc=["ann", "bob"], telegram=[1])
    assert "ownerAllowFrom" not in site.ok("doctor").out


def test_an_old_store_whose_channel_is_gone_is_not_handed_over(site):
    site.add("main", delivery={"context": {"channel": "telegram", "to": "1"}})
    admit(site.imported())(irc=["bob"])
    assert key_of(site, "bob") != MAIN


def test_the_record_counts_whichever_agent_s_store_has_it(site):
    agents = {"list": [{"id": "main"}, {"id": "work"}]}
    admit(site, agents=agents, bindings=[{"agentId": "work", "match": {"channel": "irc"}}])(
        irc=["ann"]
    )
    assert key_of(site, "ann") == "agent:work:main"
    admit(site, agents=agents)(irc=["bob"])
    assert key_of(site, "bob") != MAIN
