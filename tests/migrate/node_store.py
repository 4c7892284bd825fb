"""Node's SQLite file, made here from the columns that we read."""

from contextlib import closing

import apsw

from openclaw.store.chunks import compress
from tests.support import entry, transcript

SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA user_version = 23;
CREATE TABLE schema_meta (meta_key, role);
CREATE TABLE session_nodes (session_key, current_session_id, entry_json, updated_at);
CREATE TABLE session_windows (session_key, session_id, created_at, updated_at);
CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);
CREATE TABLE session_transcript_cold_archives (session_id, archive_name, event_count, archive_blob);
CREATE TABLE session_pending_inputs
    (seq, input_id, session_id, accepted_at, state, message_json, consumed_event_id);
CREATE TABLE memory_session_tombstones (session_id, agent_id, reason, created_at);
"""


def connect(site):
    is_new = not site.database.exists()
    site.database.parent.mkdir(parents=True, exist_ok=True)
    db = apsw.Connection(str(site.database))
    if is_new:
        db.execute(SCHEMA).fetchall()
    return db


def add(node, key, session_id, texts, at=1_800_000_000_000):
    node.execute("DELETE FROM session_nodes WHERE session_key = ?", (key,))
    for table in ("session_windows", "transcript_events"):
        node.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))
    node.execute(
        "INSERT INTO session_nodes VALUES (?, ?, ?, ?)",
        (key, session_id, entry(session_id, at).decode(), at),
    )
    node.execute("INSERT INTO session_windows VALUES (?, ?, ?, ?)", (key, session_id, at, at))
    lines = transcript(session_id, texts)
    for seq, line in enumerate(lines):
        forms = (None, compress(line)) if seq % 2 else (line.decode(), None)
        node.execute("INSERT INTO transcript_events VALUES (?, ?, ?, ?)", (session_id, seq, *forms))
    return lines


def node_writes(site, *session, **options):
    """Node starts, stores one session, and stops."""
    with closing(connect(site)) as node:
        return add(node, *session, **options)
