import json

import pytest

from openclaw.config import loading
from openclaw.config.paths import Location, Paths
from openclaw.config.quantities import parse_duration, parse_size
from openclaw.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    def load(text, env=None, **others):
        for name, content in {"openclaw.json": text, **others}.items():
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        env = {"OPENCLAW_STATE_DIR": str(tmp_path), **(env or {})}
        return loading.load(Paths.find(env), env)

    return load


@pytest.mark.parametrize(
    "text",
    [
        '{"session": {"maintenance": {"maxEntries": 7}}}',
        "\ufeff// mine\r\n{session: {maintenance: {maxEntries: 7.0, /* x */},},}\r\n",
    ],
)
def test_json5_as_people_save_it(load, text):
    assert load(text).settings.session.maintenance.max_entries == 7


def test_a_file_of_comments_means_defaults(load):
    assert load("// nothing yet\n").settings.default_agent == "main"


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("{\n\nsession: {a: }}", "line 3"),
        ("[]", "one object"),
        ("\n", "is empty"),
        ("{}".encode("utf-16"), "UTF-8"),
        ("{a:" * 100_000, "deeper"),
        ('{"a":' * 200 + "1" + "}" * 200, "deeper"),
        ("{Session: {}}", "did you mean session"),
        ("{session: {maintenance: {pruneAftr: 1}}}", "did you mean pruneAfter"),
        ("{session: {maintenance: {pruneAfter: '2w'}}}", "pruneAfter: '2w'"),
        ("{session: {maintenance: {maxDiskBytes: true}}}", "maxDiskBytes"),
        ("{session: {maintenance: {rules: [{match: '*', pruneAfter: 0}]}}}", r"rules\[0\]"),
        ("{session: {dmScope: 'per peer'}}", "dmScope.*per-peer"),
        ("{session: {store: null}}", "session.store"),
        ("{session: {idleMinutes: 5}}", "doctor --fix"),
        ("{session: {resetByType: {dm: {}}}}", "doctor --fix"),
        ("{session: {mainKey: '${UNSET}'}}", "session.mainKey.*UNSET"),
        ("{$include: 'openclaw.json'}", "circle"),
        ("{$include: 'absent.json'}", "names no file"),
        ("{$include: '../other.json'}", "outside"),
        ("{$include: 5}", "must be a path"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_its_cause(load, text, saying):
    with pytest.raises(ConfigError, match=saying):
        load(text)


def test_variables_come_from_three_places_and_only_where_needed(load):
    text = "{env: {vars: {C: 'c', A: 'no'}}, session: {mainKey: '${A}${B}${C}$${D}'}, tools: '${UNSET}'}"
    config = load(text, {"A": "a"}, **{".env": "\ufeff# secret\r\nB='b'\r\nA=no\r\n"})
    assert config.settings.session.main_key == "abc${D}"
    assert config.ignored == ["env", "tools"]


def test_includes_merge_in_order_and_siblings_win(load):
    session = load(
        "{session: {$include: ['a', 'b'], mainKey: 'own'}}",
        a="{mainKey: 'a', resetTriggers: ['/a'], maintenance: {maxEntries: 1, mode: 'warn'}}",
        b="{resetTriggers: ['/b'], maintenance: {$include: 'c'}}",
        c="{maxEntries: 3}",
    ).settings.session
    assert (session.main_key, session.reset_triggers) == ("own", ("/a", "/b"))
    assert (session.maintenance.max_entries, session.maintenance.mode) == (3, "warn")


def test_includes_nest_ten_deep(load):
    chain = {str(n): f"{{$include: '{n + 1}'}}" for n in range(1, 11)}
    assert load("{$include: '2'}", **chain, **{"11": "{}"}).settings.default_agent == "main"
    with pytest.raises(ConfigError, match="10 levels"):
        load("{$include: '1'}")


def test_agents_and_a_templated_store(load):
    text = "{agents: {list: [{id: 'A b'}, {id: 'c', default: true}]}, session: {store: '~/{agentId}.json'}}"
    config = load(text, {"OPENCLAW_HOME": "/h"})
    assert config.settings.default_agent == "c"
    assert [each.database for each in config.configured_locations()] == [
        "/h/a-b.sqlite",
        "/h/c.sqlite",
    ]


@pytest.mark.parametrize(
    ("selector", "agent", "database"),
    [
        (
            "/s/agents/Work/sessions/sessions.json",
            "work",
            "/s/agents/Work/agent/openclaw-agent.sqlite",
        ),
        (
            "/s/agents/w/agent/openclaw-sessions.sqlite",
            "w",
            "/s/agents/w/agent/openclaw-agent.sqlite",
        ),
        ("/d/sessions.json", "main", "/d/openclaw-agent.sqlite"),
        ("/d/x.json", "main", "/d/x.sqlite"),
        ("/d/x.sqlite", "main", "/d/x.sqlite"),
    ],
)
def test_selectors(selector, agent, database):
    location = Location.select(selector, "main")
    assert (location.agent_id, location.database) == (agent, database)


def test_a_profile_moves_only_the_default_state():
    assert Paths.find({"HOME": "/h"}, "Work").config == "/h/.openclaw-Work/openclaw.json"
    assert Paths.find({"HOME": "/h"}, "default").state == "/h/.openclaw"
    assert Paths.find({"HOME": "/h", "OPENCLAW_STATE_DIR": "~/s"}, "work").state == "/h/s"


def test_quantities():
    assert [parse_duration(each) for each in (" 1D12h ", 0.5, "1.5ms")] == [
        129_600_000,
        43_200_000,
        2,
    ]
    assert [parse_size(each) for each in ("1.5KB", 10, "2g")] == [1536, 10, 2 << 30]
    with pytest.raises(ValueError, match="too large"):
        parse_duration("9" * 400)


def test_fix_rewrites_the_file_that_holds_the_setting_and_keeps_a_copy(site):
    main, included = site.state / "openclaw.json", site.state / "session.json5"
    main.write_text("// stays\n{session: {$include: 'session.json5'}}")
    text = "// mine\n{idleMinutes: 9, mainKey: '$${X}', resetByType: {dm: {mode: 'daily'}}}"
    included.write_text(text)
    site.fails("doctor", saying="doctor --fix")
    assert f"{included}.bak" in site.ok("doctor", "--fix").out
    assert json.loads(included.read_text()) == {
        "mainKey": "$${X}",
        "resetByType": {"direct": {"mode": "daily"}},
        "reset": {"mode": "idle", "idleMinutes": 9},
    }
    assert (site.state / "session.json5.bak").read_text() == text
    assert main.read_text().startswith("// stays")


def test_doctor_lists_only_what_no_part_reads(site):
    site.configure(
        tools={"profile": "coding", "exec": {}},
        memory={"search": {"rememberAcrossConversations": True}},
    )
    assert site.ok("doctor", "--json").json["config"]["ignored"] == ["tools.exec"]


def test_a_value_is_read_as_meant(load):
    clean = load(
        '{session: {dmScope: "per-peer", reset: {mode: "idle", idleMinutes: 30}, maintenance:'
        ' {mode: "warn", maxEntries: 50, pruneAfter: "7d"}}, agents: {list: [{id: "a", default: true}]}}'
    )
    typed = load(
        '{session: {dmScope: " Per-Peer ", reset: {mode: "IDLE", idleMinutes: "30"}, maintenance:'
        ' {mode: "Warn ", maxEntries: " 50.0", pruneAfter: " 7d "}},'
        ' agents: {list: [{id: " a", default: "True"}]}}'
    )
    assert typed.settings == clean.settings
