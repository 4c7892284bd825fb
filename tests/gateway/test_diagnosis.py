"""An operator can see why something does not work, and the cure takes effect."""

from tests.serving import eventually


def test_a_failed_turn_is_explained_in_the_log_and_by_show(start, site, model):
    model.answer = lambda handler, _: handler.refuse(400, "a quoted secret")
    gateway = start(**model.config())
    key = gateway.connect().inbound("ann")["sessionKey"]
    log = gateway.log.read_text()
    assert "failed (mock/one answers 400)" in log
    assert "secret" not in log
    last = site.ok("sessions", "show", key).out.splitlines()[-1]
    assert "This turn has no answer" in last
    assert "a quoted secret" in last


def test_a_key_that_is_added_to_the_env_file_applies_at_once(start, site, model):
    config = model.config()
    config["models"]["providers"]["mock"]["apiKey"] = "${LATE_KEY}"
    client = start(**config).connect()

    def answer():
        return client.inbound("ann")["replies"][0]["text"]

    assert "LATE_KEY" in answer()
    (site.state / ".env").write_text("LATE_KEY=abc\n")
    eventually(lambda: answer().startswith("re: "))


def test_doctor_names_a_binding_or_an_id_that_can_match_nothing(site):
    site.configure(
        bindings=[{"agentId": "wrok", "match": {"channel": "irc"}}],
        commands={"ownerAllowFrom": ["irc: ann", "irc:bob"]},
    )
    report = site.ok("doctor").out
    assert "the agent 'wrok', which is not in agents.entries" in report
    assert ("'irc: ann' matches nobody" in report, "irc:bob" in report) == (True, False)


def test_doctor_says_what_it_has_checked_and_what_it_has_left_out(site):
    site.add("main")
    site.configure(agents={"list": [{"id": "main"}, {"id": "work"}]})
    assert "checked and sound" in site.imported().ok("doctor").out
    report = site.ok("doctor", "--session-sqlite", "validate").out
    assert "no store of Node's to validate" in report
    assert "left out (work): add --session-sqlite-all-agents" in report
