import base64
import hashlib
import json
import stat
import subprocess
import time

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from openclaw import limits
from openclaw.gateway.methods.table import METHODS
from tests.serving import ADMIN, READ, TOKEN, WRITE, dm, eventually, serving

VIEWER = {"auth": {"tokens": [{"name": "viewer", "token": "view-token", "scopes": [READ]}]}}


def fault(reply):
    return reply["error"]["details"]["code"]


def test_with_no_config_it_makes_a_private_token_that_the_cli_needs_not_be_told(site):
    with serving(site, token=None) as gateway:
        path = site.state / "gateway.token"
        token = path.read_text().strip()
        assert (stat.S_IMODE(path.stat().st_mode), len(token)) == (0o600, 48)
        assert gateway.open().shake_hands(auth={})["error"]["code"] == "NOT_PAIRED"
        gateway.connect(auth={"token": token})
        assert site.ok("gateway", "call", "health", "--json").json["ok"]
        assert site.ok("status", "--json").json["gateway"]["reachable"]
    assert token not in gateway.log.read_text()


def test_password_mode(site):
    site.configure(gateway={"auth": {"mode": "password", "password": "sesame", "token": "unused"}})
    with serving(site, token=None) as gateway:
        gateway.connect(auth={"password": "sesame"})
        assert (
            fault(gateway.open().shake_hands(auth={"token": "unused"})) == "AUTH_PASSWORD_MISSING"
        )
        assert gateway.http("GET", "/metrics", token="sesame")[0] == 200


def test_every_method_and_event_needs_its_scope(start):
    gateway = start(gateway=VIEWER)
    nobody, viewer = gateway.connect(scopes=[]), gateway.open()
    assert viewer.shake_hands(auth={"token": "view-token"})["payload"]["auth"]["scopes"] == [READ]
    for name, method in METHODS.items():
        if name != "health":
            assert nobody.refused(name)["details"]["missingScope"] == method.scope
        if method.scope in (WRITE, ADMIN):
            assert viewer.refused(name)["code"] == "FORBIDDEN"
    admin = gateway.connect()
    admin.call(
        "chat.inject", sessionKey=admin.inbound("ann", reply=False)["sessionKey"], message="private"
    )
    assert (len(viewer.events("chat")), nobody.events("chat")) == (1, [])
    assert ":ann" not in json.dumps(nobody.call("health"))
    assert gateway.http("POST", "/v1/inbound", dm("x"), token="view-token")[0] == 403
    assert (
        gateway.connect(scopes=[WRITE]).refused(
            "chat.send", sessionKey="a", message="/new", idempotencyKey="1"
        )["code"]
        == "FORBIDDEN"
    )


@pytest.mark.parametrize("version", ["v2", "v3", "v1"])
def test_a_device_signature(start, version):
    client, key, at = start().open(), Ed25519PrivateKey.generate(), int(time.time() * 1000)
    public, nonce = key.public_key().public_bytes_raw(), client.challenge["nonce"]
    name = hashlib.sha256(public).hexdigest()
    text = f"{version}|{name}|gateway-client|backend|operator|{ADMIN}|{at}|{TOKEN}|{nonce}"
    signature = key.sign((text + "|linux|" * (version == "v3")).encode())
    public, signature = (
        base64.urlsafe_b64encode(each).decode().rstrip("=") for each in (public, signature)
    )
    device = {
        "id": name,
        "publicKey": public,
        "signature": signature,
        "signedAt": at,
        "nonce": nonce,
    }
    assert client.shake_hands(device=device)["ok"] == (version != "v1")


def test_origins(start):
    gateway = start(gateway={"controlUi": {"allowedOrigins": ["https://Ui.example/"]}})
    origins = [
        "https://ui.example",
        "http://[::1]:1",
        "null",
        "https://localhost.example",
        "http://10.0.0.1",
    ]
    assert [gateway.open(origin=each).shake_hands()["ok"] for each in origins] == [
        True,
        True,
        False,
        False,
        False,
    ]
    assert gateway.http("POST", "/v1/inbound", dm("x"), Origin="https://other.example")[0] == 403


def test_failed_logins_lock_a_caller_out_for_a_while(start):
    limit = {"maxAttempts": 3, "lockoutMs": 700, "exemptLoopback": False}
    gateway = start(gateway={"auth": {"rateLimit": limit}})
    statuses = [
        gateway.http("GET", "/metrics", token=token)[0] for token in ("a", "b", TOKEN, "c", TOKEN)
    ]
    assert statuses == [401, 401, 200, 401, 429]
    assert fault(gateway.open().shake_hands()) == "AUTH_RATE_LIMITED"
    eventually(lambda: gateway.open().shake_hands()["ok"])


def test_a_page_is_locked_out_although_this_machine_is_not(start):
    gateway, page = start(), "http://localhost:1"
    for _ in range(10):
        gateway.open(origin=page).shake_hands(auth={"token": "guess"})
        gateway.open().shake_hands(auth={"token": "typo"})
    assert fault(gateway.open(origin=page).shake_hands()) == "AUTH_RATE_LIMITED"
    gateway.connect()


def test_frames_are_bounded_before_and_after_the_handshake(start):
    gateway = start()
    early, late, other = gateway.open(), gateway.connect(), gateway.connect()
    early.socket.send(" " * (limits.HANDSHAKE_BYTES_MAX + 100))
    assert early.close_code() == 1009
    request = '{"type":"req","id":"big","method":"health"}'
    late.socket.send(request.ljust(limits.FRAME_BYTES_MAX))
    assert late.reply("big")["ok"]
    try:
        late.socket.send(request.ljust(limits.FRAME_BYTES_MAX + 1))
    except Exception:  # it may be cut off before it has sent it all
        assert late.socket.close_code is not None
    assert late.close_code() in (1009, None)
    assert other.call("health")["ok"]


def test_malformed_requests_get_an_error_and_the_socket_lives(start):
    client = start().connect()
    frames = [
        "",
        "[]",
        '{"id":5}',
        b"\xff",
        '{"a":' * 100_000,
        '{"type":"req","id":"x","method":7}',
    ]
    for frame in frames:
        client.socket.send(frame)
        assert (
            client.take(lambda frame: frame["type"] == "res")["error"]["code"] == "INVALID_REQUEST"
        )
    key = client.inbound("ann", "cut \ud83d")["sessionKey"]
    assert client.history(key) == ["cut \ufffd"]


def test_a_reader_that_does_not_read_is_dropped_and_harms_nobody(start):
    gateway = start()
    slow = gateway.open(max_queue=1)
    slow.shake_hands()
    writer = gateway.connect()
    key = writer.inbound("ann")["sessionKey"]
    for _ in range(32):  # the limit, and all that socket buffers may hold
        writer.call("chat.inject", sessionKey=key, message="x" * 4_000_000)
        writer.inbox.clear()
    assert "openclaw_slow_clients_dropped_total 1.0" in gateway.http("GET", "/metrics")[1]
    page = writer.call("chat.history", sessionKey=key)
    assert (len(page["messages"]), page["hasMore"], page["nextOffset"]) == (2, True, 2)


def test_http(start):
    gateway = start()
    assert gateway.http("GET", "/healthz", token=None) == (200, {"ok": True, "status": "live"})
    assert gateway.http("GET", "/readyz", token=None) == (200, {"ready": True})
    assert gateway.http("POST", "/v1/inbound", dm("ann", "a secret word"))[1]["isNew"]
    too_long = {"Content-Length": str(limits.FRAME_BYTES_MAX + 1)}
    statuses = [
        gateway.http("GET", "/metrics", token=None),
        gateway.http("POST", "/v1/inbound", dm("ann"), token="a secret guess"),
        gateway.http("GET", "/v1/inbound"),
        gateway.http("GET", "/nothing"),
        gateway.http("POST", "/v1/inbound", b"{a secret word"),
        gateway.http("POST", "/v1/inbound", dm("ann", txet="x")),
        gateway.http("POST", "/v1/inbound", b"", **too_long),
    ]
    assert [status for status, _ in statuses] == [401, 401, 405, 404, 400, 400, 413]
    metrics = gateway.http("GET", "/metrics")[1]
    assert 'openclaw_sessions{agent="main"} 1.0' in metrics
    assert 'openclaw_request_seconds_count{method="/v1/inbound"} 1.0' in metrics
    assert "secret" not in gateway.log.read_text() + metrics


@pytest.mark.parametrize(
    ("config", "saying"),
    [
        ({"gateway": {"auth": {"mode": "none"}}}, "gateway.auth.mode"),
        ({"gateway": {"auth": {"trustedProxy": {}}}}, "gateway.auth.trustedProxy"),
        ({"gateway": {"auth": {"token": "${UNSET}"}}}, "UNSET"),
        ({"gateway": {"tls": {"enabled": True}}}, "gateway.tls"),
        ({"gateway": {"bind": "tailnet"}}, "gateway.bind"),
        (
            {"channels": {"discord": {"guilds": {"*": {}, "named": {"users": ["1"]}}}}},
            "guilds.named",
        ),
        (
            {
                "channels": {
                    "slack": {"groupPolicy": "open", "channels": {"#hr": {"enabled": False}}}
                }
            },
            "#hr",
        ),
    ],
)
def test_it_does_not_start_on_an_access_setting_that_it_cannot_honour(site, config, saying):
    site.configure(**config)
    with site.spawn("gateway", "--port", 0, stderr=subprocess.PIPE) as process:
        error = process.communicate(timeout=20)[1].decode()
    assert (process.returncode, saying in error, "Traceback" in error) == (1, True, False)
    site.ok("sessions")


def test_a_changed_config_applies_and_a_broken_one_does_not(start, site):
    gateway = start(gateway=VIEWER)
    client = gateway.connect()
    site.configure(channels={"irc": {"dmPolicy": "disabled"}})
    eventually(lambda: not client.reply(client.send("inbound.send", **dm("ann")))["ok"])
    assert gateway.http("GET", "/metrics", token="view-token")[0] == 401
    (site.state / "openclaw.json").write_text("{broken")
    eventually(lambda: "stays as it was" in gateway.log.read_text())
    assert client.refused("inbound.send", **dm("ann"))["code"] == "FORBIDDEN"


def test_a_missing_or_refused_config_changes_nothing(start, site):
    client = start(channels={"irc": {"allowFrom": ["ann", "bob"]}}).connect()
    for peer in ("ann", "bob"):
        client.inbound(peer)
    site.configure(gateway={"tls": {"enabled": True}}, session={"maintenance": {"maxEntries": 1}})
    assert client.call("sessions.cleanup")["afterCount"] == 2
    (site.state / "openclaw.json").unlink()
    client.call("sessions.cleanup")
    assert client.refused("inbound.send", **dm("eve"))["code"] == "FORBIDDEN"


def test_a_revoked_token_loses_its_connections(start, site):
    gateway = start(gateway=VIEWER)
    admin, viewer = gateway.connect(), gateway.connect(auth={"token": "view-token"})
    site.configure()
    assert (viewer.close_code(), admin.call("health")["ok"]) == (1008, True)


def test_create_cannot_change_a_model_without_admin(start):
    writer = start().connect(scopes=[WRITE])
    writer.call("sessions.create", key="notes")
    assert writer.refused("sessions.create", key="notes", model="openai/b")["code"] == "FORBIDDEN"


def test_behind_a_trusted_proxy_one_guesser_locks_out_nobody_else(start):
    limit = {"rateLimit": {"maxAttempts": 2, "exemptLoopback": False}}
    gateway = start(gateway={"trustedProxies": ["127.0.0.0/8"], "auth": limit})

    def status(address, **token):
        return gateway.http(
            "GET", "/metrics", **token, **{"X-Forwarded-For": f"forged, {address}"}
        )[0]

    assert [status("192.0.2.1", token="wrong") for _ in range(3)] == [401, 401, 429]
    assert (status("192.0.2.1"), status("192.0.2.2")) == (429, 200)
