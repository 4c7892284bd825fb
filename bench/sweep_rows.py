"""What the sweep asks. Rows run in order, and a later one may undo an earlier one."""

from bench.sweep_stores import LONG, probe

# Their work or their answer is the whole store, so they may grow with it.
WHOLE = ("backup", "sessions copy", "sessions export --format legacy")
# Their answer is a whole transcript.
WHOLE_TRANSCRIPT = ("sessions export --session-key LONG", "sessions.export LONG")
WHOLE_TRANSCRIPT += ("sessions compact LONG",)

OFFLINE = [
    "status --json",
    "sessions --json",
    "sessions list --json --all-agents",
    "sessions list --json --active 60",
    "sessions list --json --match *probe1*",
    "sessions show LONG",
    "sessions search needle",
    "sessions tail",
    "sessions export --session-key KEY",
    "sessions export --session-key LONG",
    "sessions export-trajectory --session-key KEY --workspace OUT",
    "sessions usage --json",
    "sessions cleanup --dry-run --json",
    "sessions cleanup --enforce --json",
    "sessions archive KEY",
    "sessions unarchive KEY",
    "sessions delete KEY --yes",
    "sessions restore --list --json",
    "sessions restore KEY",
    "sessions purge KEY --yes",
    "security audit",
    "doctor",
    "pairing list",
    "gateway confirm",
    "completion bash",
    "sessions export --format legacy --output OUT/legacy",
    "sessions copy --to OUT/copy/agents/{agentId}/sessions/sessions.json",
    "backup create --output OUT/backup.tar.zst",
    "backup verify OUT/backup.tar.zst",
    "backup restore OUT/backup.tar.zst --target OUT/restored",
    "backup restore OUT/backup.tar.zst --session LONG",
]
ONLINE = [
    "gateway call health",
    "health",
    "channels status",
    "pairing approve signal CODE",
    "pairing revoke signal STRANGER",
    "dashboard --no-open",
    "agent --agent main -m hello",
    "cron add --name tea --every 10h --message hello --no-deliver --json",
    "cron list",
    "cron status",
    "cron edit JOB --name coffee",
    "cron disable JOB",
    "cron enable JOB",
    "cron run JOB",
    "cron runs JOB",
    "cron remove JOB",
    "cron add --name tea --every 9h --message hello --no-deliver --json",
    "cron rm JOB",
    "sessions compact LONG --max-lines 10",
]
ON_NODE = (
    "status",
    "sessions --json",
    "sessions list --json --a",
    "sessions tail",
    "sessions cleanup",
    "security audit",
    "gateway call",
    "cron list",
)


def methods(key, unique, index_job):
    """The label, whose first word is the method, and the params. Capitals stand for ids."""
    said = {"sessionKey": key, "message": "hello"}
    job = {
        "name": unique,
        "schedule": {"kind": "every", "everyMs": 36_000_000},
        "sessionTarget": "isolated",
        "wakeMode": "now",
        "payload": {"kind": "agentTurn", "message": "hello"},
        "delivery": {"mode": "none"},
    }
    bare = "health status agents.list models.list dashboard.link sessions.storage sessions.removed"
    bare += " sessions.cleanup.preview sessions.cleanup.progress sessions.list"
    bare += " sessions.subscribe sessions.unsubscribe sessions.cleanup.background"
    bare += " channels.status pairing.list cron.status usage.cost sessions.usage"
    file = {"mimeType": "text/plain", "fileName": "a.txt", "content": "QUJD" * 15_000}
    return {name: {} for name in bare.split()} | {
        "sessions.list search": {"search": "probe1"},
        "sessions.list match": {"match": "*probe1*"},
        "sessions.list label": {"label": "p1"},
        "sessions.list active": {"activeMinutes": 60},
        "sessions.list archived": {"archived": True},
        "sessions.list previews": {"includeLastMessage": True, "includeDerivedTitles": True},
        "sessions.removed match": {"match": "*probe1*"},
        "sessions.resolve key": {"key": key},
        "sessions.resolve label": {"label": "p1"},
        "sessions.resolve id": {"sessionId": "SESSION"},
        "sessions.describe": {"key": key},
        "usage.tokens": {"by": "person", "days": 30},
        "pairing.approve": {"channel": "signal", "code": "CODE"},
        "pairing.dismiss": {"channel": "signal", "code": "CODE"},
        "sessions.preview LONG": {"keys": [LONG]},
        "chat.history LONG": {"sessionKey": LONG, "limit": 50},
        "sessions.transcript LONG": {"key": LONG, "around": 30},
        "sessions.export LONG": {"key": LONG},
        "sessions.search rare": {"query": "needle"},
        "sessions.search match": {"query": "needle", "match": "*probe1*"},
        "sessions.create": {},
        "sessions.create fork": {"parentSessionKey": key, "fork": True},
        "sessions.patch label": {"key": key, "label": unique},
        "sessions.patch pin": {"key": key, "pinned": False},
        "chat.inject LONG": {"sessionKey": LONG, "message": "hello"},
        "chat.send": said | {"idempotencyKey": unique},
        "agent.wait": {"runId": unique},
        "agent": said | {"idempotencyKey": f"{unique}-agent"},
        "chat.send failing": said
        | {"message": "slow", "idempotencyKey": f"{unique}!", "timeoutMs": 5},
        "agent.wait failing": {"runId": f"{unique}!"},
        "chat.retry": {"sessionKey": key},
        "chat.abort": {"sessionKey": key},
        "inbound.send": inbound(unique),
        "inbound.send file": inbound(f"{unique}f") | {"attachments": [file]},
        "sessions.attachment": {
            "key": f"agent:main:irc:direct:{unique}f",
            "position": 1,
            "index": 0,
        },
        "outbound.ack": {"id": "main:1"},
        "system-event": {"text": "hello"},
        "wake": {"text": "hello", "mode": "next-heartbeat"},
        "cron.add": job,
        "cron.list": {},
        "cron.get": {"id": "JOB"},
        "cron.update": {"id": "JOB", "patch": {"name": "coffee"}},
        "cron.run": {"id": "JOB"},
        "cron.runs": {"id": "JOB"},
        "cron.remove": {"id": "JOB"},
        "sessions.compact": {"key": key, "maxLines": 10},
        "sessions.reset": {"key": key},
        "sessions.delete": {"key": key},
        "sessions.restore": {"key": key},
        "sessions.cleanup": {"enforce": True},
        "sessions.maintain": index_job,
        "sessions.purge": {"person": f"irc:{unique}f"},
    }


def inbound(peer):
    return {"channel": "irc", "peer": {"kind": "direct", "id": peer}, "text": "hello"}


def routes(unique):
    """The path, and the body of a POST."""
    return dict.fromkeys(["/", "/ui/", "/healthz", "/readyz", "/metrics", "/v1/models"]) | {
        "/v1/export": {"key": probe(50)},
        "/v1/inbound": inbound(unique),
        "/v1/chat/completions": {
            "model": "openclaw",
            "messages": [{"role": "user", "content": "hello"}],
        },
        "/hooks/wake": {"text": "hello", "mode": "next-heartbeat"},
        "/hooks/agent": {"message": "hello", "deliver": False},
    }


def calls(sessions, sdk, key, wait):
    """Each gives something true if it succeeded."""
    message = {"role": "user", "content": "hello"}
    return {
        "route": lambda: sessions.route("irc", "ann"),
        "address": lambda: sessions.address(key),
        "get": lambda: sessions.get(key),
        "list": sessions.list,
        "list match": lambda: sessions.list("*probe1*"),
        "history LONG": lambda: sessions.history(LONG, 50),
        "append LONG": lambda: sessions.append(LONG, message | {"role": "assistant"}),
        "search": lambda: sessions.search("needle"),
        "reset": lambda: sessions.reset(key),
        "history earlier": lambda: sessions.history(key, 50, generation=1),
        "delete": lambda: sessions.delete(key),
        "restore": lambda: sessions.restore(key),
        "cleanup dry": lambda: sessions.cleanup(dry_run=True),
        "cleanup": sessions.cleanup,
        "undo_cleanup": sessions.undo_cleanup,
        "add_items": lambda: wait(sdk.add_items([message, message])) is None,
        "get_items": lambda: wait(sdk.get_items(50)),
        "pop_item": lambda: wait(sdk.pop_item()),
        "clear_session": lambda: wait(sdk.clear_session()) is None,
        "close": lambda: sessions.close() is None,
    }
