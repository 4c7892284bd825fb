"""`backup restore --session`."""

import base64
from contextlib import nullcontext

import pytest

from tests.serving import serving
from tests.support import Site

ANN, BOB, CY = (f"agent:main:irc:direct:{name}" for name in ("ann", "bob", "cy"))
FILE = {"mimeType": "text/plain", "fileName": "a.txt", "content": base64.b64encode(b"a").decode()}


@pytest.fixture
def archive(site, tmp_path):
    with serving(site) as gateway:
        client = gateway.connect()
        client.inbound("ann", "from ann", reply=False, attachments=[FILE])
        for name in ("bob", "cy"):
            client.inbound(name, f"from {name}", reply=False)
    site.ok("sessions", "delete", CY, "--yes")
    site.ok("backup", "create", "--output", tmp_path / "b.tar.zst")
    return tmp_path / "b.tar.zst"


@pytest.mark.parametrize("is_served", [False, True])
def test_only_the_named_sessions_come_back_with_their_files(archive, tmp_path, is_served):
    other = Site(tmp_path / "other")
    with serving(other) if is_served else nullcontext():
        other.ok("backup", "restore", archive, "--session", ANN, "--session", CY)
        again = other.ok("backup", "restore", archive, "--session", ANN, "--json").json
        assert again["sessions"]["unchanged"] == [ANN]
    assert sorted(other.keys()) == [ANN, CY]
    assert not list((other.state / "tmp/exports").iterdir())
    with serving(other) as gateway:
        file = gateway.connect().call("sessions.attachment", key=ANN, position=1, index=0)
        assert file["content"] == FILE["content"]


def test_nothing_newer_is_replaced_and_nothing_purged_returns(site, archive):
    with serving(site) as gateway:
        gateway.connect().inbound("ann", "later", reply=False)
    site.ok("sessions", "delete", ANN, "--yes")
    site.ok("sessions", "purge", BOB, "--yes")
    site.ok("backup", "restore", archive, "--session", ANN)
    assert "later" in site.ok("sessions", "show", ANN).out
    site.fails("backup", "restore", archive, "--session", BOB, saying="was purged")
    site.fails("backup", "restore", archive, "--session", "nobody", saying="has no session")
    assert site.keys() == [ANN]
