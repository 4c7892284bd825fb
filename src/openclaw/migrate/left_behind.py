"""Names each kind of Node's state that an import does not bring."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from glob import escape, glob

from openclaw.config.paths import Location
from openclaw.errors import StoreError
from openclaw.migrate.node_tables import SHARED_DATABASE
from openclaw.store.sqlite.connection import connect_untouched, explained

_KEYS = "subscription logins and the secret store (set models.providers.<name>.apiKey)"

# Node has moved most kinds from files into tables, each in a different release.
_FILES = {
    "the history of cron jobs and tasks": ("cron/runs/*", "tasks/*.sqlite", "flows/*.sqlite"),
    "paired devices": ("devices/paired.json", "nodes/paired.json"),
    _KEYS: ("credentials/oauth.json",),
    "logins to chat networks": ("credentials/*/*",),
    "undelivered replies": ("delivery-queue/*.json", "session-delivery-queue/*.json"),
    "the register of sub-agent runs": ("subagents/runs.json",),
    "command approvals": ("exec-approvals.json",),
    "the memory index": ("memory/*",),
    "skills, plug-ins and hooks": ("skills/*", "extensions/*", "hooks/*"),
    "sandboxes and worktrees": ("sandboxes/*",),
}
_TABLES = {
    "the history of cron jobs and tasks": (
        "cron_run_logs",
        "cron_run_receipts",
        "task_runs",
        "flow_runs",
    ),
    "paired devices": ("device_pairing_paired", "node_pairing_paired"),
    "push subscriptions": ("web_push_subscriptions", "apns_registrations"),
    _KEYS: ("secret_store_entries",),
    "logins to MCP servers": ("mcp_oauth_stores",),
    "undelivered replies": ("delivery_queue_entries",),
    "chat messages that Node had yet to answer": ("channel_ingress_events",),
    "the register of sub-agent runs": ("subagent_runs",),
    "bindings of chats to sessions": ("current_conversation_bindings",),
    "command approvals": ("exec_approvals_config", "operator_approvals"),
    "the memory index": ("memory_index_chunks", "memory_entry_origins"),
    "standing intents": ("standing_intents",),
    "session members and suggestions": ("session_members", "session_suggestions"),
    "session groups and projects": ("session_groups", "projects"),
    "boards and progress cards": ("board_tabs", "board_widgets", "session_progress_cards"),
    "user profiles and preferences": ("user_profiles", "user_preferences"),
    "meeting transcripts": ("meeting_transcript_sessions",),
    "the state of ACP sessions": ("acp_sessions",),
    "the audit log": ("audit_events",),
    "skills, plug-ins and hooks": (
        "plugin_state_entries",
        "plugin_blob_entries",
        "skill_workshop_proposals",
    ),
    "sandboxes and worktrees": ("sandbox_registry_entries", "worktrees", "worker_environments"),
}
_ROWS_THAT_COUNT = {
    "channel_ingress_events": "status != 'completed'",
    "plugin_state_entries": "plugin_id NOT LIKE 'telegram%'",
}
# These stay in use where they are, unless the import is a copy into another state directory.
_FILES_OF_A_COPY = {
    "auth profiles and secrets": ("agents/*/agent/auth-profiles.json", "secrets.json"),
    "the config": ("openclaw.json", "clawdbot.json", ".env"),
    "workspaces, with their memory notes": ("workspace", "workspace-*"),
}


def not_imported(state: str, origins: Sequence[Location], *, is_copy: bool = False) -> list[str]:
    """A line for each kind that the state directory has, with the places where it is."""
    found = list(_in_files(state, _FILES | _FILES_OF_A_COPY if is_copy else _FILES))
    databases = [f"{state}/{SHARED_DATABASE}", *(each.database for each in origins)]
    for path in filter(os.path.isfile, databases):
        found += ((kind, path) for kind in _in_tables(path))
    places: dict[str, dict[str, None]] = {}
    for kind, path in found:
        places.setdefault(kind, {})[path] = None
    return [f"{kind}: {', '.join(paths)}" for kind, paths in places.items()]


def _in_files(state: str, kinds: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str]]:
    for kind, patterns in kinds.items():
        for pattern in patterns:
            is_folder = os.path.basename(pattern) in ("*", "*.json")
            for path in sorted(glob(f"{escape(state)}/{pattern}")):
                yield kind, os.path.dirname(path) if is_folder else path


def _in_tables(path: str) -> list[str]:
    try:
        with explained(path), closing(connect_untouched(path)) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
            if "schema_meta" not in tables:
                return []  # It is our own database, which has a table of cron jobs too.

            def has_rows(table: str) -> bool:
                query = f"SELECT 1 FROM {table} WHERE {_ROWS_THAT_COUNT.get(table, 1)} LIMIT 1"
                return table in tables and bool(db.execute(query).get)

            return [kind for kind, names in _TABLES.items() if any(map(has_rows, names))]
    except StoreError:
        return ["whatever is in a database that cannot be read"]
