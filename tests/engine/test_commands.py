"""Every command on a session in every state, through every interface."""

import json
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

import openclaw
from openclaw.config.loading import standard_location
from openclaw.store.opening import open_at
from tests.model import running_model
from tests.serving import eventually, serving

STATES = ["live", "packed", "archived", "running", "locked", "missing"]
# "absent" and "same" change nothing, like a refusal, but are no error of the caller's.
RULES = {
    "append": "done done refused busy done done",
    "reset": "done done refused done refused absent",
    "archive": "done done same busy done absent",
    "unarchive": "same same done same same absent",
    "delete": "done done done done done absent",
    "restore": "absent done absent absent absent absent",
    "patch": "done done done done done done",
    "patch another id": "refused refused refused refused refused refused",
    "delete another id": "refused refused refused refused refused absent",
}
# Each of these is a named parameter of the command.
DIFFERENCES = {
    ("rpc", "append", "running"): "done",
    ("rpc", "append", "missing"): "refused",
    ("rpc", "reset", "missing"): "done",
    ("rpc", "archive", "missing"): "done",
    ("rpc", "archive", "running"): "refused",  # Node's clients expect that code.
    ("library", "reset", "running"): "busy",
    ("library", "delete", "running"): "busy",
}
FIELDS = {"archived": {"archivedAt": 1}, "locked": {"modelSelectionLocked": True}}


class Rpc:
    commands = ("append", "reset", "archive", "delete", "restore", "patch")
    commands += ("patch another id", "delete another id")

    def __init__(self, client):
        self.client = client

    def run(self, command, key):
        method, params = {
            "append": ("chat.inject", {"sessionKey": key, "message": "appended"}),
            "reset": ("sessions.reset", {"key": key}),
            "archive": ("sessions.patch", {"key": key, "archived": True}),
            "delete": ("sessions.delete", {"key": key}),
            "restore": ("sessions.restore", {"key": key}),
            "patch": ("sessions.patch", {"key": key, "label": key}),
        }[command.split()[0]]
        if "another id" in command:
            params["expectedSessionId"] = "another"
        reply = self.client.reply(self.client.send(method, **params))
        if not reply["ok"]:
            return {"INVALID_REQUEST": "refused", "UNAVAILABLE": "busy"}[reply["error"]["code"]]
        found = reply["payload"]
        if command == "archive" and found["entry"]["archivedAt"] == 1:
            return "touched"
        return "absent" if found.get("deleted") is False or found.get("notFound") else "done"


class Cli:
    commands = ("archive", "unarchive", "delete", "restore")

    def __init__(self, site):
        self.site = site

    def run(self, command, key):
        if command == "restore":
            result = self.site.run("sessions", "restore", key, "--json")
            assert result.status == bool(result.json["restored"]["notFound"])
            return "absent" if result.status else "done"
        arguments = ("sessions", command, key, "--json", *["--yes"] * (command == "delete"))
        (foreseen,) = self.site.run(*arguments, "--dry-run").json["results"]
        result = self.site.run(*arguments)
        (outcome,) = result.json["results"]
        assert result.status == (not outcome["ok"]) == (not foreseen["ok"])
        if outcome["status"] == "failed":
            return "busy" if "turn is running" in outcome["error"] else "refused"
        statuses = {"not_found": "absent", "already_archived": "same", "not_archived": "same"}
        return statuses.get(outcome["status"], "done")


class Library:
    commands = ("append", "reset", "delete", "restore")

    def __init__(self, sessions):
        self.sessions = sessions

    def run(self, command, key):
        messages = [{"role": "assistant", "content": "appended"}] * (command == "append")
        try:
            return "done" if getattr(self.sessions, command)(key, *messages) else "absent"
        except openclaw.NotFoundError:
            return "absent"
        except openclaw.BusyError:
            return "busy"
        except openclaw.InvalidInputError:
            return "refused"


def key_for(command, state):
    return f"agent:main:{command.replace(' ', '-')}-{state}"


def stored(location, key):
    """All that the store holds of a key."""
    with open_at(location) as store, store.snapshot(), store.packs:
        session, records = store.session(key), store.pack_index.of_key(key)
        kept = session or (records and store.packs.read(records[0]).session)
        return {
            "is_live": bool(session),
            "packed": [(each.reason, each.removed_at) for each in records],
            "entry": json.loads(kept.entry.whole()) if kept else None,
            "transcripts": [b"".join(t.events.blocks()) for t in kept.transcripts] if kept else [],
            "inbox": store.queues.inbox(key),
        }


def check_effect(command, before, after):
    entry, everything = after["entry"], b"".join(after["transcripts"])
    assert all(each in everything for each in before["transcripts"])
    assert after["is_live"] == (command != "delete")
    assert [reason for reason, _ in after["packed"]] == ["deleted"] * (command == "delete")
    if command == "append":
        assert b"appended" in after["transcripts"][-1]
    elif command == "reset":
        assert entry["sessionId"] != (before["entry"] or {}).get("sessionId")
        assert after["transcripts"][-1] == b""
    elif command == "patch":
        assert entry["label"].startswith("agent:main:patch")
    elif command == "restore":
        assert entry == before["entry"]
    else:
        assert command == "delete" or ("archivedAt" in entry) == (command == "archive")


def check_turn_ended(command, after):
    """The message that waited behind the turn is in the transcript now."""
    assert after["entry"].get("status") == (None if command == "reset" else "killed")
    assert after["inbox"] == []
    assert b"waiting" in b"".join(after["transcripts"])


@pytest.mark.parametrize(
    ("interface", "has_gateway"),
    [("rpc", True), ("cli", True), ("cli", False), ("library", True), ("library", False)],
)
@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_every_interface_keeps_the_same_rules(site, request, backend, interface, has_gateway):
    url = request.getfixturevalue("url") if backend == "postgres" else ""
    location = replace(standard_location(str(site.state), "main"), url=url)
    commands = {"rpc": Rpc, "cli": Cli, "library": Library}[interface].commands
    for command in commands:
        for state in STATES[:-1]:
            name = key_for(command, state).removeprefix("agent:main:")
            site.add(name, days_old=60 if state == "packed" else 0.01, **FIELDS.get(state, {}))
    with ExitStack() as stack:
        model = stack.enter_context(running_model())
        session = {"store": url, "maintenance": {"mode": "warn"}}
        site.configure(session=session, **model.config(maxConcurrent=len(commands)))
        site.imported().cleanup("--enforce")
        gateway = stack.enter_context(serving(site))
        stack.callback(model.go.set)
        client = gateway.connect()
        for command in commands:
            key = key_for(command, "running")
            for text in ("hold", "waiting"):
                client.call("chat.send", sessionKey=key, message=text, idempotencyKey=text)
        eventually(lambda: len(model.requests) == len(commands))
        if not has_gateway:
            gateway.process.kill()
            gateway.process.wait()
        caller = {
            "rpc": Rpc(client),
            "cli": Cli(site),
            "library": Library(stack.enter_context(openclaw.open(site.state))),
        }[interface]
        expected, found = {}, {}
        for command in commands:
            rules = dict(zip(STATES, RULES[command].split(), strict=True))
            for state in STATES:
                key = key_for(command, state)
                expected[key] = DIFFERENCES.get((interface, command, state), rules[state])
                if state == "running" and not has_gateway:
                    expected[key] = rules["live"]
                before = stored(location, key)
                found[key] = caller.run(command, key)
                after = stored(location, key)
                if found[key] == "touched":  # a patch always sets updatedAt
                    found[key], after["entry"]["updatedAt"] = "same", before["entry"]["updatedAt"]
                if found[key] != "done":
                    assert after == before, key
                    continue
                check_effect(command, before, after)
                if state == "running" and (not has_gateway or command in ("reset", "delete")):
                    check_turn_ended(command, after)
        assert found == expected
