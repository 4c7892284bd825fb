"""An attachment is stored once, and every feature that handles a session handles it too."""

import io
import json
from base64 import b64decode, b64encode

import pytest
from PIL import Image

from openclaw import limits
from tests.serving import dm
from tests.support import Site, contents, encode, files_holding, joined

ANN, BOB = "agent:main:irc:direct:ann", "agent:main:irc:direct:bob"
PAGE = b"<script>alert('a secret page')</script>"


def picture(size=(40, 30), kind="PNG"):
    Image.new("RGB", size, "red").save(file := io.BytesIO(), kind)
    return file.getvalue()


def upload(data, name="file", mime_type="text/html"):
    return {"content": b64encode(data).decode(), "fileName": name, "mimeType": mime_type}


def names(client, key):
    messages = client.call("chat.history", sessionKey=key)["messages"]
    facts = (fact for each in messages for fact in each.get("__openclaw", {}).get("media", ()))
    return [fact["url"].rpartition("/")[2] for fact in facts]


def fetch(client, key, name):
    found = client.call("sessions.attachment", key=key, name=name)
    return found["mimeType"], b64decode(found["content"])


def stored_bytes(site):
    return site.ok("sessions", "usage", "--json").json["bytes"]["media"]


def seeing(model):
    config = model.config()
    config["models"]["providers"]["mock"]["models"][0]["input"] = ["text", "image"]
    model.answer = lambda handler, _: handler.say("seen")
    return config


@pytest.mark.parametrize("takes_images", [True, False])
def test_an_image_reaches_a_model_that_takes_it_and_a_file_is_named(start, model, takes_images):
    config = seeing(model)
    config["models"]["providers"]["mock"]["models"][0]["input"] = ["text", "image"][
        : 1 + takes_images
    ]
    client = start(**config).connect()
    client.inbound("ann", "", attachments=[upload(picture(), "cat.png"), upload(PAGE, "a.html")])
    assert ("data:image/png;base64," in model.last_prompt()) == takes_images
    assert "a.html" in model.last_prompt()
    assert "secret page" not in model.last_prompt()
    found = [fetch(client, ANN, name) for name in names(client, ANN)]
    assert found == [("image/png", picture()), ("application/octet-stream", PAGE)]
    client.inbound("bob")
    client.refused("sessions.attachment", key=BOB, name=names(client, ANN)[0])


def test_chat_send_takes_attachments(start, model):
    client = start(**seeing(model)).connect()
    attachments = [upload(picture(kind="JPEG"), "cat.jpg", "image/jpeg") | {"type": "image"}]
    client.call(
        "chat.send", sessionKey="main", message="", attachments=attachments, idempotencyKey="1"
    )
    client.event("chat", state="final")
    assert "data:image/jpeg;base64," in model.last_prompt()


def test_limits_are_refused_and_nothing_is_stored(start):
    client = start().connect()
    for attachments, saying in [
        ([upload(b"x")] * (limits.ATTACHMENTS_MAX + 1), "at most 10 attachments"),
        ([upload(bytes(limits.ATTACHMENT_BYTES_MAX + 1))], "at most 18 MiB"),
        ([{"content": "no base64!"}], "base64"),
    ]:
        assert (
            saying
            in client.refused("inbound.send", **dm("ann", attachments=attachments))["message"]
        )
    assert client.keys() == []
    client.inbound("ann", reply=False, attachments=[upload(bytes(limits.ATTACHMENT_BYTES_MAX))])
    assert len(fetch(client, ANN, *names(client, ANN))[1]) == limits.ATTACHMENT_BYTES_MAX


def test_a_file_is_stored_once_and_erased_with_the_last_who_sent_it(start, site, anywhere):
    served = start(session={"store": anywhere.url} if anywhere.url else {})
    client, own = served.connect(), b"only Ann has sent this"
    client.inbound("ann", reply=False, attachments=[upload(PAGE), upload(own)])
    client.inbound("bob", reply=False, attachments=[upload(PAGE, "another name")])
    assert stored_bytes(site) == len(PAGE) + len(own)

    site.ok("sessions", "purge", "--person", "irc:ann", "--yes")
    assert (stored_bytes(site), files_holding(site.state, "only Ann")) == (len(PAGE), [])
    assert fetch(client, BOB, *names(client, BOB))[1] == PAGE
    site.ok("sessions", "purge", "--person", "irc:bob", "--yes")
    assert (stored_bytes(site), files_holding(site.state, "secret page")) == (0, [])


def test_a_purge_takes_a_persons_files_out_of_a_group(start, site, tmp_path):
    client = start().connect()
    for sender in ("ann", "bob"):
        group = {"channel": "irc", "peer": {"kind": "group", "id": "g"}, "senderId": sender}
        attachments = [upload(f"the file of {sender}".encode())]
        client.call("inbound.send", **group, attachments=attachments, reply=False)
    site.ok("sessions", "export", "--person", "irc:ann", "--output", tmp_path / "out")
    exported = contents(tmp_path / "out").values()
    assert b"the file of ann" in exported
    assert b"the file of bob" not in exported
    site.ok("sessions", "purge", "--person", "irc:ann", "--yes")
    assert not files_holding(site.state, "file of ann")
    assert stored_bytes(site) == len("the file of bob")


def test_a_file_outlasts_a_reset_a_pack_a_backup_and_a_copy(start, site, url, tmp_path):
    served = start()
    client = served.connect()
    client.inbound("ann", "", reply=False, attachments=[upload(PAGE, "page.html")])
    (name,) = names(client, ANN)
    assert "[attachment page.html, text/html" in site.ok("sessions", "show", ANN).out
    fork = client.call("sessions.create", parentSessionKey=ANN, fork=True)["key"]
    assert fetch(client, fork, name)[1] == PAGE
    client.call("sessions.reset", key=ANN)
    client.call("sessions.delete", key=ANN)
    site.ok("sessions", "purge", "--match", fork, "--yes")
    served.stop()

    site.ok("backup", "create", "--output", tmp_path / "backup.tar.zst")
    site.ok("backup", "restore", tmp_path / "backup.tar.zst", "--target", tmp_path / "restored")
    restored = Site(tmp_path / "restored")
    restored.ok("sessions", "copy", "--to", url)
    restored.configure(session={"store": url})
    restored.ok("sessions", "restore", ANN)
    restored.ok("sessions", "export", "--format", "legacy", "--output", tmp_path / "out")
    assert (tmp_path / "out/media/inbound" / name).read_bytes() == PAGE


def test_nodes_files_and_inline_images_are_imported(start, site, model):
    def user(name, parent, **message):
        return encode(
            {
                "type": "message",
                "id": name,
                "parentId": parent,
                "message": {"role": "user", **message},
            }
        )

    key, inline = site.add("irc:direct:ann", [], sessionId="s"), b64encode(picture((9, 9))).decode()
    facts = [{"path": "/elsewhere/.openclaw/media/inbound/cat.png", "contentType": "image/png"}]
    lines = [
        user("a", None, content="a cat", __openclaw={"media": facts}),
        user("b", "a", content="old", MediaPath="/etc/passwd", MediaType="text/plain"),
        user("c", "b", content=[{"type": "image", "mimeType": "image/png", "data": inline}]),
    ]
    site.write("s.jsonl", joined(site.lines[key] + lines))
    (site.state / "media/inbound").mkdir(parents=True)
    (original := site.state / "media/inbound/cat.png").write_bytes(picture())
    site.configure(**seeing(model))
    assert "1 attachment" in site.ok("doctor", "--fix").out
    original.unlink()
    client = start().connect()
    client.inbound("ann", "and now?")
    assert json.dumps(model.requests[-1]).count("data:image/png;base64,") == 2
    assert fetch(client, key, "cat.png")[1] == picture()
    client.refused("sessions.attachment", key=key, name="passwd")
