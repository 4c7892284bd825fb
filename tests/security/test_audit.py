import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from openclaw.engine import pairing
from openclaw.store.opening import ensure_store, open_at
from tests.serving import serving

RECALL = {"memory": {"search": {"rememberAcrossConversations": True}}}
NO_RECALL = {"memory": {"search": {"rememberAcrossConversations": False}}}
ONE = {"telegram": {"allowFrom": ["1"], "groupPolicy": "disabled"}}
TWO = {"telegram": {"allowFrom": ["1", 2]}}
APART = {"telegram": {"allowFrom": ["tg:1"]}, "discord": {"allowFrom": ["7"]}}
LINK = {"identityLinks": {"me": ["telegram:1", "discord:7"]}}
MAIN = {"dmScope": "main"}
AGENTS = {"entries": {"main": {}, "work": {}}}
SHARED = "channels.telegram.dm.scope_main_multiuser"
CLOSED = {"defaults": {"dmPolicy": "allowlist"}}
SHORT = "short-secret"


def binding(agent="main", scope="main", **match):
    return {"agentId": agent, "match": {"channel": "telegram", **match}, "session": {"dmScope": scope}}  # fmt: skip


def peer(name):
    return {"kind": "direct", "id": name}


def visibility(reach):
    return {"sessions": {"visibility": reach}}


@pytest.fixture(autouse=True)
def private_files(site):
    site.state.chmod(0o700)
    before = os.umask(0o077)
    yield
    os.umask(before)


def audit(site, *options):
    return site.ok("security", "audit", "--json", *options).json


def found(site, check_id):
    return [each for each in audit(site)["findings"] if each["checkId"] == check_id]


def worries(site):
    return {each["checkId"] for each in audit(site)["findings"] if each["severity"] != "info"}


def cure(site, finding, monkeypatch=None):
    """Does what the finding says, and nothing else."""
    steps = re.findall("`(.*?)`", finding["remediation"])
    assert steps
    for printed in steps:
        step = printed.replace("<new secret>", "n" * 48).replace("<sender id>", "1")
        if step.startswith(("chmod ", "rm ")):
            subprocess.run(step, shell=True, check=True)
        elif step.startswith("OPENCLAW_"):
            monkeypatch.setenv(*step.split("="))
        else:
            name, value = step.split(": ", 1)
            parts = re.findall(r"\[(.*?)\]|([\w-]+)", name)
            *parents, last = (plain or json.loads(bracketed) for bracketed, plain in parts)
            config = section = json.loads((site.state / "openclaw.json").read_text())
            for part in parents:
                section = section[part] if isinstance(part, int) else section.setdefault(part, {})
            section[last] = json.loads(value)
            site.configure(**config)


# fmt: off
FLAWED = [
    (SHARED, "warn", {"session": MAIN, "channels": TWO}),
    (SHARED, "warn", {"session": MAIN, "channels": APART}),
    (SHARED, "warn", {"session": MAIN, "channels": {"Telegram": {"allowFrom": ["*"]}}}),
    (SHARED, "warn", {"session": MAIN, "commands": {"ownerAllowFrom": ["telegram:1"]}}),
    (SHARED, "warn", {"session": MAIN, "channels": {"telegram": {"allowFrom": [1], "accounts": {"shop": {"allowFrom": [2]}}}}}),
    (SHARED, "warn", {"channels": TWO, "bindings": [binding(scope="per-peer", accountId="x"), binding()]}),
    (SHARED, "warn", {"channels": TWO, "bindings": [binding(teamId="T1")]}),
    (SHARED, "warn", {"bindings": [binding(peer=peer("Ab")), binding(peer=peer("Cd"))]}),
    (SHARED, "warn", {"channels": TWO, "commands": {"ownerAllowFrom": [1]}, "bindings": [binding(peer=peer(2))]}),
    ("channels.defaults.dm.scope_main_multiuser", "warn", {"session": MAIN}),
    ("channels.telegram.dm.open", "critical", {"channels": {"telegram": {"dmPolicy": "open", "allowFrom": ["*"]}}}),
    ("channels.telegram.dm.open", "critical", {"channels": {"telegram": {"accounts": {"My.Shop": {"allowFrom": [2, "*"]}}}}}),
    ("channels.defaults.dm.open", "critical", {"channels": {"defaults": {"allowFrom": ["*"]}}}),
    ("channels.telegram.dm.open_invalid", "warn", {"channels": {"telegram": {"dmPolicy": "open", "allowFrom": [1]}}}),
    ("channels.telegram.dm.disabled", "info", {"channels": {"telegram": {"dmPolicy": "disabled"}}}),
    ("channels.defaults.dm.shares", "warn", {"channels": ONE, "session": MAIN}),
    ("channels.defaults.dm.unlisted", "info", {}),
    ("gateway.token_too_short", "warn", {"gateway": {"auth": {"token": SHORT.ljust(23, "x")}}}),
    ("gateway.token_too_short", "warn", {"gateway": {"auth": {"tokens": [{"name": "a", "token": SHORT, "scopes": []}]}}}),
    ("gateway.password_too_short", "warn", {"gateway": {"auth": {"password": SHORT}}}),
    ("gateway.loopback_no_auth", "critical", {"gateway": {"auth": {"mode": "none"}}}),
    ("gateway.bind_no_auth", "critical", {"gateway": {"bind": "lan", "auth": {"mode": "none"}}}),
    ("memory.recall_multiuser", "warn", RECALL),
    ("memory.recall_multiuser", "warn", {"channels": TWO, **NO_RECALL, "agents": {"entries": {"Main": RECALL}}}),
    ("memory.recall_multiuser", "warn", {"channels": TWO, **RECALL, "agents": {"list": [{"id": "a"}, {"id": "b", **RECALL}]}}),
    ("tools.sessions.visibility_multiuser", "warn", {"channels": TWO, "tools": visibility("agent")}),
    ("tools.sessions.visibility_multiuser", "warn", {"channels": {"telegram": {"allowFrom": [1], "groupPolicy": "open"}}, "tools": visibility("all")}),
]
SOUND = [
    {"channels": {"telegram": {"botToken": SHORT}}, "session": MAIN},
    {},
    {"channels": TWO},
    {"channels": TWO, "commands": {"ownerAllowFrom": ["telegram:1"]}},
    {"channels": ONE, "session": MAIN, **RECALL, "tools": visibility("all")},
    {"channels": {"telegram": {"allowFrom": [1, "tg:1", "telegram:1"]}}, "session": MAIN},
    {"channels": APART, "session": MAIN | LINK, **RECALL},
    {"channels": {"telegram": {"enabled": False, "allowFrom": ["*"]}}, "session": MAIN},
    {"channels": {"telegram": {"dmPolicy": "disabled", "allowFrom": [1, 2]}}, "session": MAIN},
    {"channels": TWO, "session": MAIN, "bindings": [binding(scope="per-peer", accountId="*")]},
    {"channels": TWO, "session": MAIN, "agents": AGENTS, "bindings": [binding("work", peer=peer(2), accountId="*")]},
    {"channels": TWO, "bindings": [binding(peer=peer(1))]},
    {"channels": TWO, **RECALL, "agents": {"entries": {"main": NO_RECALL}}},
    {"channels": TWO, "tools": visibility("tree")},
    {"channels": {"telegram": {"allowFrom": [1], "groupPolicy": "allowlist"}}, "tools": visibility("agent")},
    {"gateway": {"bind": "lan"}},
    {"gateway": {"auth": {"mode": "token", "token": "x" * 24, "password": SHORT}}},
]
# fmt: on


@pytest.mark.parametrize(("check_id", "severity", "config"), FLAWED)
def test_the_printed_cure_ends_the_finding(site, check_id, severity, config):
    site.configure(**config)
    (finding,) = found(site, check_id)
    assert finding["severity"] == severity
    text = site.ok("security", "audit", "--deep").out
    assert check_id in text and finding["remediation"] in text
    assert SHORT not in text
    before = worries(site)
    cure(site, finding)
    assert not found(site, check_id)
    assert worries(site) <= before


@pytest.mark.parametrize("config", SOUND)
def test_a_sound_config_raises_no_alarm(site, config):
    site.configure(**config | {"channels": CLOSED | config.get("channels", {})})
    assert worries(site) == set()


def test_the_gateway_shares_a_session_exactly_while_the_audit_says_so(site):
    def keys_of_two_senders():
        with serving(site) as gateway:
            client = gateway.connect()
            sent = (client.inbound(n, channel="telegram", reply=False) for n in "12")
            return {each["sessionKey"] for each in sent}

    site.configure(channels=TWO, bindings=[binding()])
    assert len(keys_of_two_senders()) == 1
    cure(site, *found(site, SHARED))
    assert len(keys_of_two_senders()) == 2


def test_recall_is_explained(site):
    site.configure(channels=TWO, **RECALL)
    assert "only their own" in found(site, "memory.recall_multiuser")[0]["detail"]


def test_short_tokens_outside_the_config(site, monkeypatch):
    (site.state / "gateway.token").write_text(SHORT)
    cure(site, *found(site, "gateway.token_too_short"))
    assert worries(site) == set()
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", SHORT)
    assert SHORT not in json.dumps(audit(site))
    cure(site, *found(site, "gateway.token_too_short"), monkeypatch)
    assert worries(site) == set()


@pytest.mark.parametrize("gateway", [{"auth": {"token": "${UNSET}"}}, {"tls": {"enabled": True}}])
def test_gateway_settings_that_cannot_be_used_stop_no_other_check(site, gateway):
    site.configure(gateway=gateway, session=MAIN, channels=TWO | CLOSED)
    assert worries(site) == {"gateway.settings_refused", SHARED}


def test_the_report_is_counted_and_ordered_and_writes_nothing(site):
    site.configure(session=MAIN, channels={"irc": {"allowFrom": ["*"]}})
    report = audit(site)
    assert list(report) == ["ts", "summary", "findings"]
    assert report["summary"] == {"critical": 1, "warn": 2, "info": 1}
    assert [each["severity"] for each in report["findings"]] == ["critical", "warn", "warn", "info"]
    assert os.listdir(site.state) == ["openclaw.json"]


def test_a_broken_config_is_an_error(site):
    site.configure(session={"dmScope": "mian"})
    site.fails("security", "audit", saying="session.dmScope")


@pytest.fixture
def furnished(site):
    site.add("main")
    site.imported()
    site.configure(**{"$include": "my part.json"})
    for name in ("my part.json", ".env", "agents/main/sessions/sessions.json"):
        (site.state / name).write_text("{}" if name.endswith("json") else "")
    assert worries(site) == set()
    return site


def mode(path):
    return Path(path).stat().st_mode & 0o7777


@pytest.mark.parametrize("by_fix", [False, True])
@pytest.mark.parametrize(
    ("name", "loose", "check_id", "severity"),
    [
        ("", 0o777, "fs.state_dir.perms_world_writable", "critical"),
        ("", 0o775, "fs.state_dir.perms_group_writable", "warn"),
        ("", 0o750, "fs.state_dir.perms_readable", "warn"),
        ("openclaw.json", 0o664, "fs.config.perms_writable", "critical"),
        ("openclaw.json", 0o444, "fs.config.perms_world_readable", "critical"),
        ("my part.json", 0o640, "fs.config.perms_group_readable", "warn"),
        (".env", 0o644, "fs.credentials.perms_readable", "critical"),
        ("agents/main/sessions", 0o755, "fs.sessions_store.perms_readable", "warn"),
        ("agents/main/sessions/sessions.json", 0o644, "fs.sessions_store.perms_readable", "warn"),
        ("agents/main/agent/openclaw-agent.sqlite", 0o604, "fs.auth_profiles.perms_readable", "warn"),
    ],
)  # fmt: skip
def test_a_loose_mode_is_cured(furnished, name, loose, check_id, severity, by_fix):
    path = furnished.state / name
    path.chmod(loose)
    assert worries(furnished) == {check_id}
    (finding,) = found(furnished, check_id)
    assert (finding["severity"], mode(path)) == (severity, loose)
    if by_fix:
        said = furnished.ok("security", "audit", "--fix").out
        assert f"Changed {path} from {loose:o} to {loose & 0o700:o}" in said
        assert check_id not in said
    else:
        cure(furnished, finding)
    assert (worries(furnished), mode(path)) == (set(), loose & 0o700)


def test_fix_follows_no_link_out_of_the_state_directory(site, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    for name in ("config.json", "sessions.json"):
        (outside / name).write_text("{}")
        (outside / name).chmod(0o644)
    outside.chmod(0o755)
    (site.state / "openclaw.json").symlink_to(outside / "config.json")
    site.sessions.parent.mkdir(parents=True)
    site.sessions.symlink_to(outside)
    report = audit(site, "--fix")
    assert (report["fix"]["changed"], len(report["fix"]["skipped"])) == ([], 3)
    assert [mode(path) for path in (outside, *outside.iterdir())] == [0o755, 0o644, 0o644]
    assert report["summary"] == {"critical": 1, "warn": 2, "info": 1}


def test_fix_works_in_a_state_directory_that_is_a_link(site, tmp_path):
    site.configure(session=MAIN, channels=TWO | CLOSED)
    config = (site.state / "openclaw.json").read_bytes()
    real = site.state.rename(tmp_path / "real")
    site.state.symlink_to(real)
    real.chmod(0o755)
    (real / "openclaw.json").chmod(0o644)
    assert len(audit(site, "--fix")["fix"]["changed"]) == 2
    assert worries(site) == {SHARED}
    assert (real / "openclaw.json").read_bytes() == config


def test_fix_leaves_a_shared_directory_open(site):
    site.state.chmod(0o1777)
    assert "users share" in site.ok("security", "audit", "--fix").out
    assert mode(site.state) == 0o1777


def test_a_store_in_postgresql_has_no_files(site):
    site.write("sessions.json", b"{}").chmod(0o644)
    site.configure(session={"store": f"postgresql://me:{SHORT}@127.0.0.1/sessions"})
    assert worries(site) == set()
    assert SHORT not in site.ok("security", "audit", "--fix").out


def test_approved_senders_count_as_people(site):
    site.configure(session=MAIN, channels={"telegram": {"allowFrom": [1]}})
    assert not found(site, SHARED)
    ensure_store(site.location)
    with open_at(site.location) as store:
        pairing.set_approved(store, "telegram", "default", "2", True)
    assert "2 people on telegram" in found(site, SHARED)[0]["detail"]
