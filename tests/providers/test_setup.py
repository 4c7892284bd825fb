"""Finding a provider's address and key, and what `doctor` says when that fails."""

import json
import os
import ssl
import subprocess
import threading

import apsw
import pytest

from openclaw.agent.model.endpoint import endpoints_of
from openclaw.config import loading
from openclaw.config.paths import Paths
from openclaw.engine.rules import Rules
from openclaw.errors import ConfigError
from tests.providers.server import KEY, StrictProvider


def endpoints(site, name, env=(), **config):
    site.configure(**config)
    env = {"HOME": str(site.state.parent), "OPENCLAW_STATE_DIR": str(site.state), **dict(env)}
    rules = Rules(loading.load(Paths.find(env), env))
    return endpoints_of(rules, "main", rules.models.named(name))


@pytest.mark.parametrize(
    ("name", "variable", "url", "model_id", "header"),
    [
        (
            "anthropic/opus-4.6",
            "ANTHROPIC_API_KEY",
            "https://api.anthropic.com/v1/messages",
            "claude-opus-4-6",
            "x-api-key",
        ),
        (
            "claude-opus-5",
            "ANTHROPIC_API_KEY",
            "https://api.anthropic.com/v1/messages",
            "claude-opus-5",
            "x-api-key",
        ),
        (
            "OpenAI/gpt-5.6-sol",
            "OPENAI_API_KEY",
            "https://api.openai.com/v1/responses",
            "gpt-5.6-sol",
            "authorization",
        ),
        (
            "google/gemini-2.5-pro",
            "GOOGLE_API_KEY",
            "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
            "gemini-2.5-pro",
            "authorization",
        ),
        (
            "openrouter/z-ai/glm-5",
            "OPENROUTER_API_KEY",
            "https://openrouter.ai/api/v1/chat/completions",
            "z-ai/glm-5",
            "authorization",
        ),
    ],
)
def test_a_known_provider_needs_only_its_key(site, name, variable, url, model_id, header):
    with pytest.raises(ConfigError, match="no API key"):
        endpoints(site, name)
    (found,) = endpoints(site, name, {variable: f"{KEY}\n"})
    assert (found.url, found.model_id, found.headers[header].removeprefix("Bearer ")) == (
        url,
        model_id,
        KEY,
    )


PROFILES = {
    "anthropic:login": {"type": "oauth", "provider": "anthropic", "access": "a", "refresh": "r"},
    "anthropic:default": {"type": "api_key", "provider": "anthropic", "key": "first"},
    "anthropic:work": {
        "type": "api_key",
        "provider": "anthropic",
        "keyRef": {"source": "env", "id": "WORK"},
    },
    "openai:default": {"type": "api_key", "provider": "openai", "key": "another's"},
}


def store_profiles(site, place, profiles):
    document = json.dumps({"version": 1, "profiles": profiles})
    path = site.state / place
    path.parent.mkdir(parents=True, exist_ok=True)
    if place.endswith(".json"):
        path.write_text(document, encoding="utf-8-sig")
        return
    db = apsw.Connection(str(path))
    db.execute(
        "CREATE TABLE auth_profile_store (store_key, store_json); CREATE TABLE config_machine_state (state_key, value_json)"
    )
    table, row = (
        ("config_machine_state", "authProfiles.store")
        if place.startswith("state")
        else ("auth_profile_store", "primary")
    )
    db.execute(f"INSERT INTO {table} VALUES (?, ?)", (row, document))
    db.close()


@pytest.mark.parametrize(
    "place",
    [
        "agents/main/agent/auth-profiles.json",
        "agents/main/agent/openclaw-agent.sqlite",
        "state/openclaw.sqlite",
    ],
)
def test_keys_come_from_node_s_auth_profiles(site, place):
    store_profiles(site, place, PROFILES)

    def keys(**config):
        return [each.key for each in endpoints(site, "anthropic/x", {"WORK": "second"}, **config)]

    assert keys() == ["first", "second"]
    assert keys(auth={"order": {"anthropic": ["anthropic:work"]}}) == ["second"]
    assert keys(models={"providers": {"anthropic": {"apiKey": "anthropic:work"}}}) == ["second"]
    with pytest.raises(ConfigError, match="auth profile that is not stored"):
        keys(models={"providers": {"anthropic": {"apiKey": "anthropic:gone"}}})


def test_a_key_may_be_in_a_file(site, tmp_path):
    (tmp_path / "secrets.json").write_text(json.dumps({"a/b": {"key": KEY}}))
    reference = {"source": "file", "provider": "mine", "id": "/a~1b/key"}
    sources = {"providers": {"mine": {"source": "file", "path": str(tmp_path / "secrets.json")}}}
    (found,) = endpoints(
        site, "openai/x", models={"providers": {"openai": {"apiKey": reference}}}, secrets=sources
    )
    assert found.key == KEY


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("anthropic/x", PROFILES["anthropic:login"]),
        ("anthropic/x", {"type": "token", "provider": "anthropic", "token": "sk-ant-oat01-x"}),
        ("openai/x", {"type": "oauth", "provider": "openai-codex"}),
        ("github-copilot/x", {}),
    ],
)
def test_a_subscription_login_is_named_as_such(site, name, profile):
    store_profiles(site, "agents/main/agent/auth-profiles.json", {"a:b": profile})
    with pytest.raises(ConfigError, match=r"subscription login.*_API_KEY"):
        endpoints(site, name)


def test_the_usual_variables_choose_the_proxy(site):
    def proxy(**env):
        return endpoints(site, "openai/x", {"OPENAI_API_KEY": KEY, **env})[0].proxy

    assert [proxy(), proxy(https_proxy="p:1"), proxy(ALL_PROXY="http://q")] == [
        None,
        "http://p:1",
        "http://q",
    ]
    assert proxy(HTTPS_PROXY="p:1", NO_PROXY="example.org, .openai.com") is None
    with pytest.raises(ConfigError, match="HTTP proxy"):
        proxy(ALL_PROXY="socks5://q")


def test_a_server_is_trusted_once_its_authority_is_named(start, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-keyout",
            key,
            "-out",
            certificate,
            *subject,
        ],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with StrictProvider() as provider:
        provider.socket = context.wrap_socket(provider.socket, server_side=True)
        provider.url = provider.url.replace("http", "https")
        threading.Thread(target=provider.serve_forever, args=(0.01,), daemon=True).start()
        gateway = start(**provider.config("openai-responses"))
        assert "NODE_EXTRA_CA_CERTS" in gateway.connect().inbound("ann")["replies"][0]["text"]
        gateway.stop()
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
        assert start().connect().inbound("ann")["replies"][0]["text"] == "ok"
        provider.shutdown()


@pytest.mark.parametrize(
    ("config", "cure"),
    [
        ({"gateway": {"bind": "tailnet"}}, "use loopback or lan"),
        ({"gateway": {"auth": {"mode": "none"}}}, "use token or password"),
        ({"gateway": {"auth": {"token": "${NOT_SET}"}}}, "NOT_SET: set it"),
        ({"gateway": {"trustedProxies": ["somewhere"]}}, "trustedProxies"),
        (
            {"gateway": {"auth": {"token": "t"}}, "hooks": {"enabled": True, "token": "t"}},
            "must differ",
        ),
        ({"agents": {"defaults": {"userTimezone": "Mars"}}}, "a zone such as"),
        ({"tools": {"profile": "huge"}}, "is not one of"),
    ],
)
def test_doctor_names_what_keeps_the_gateway_from_starting_and_moves_nothing(site, config, cure):
    site.add("main")
    site.configure(**config)
    before = sorted(os.walk(site.state))
    for arguments in (["doctor"], ["doctor", "--fix"]):
        result = site.run(*arguments)
        assert (result.status, cure in result.out, "0 issues" in result.out) == (1, True, False)
    assert sorted(os.walk(site.state)) == before
    site.fails("gateway", "--port", 0, saying=cure)


def test_a_model_that_cannot_answer_is_only_a_warning(site):
    site.add("main")
    site.configure(
        agents={"defaults": {"model": {"primary": "anthropic/x", "fallbacks": ["gone/y"]}}}
    )
    report = site.ok("doctor", "--fix", "--json").json
    assert report["totals"]["importedEntries"] == 1
    first, second = report["config"]["warnings"]
    assert ("ANTHROPIC_API_KEY" in first, "models.providers.gone" in second) == (True, True)


def test_names_in_another_letter_case_are_read_as_meant(start, model):
    config = model.config()
    provider = config["models"]["providers"]["mock"]
    provider |= {"api": "OpenAI-Completions", "apiKey": {"source": "ENV", "id": "PATH"}}
    config["agents"]["defaults"] |= {"model": " Mock/One "}
    client = start(**config, gateway={"bind": "Loopback", "auth": {"mode": "Token"}}).connect()
    assert client.inbound("ann", "hi")["replies"][0]["text"] == "re: hi"
    assert client.call("sessions.list")["sessions"][0]["model"] == "one"
