"""Purges and cleanups through a running gateway."""

from tests.serving import eventually, use
from tests.support import MAIN, files_holding

GROUP = "agent:main:irc:group:g"


def test_a_person_s_messages_go_from_groups_forks_and_receipts(start, site, model):
    client = start(**model.config()).connect()
    client.inbound("ann", "zebra dm", idempotencyKey="1")
    group = {"channel": "irc", "peer": {"kind": "group", "id": "g"}, "reply": False}
    for sender, text in (("Ann", "zebra"), ("bob", "stays"), ("ann", "/status zebra")):
        client.call("inbound.send", **group, senderId=sender, text=text)
    fork = client.call("sessions.create", parentSessionKey=GROUP, fork=True)["key"]
    site.ok("sessions", "purge", "--person", "irc:ann", "--yes")
    assert files_holding(site.state, "zebra") == []
    client.call("inbound.send", **group | {"reply": True}, senderId="bob", text="more")
    assert client.history(GROUP)[:2] == ["stays", "more"]
    assert client.history(fork) == ["stays"]


def test_notes_go_with_their_session(start, site, model):
    owner = {"commands": {"ownerAllowFrom": ["irc:ann"]}}
    client = start(**model.config(window=32_000), **owner).connect()
    for _ in range(12):
        client.inbound("ann", "filler words " * 1500)
    (notes,) = (site.state / "workspace/memory").iterdir()
    assert "- a note" in notes.read_text()
    assert "<!--" not in model.last_prompt()
    notes.write_bytes(b"by hand\r\n" + notes.read_bytes().replace(b"\n", b"\r\n"))
    assert "memory files" in site.ok("sessions", "purge", MAIN, "--yes").out
    assert notes.read_bytes() == b"by hand\r\n"


def test_the_gateway_erases_and_logs_the_count(start, site):
    site.add("irc:group:old", ["zebra"], days_old=100)
    site.add("hook:old", days_old=40)
    site.imported()
    gateway = start(session={"maintenance": {"eraseAfter": "90d"}})
    gateway.connect().inbound("ann", reply=False)
    line = "moved 1 sessions of agent main into a pack; destroyed for good: 1 session"
    eventually(lambda: line in gateway.log.read_text())
    assert files_holding(site.state, "zebra") == []


def test_a_preview_and_an_undo_over_rpc(start, site):
    site.add("hook:old", days_old=40)
    site.imported()
    client = start(session={"maintenance": {"mode": "warn"}}).connect()
    preview_id = client.call("sessions.cleanup.preview")["summary"]["previewId"]
    site.retain(mode="warn", maxDiskBytes=1)
    refusal = client.refused("sessions.cleanup", enforce=True, previewId=preview_id)
    assert "preview again" in refusal["message"]
    site.retain(mode="warn")
    done = client.call("sessions.cleanup", enforce=True, previewId=preview_id)
    assert client.call("sessions.restore", cleanupId=done["cleanupId"])["sessions"] == 1
    client.call("sessions.delete", key="hook:old")
    client.call("sessions.create", key="hook:old")
    client.call("sessions.delete", key="hook:old")
    _, older = client.call("sessions.removed")["sessions"]
    client.call(
        "sessions.restore", **{name: older[name] for name in ("key", "sessionId", "removedAt")}
    )
    assert site.holds_everything()


def test_the_owner_s_main_session_goes_whole_with_its_sub_agents(start, site, model):
    client = start(**model.config(), commands={"ownerAllowFrom": ["irc:ann"]}).connect()
    client.inbound("ann", use("sessions_spawn", task="zebra"))
    client.event("outbound")
    site.ok("sessions", "purge", "--person", "irc:ann", "--yes")
    assert (site.keys(), files_holding(site.state, "zebra")) == ([], [])


def test_in_a_shared_session_only_what_followed_from_their_words_goes(start, site, model):
    owners = {"commands": {"ownerAllowFrom": ["irc:ann", "irc:bob"]}}
    client = start(**model.config(window=4000), **owners).connect()

    def talk():
        for _ in range(6):
            client.inbound("bob", "word " * 300)
        (notes,) = (site.state / "workspace/memory").iterdir()
        return notes

    earlier = talk().read_text()
    client.inbound("ann", "zebra")
    client.call("chat.inject", sessionKey=MAIN, message="from the operator")
    model.answer = lambda handler, messages: handler.say(
        "re" if len(messages[-1]["content"]) == 1500 else "zebra"
    )
    notes = talk()
    assert "zebra" in notes.read_text()
    assert "memory note" in site.ok("sessions", "purge", "--person", "irc:ann", "--yes").out
    assert (notes.read_text(), files_holding(site.state, "zebra")) == (earlier, [])
    assert "from the operator" in client.history(MAIN)


def test_the_trajectory_of_a_transcript_that_was_cut_goes_too(start, site, model):
    client = start(**model.config()).connect()
    for sender, text in (("ann", "zebra"), *[("bob", "more")] * 3):
        model.answer = lambda handler, _: handler.say("re")
        peer = {"kind": "group", "id": "g"}
        client.call("inbound.send", channel="irc", peer=peer, senderId=sender, text=text)
    client.call("sessions.compact", key=GROUP, maxLines=3)
    site.ok("sessions", "purge", "--person", "irc:ann", "--yes")
    assert files_holding(site.state, "zebra") == []
