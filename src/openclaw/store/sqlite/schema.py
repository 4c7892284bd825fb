"""The tables, and the steps from each released version to the next."""

import apsw

from _fastcore import flags
from openclaw.errors import StoreError

APPLICATION_ID = 0x4F434C57  # "OCLW"
SET_APART_FLAGS = flags.PINNED | flags.ARCHIVED
SET_APART = f"flags & {SET_APART_FLAGS}"

# Rows of `chunks`, `tails` and `trajectories` have the id `transcript << 32 | first event`, which
# keeps a transcript's rows together and in order with no index.
_VERSION_1 = f"""
PRAGMA application_id = {APPLICATION_ID};

CREATE TABLE counters (revision INTEGER NOT NULL, transcript INTEGER NOT NULL) STRICT;
INSERT INTO counters VALUES (0, 0);

-- A key outlives its row while a pack holds it, so a cleanup leaves this wide index alone.
CREATE TABLE keys (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE) STRICT;

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,
    updated_at INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    transcript INTEGER NOT NULL
) STRICT;
CREATE INDEX sessions_by_time ON sessions (updated_at, flags);
CREATE INDEX sessions_by_transcript ON sessions (transcript);
CREATE INDEX sessions_set_apart ON sessions (updated_at, flags) WHERE {SET_APART};

CREATE TABLE labels (session INTEGER PRIMARY KEY, label TEXT NOT NULL) STRICT;
CREATE INDEX labels_by_label ON labels (label);

CREATE TABLE tallies (flags INTEGER PRIMARY KEY, sessions INTEGER NOT NULL) STRICT;
CREATE TRIGGER tally_insert AFTER INSERT ON sessions BEGIN
    INSERT INTO tallies VALUES (new.flags, 1) ON CONFLICT DO UPDATE SET sessions = sessions + 1;
END;
CREATE TRIGGER tally_delete AFTER DELETE ON sessions BEGIN
    UPDATE tallies SET sessions = sessions - 1 WHERE flags = old.flags;
END;
CREATE TRIGGER tally_update AFTER UPDATE OF flags ON sessions WHEN new.flags != old.flags BEGIN
    UPDATE tallies SET sessions = sessions - 1 WHERE flags = old.flags;
    INSERT INTO tallies VALUES (new.flags, 1) ON CONFLICT DO UPDATE SET sessions = sessions + 1;
END;

CREATE TABLE entries (id INTEGER PRIMARY KEY, json BLOB NOT NULL) STRICT;
CREATE TABLE bulky (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    name TEXT NOT NULL,
    frame BLOB NOT NULL
) STRICT;
CREATE TABLE entry_bulky (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    bulky INTEGER NOT NULL,
    PRIMARY KEY (session, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX entry_bulky_by_bulky ON entry_bulky (bulky);

-- Session ids are random, and an index of their hashes is a third the size.
CREATE TABLE transcripts (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    id_hash INTEGER NOT NULL,
    events INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    sealed_bytes INTEGER NOT NULL,
    tail_bytes INTEGER NOT NULL,
    trajectory_bytes INTEGER NOT NULL,
    leaf TEXT,
    trajectory_size INTEGER NOT NULL
) STRICT;
CREATE INDEX transcripts_by_id_hash ON transcripts (id_hash);

CREATE TABLE generations (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    transcript INTEGER NOT NULL,
    ended_at INTEGER NOT NULL,
    is_archive INTEGER NOT NULL,
    PRIMARY KEY (session, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX generations_by_transcript ON generations (transcript);

CREATE TABLE chunks (
    id INTEGER PRIMARY KEY,
    events INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    size INTEGER NOT NULL,
    frame BLOB NOT NULL
) STRICT;
CREATE TABLE tails (id INTEGER PRIMARY KEY, lines BLOB NOT NULL) STRICT;
CREATE TABLE trajectories (
    id INTEGER PRIMARY KEY,
    events INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    size INTEGER NOT NULL,
    at INTEGER NOT NULL DEFAULT (unixepoch() * 1000),
    frame BLOB NOT NULL
) STRICT;
CREATE INDEX trajectories_by_time ON trajectories (at, size);

CREATE TABLE packs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    records INTEGER NOT NULL,
    live INTEGER NOT NULL,
    newest INTEGER NOT NULL
) STRICT;
CREATE TABLE removed (
    pack INTEGER NOT NULL,
    position INTEGER NOT NULL,
    key INTEGER NOT NULL,
    session_id TEXT NOT NULL,
    reason TEXT NOT NULL,
    removed_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    archived INTEGER NOT NULL,
    events INTEGER NOT NULL,
    PRIMARY KEY (pack, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX removed_by_key ON removed (key);
CREATE INDEX removed_by_time ON removed (removed_at);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    at INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE TABLE receipts (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    key TEXT NOT NULL,
    at INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;

CREATE TABLE inbox (id INTEGER PRIMARY KEY, key TEXT NOT NULL, body BLOB NOT NULL) STRICT;
CREATE INDEX inbox_by_key ON inbox (key);

CREATE TABLE cron_jobs (id TEXT PRIMARY KEY, body BLOB NOT NULL) STRICT;
CREATE TABLE cron_runs (
    id INTEGER PRIMARY KEY,
    job TEXT NOT NULL,
    key TEXT NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX cron_runs_by_job ON cron_runs (job);

CREATE TABLE marks (mark BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;
"""

_VERSION_2 = """
CREATE TABLE parents (
    session INTEGER NOT NULL,
    parent TEXT NOT NULL,
    PRIMARY KEY (session, parent)
) STRICT, WITHOUT ROWID;
CREATE INDEX parents_by_parent ON parents (parent);
INSERT OR IGNORE INTO parents SELECT e.id, value FROM entries e, json_each(CAST(e.json AS TEXT))
    WHERE (instr(e.json, CAST('"spawnedBy"' AS BLOB))
        OR instr(e.json, CAST('"parentSessionKey"' AS BLOB)))
    AND key IN ('spawnedBy', 'parentSessionKey') AND type = 'text';

-- A watermark: the transcripts up to this one are in the search index, or in `search_due`.
ALTER TABLE counters ADD COLUMN searched INTEGER NOT NULL DEFAULT 0;
CREATE TABLE search_due (transcript INTEGER PRIMARY KEY) STRICT;
CREATE TABLE search_stale (transcript INTEGER PRIMARY KEY) STRICT;
CREATE TABLE search_progress (
    transcript INTEGER PRIMARY KEY,
    events INTEGER NOT NULL,
    leaf TEXT,
    is_branched INTEGER NOT NULL
) STRICT;
CREATE TABLE search_messages (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    is_abandoned INTEGER NOT NULL
) STRICT;
-- The words come folded and spaced. Segments are merged in steps of our own, between requests.
CREATE VIRTUAL TABLE search_words USING fts5(
    words, content = '', contentless_delete = 1, tokenize = 'ascii'
);
INSERT INTO search_words (search_words, rank) VALUES
    ('automerge', 0), ('crisismerge', 256), ('usermerge', 6), ('hashsize', 16777216);
"""

_VERSION_3 = f"""
CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT;
INSERT INTO state VALUES ('clock', CAST('[' || (unixepoch() * 1000) || ',0]' AS BLOB));
CREATE TABLE restored (session INTEGER PRIMARY KEY, at INTEGER NOT NULL) STRICT;
CREATE TABLE tombstones (digest BLOB PRIMARY KEY, at INTEGER NOT NULL) STRICT, WITHOUT ROWID;

UPDATE sessions SET flags = flags | {flags.FINISHED_RUN}
    WHERE flags & {flags.SYNTHETIC | flags.SPAWNED}
    AND (SELECT CAST(json AS TEXT) ->> 'status' FROM entries WHERE id = sessions.id)
    IN ('done', 'failed', 'killed');
"""

# `journal.py` describes the columns.
_VERSION_4 = """
CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    header BLOB NOT NULL,
    appends BLOB,
    receipts BLOB
) STRICT;

-- The words move to files beside the database, and the index now follows keys into their packs.
DROP TABLE search_words;
DROP TABLE search_messages;
DROP TABLE search_progress;
DROP TABLE search_stale;
DROP TABLE search_due;
ALTER TABLE counters DROP COLUMN searched;
CREATE TABLE search_due (
    session INTEGER PRIMARY KEY ON CONFLICT REPLACE,
    mark INTEGER NOT NULL DEFAULT (random() & 0x7fffffff)
) STRICT;
INSERT INTO search_due (session) SELECT id FROM keys;
CREATE TABLE search_progress (
    session INTEGER PRIMARY KEY,
    part INTEGER NOT NULL,
    parent TEXT,
    transcripts BLOB NOT NULL
) STRICT;
CREATE INDEX search_progress_by_parent ON search_progress (parent) WHERE parent NOT NULL;
CREATE TABLE search_parts (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    commits INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    words INTEGER NOT NULL,
    is_stale INTEGER NOT NULL
) STRICT;
CREATE TABLE token_usage (
    session INTEGER NOT NULL,
    place INTEGER NOT NULL,
    at INTEGER NOT NULL,
    identity INTEGER NOT NULL,
    author TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cost INTEGER NOT NULL,
    input_cost INTEGER NOT NULL,
    output_cost INTEGER NOT NULL,
    cache_read_cost INTEGER NOT NULL,
    cache_write_cost INTEGER NOT NULL,
    PRIMARY KEY (session, place)
) STRICT, WITHOUT ROWID;
CREATE INDEX token_usage_by_time ON token_usage (at);
"""

_VERSION_5 = """
CREATE TABLE media (
    digest TEXT NOT NULL,
    part INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (digest, part)
) STRICT;
CREATE TABLE media_refs (
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    is_doubted INTEGER NOT NULL,
    UNIQUE (key, name)
) STRICT;
CREATE INDEX media_refs_by_digest ON media_refs (digest);
"""

# Step n leads from version n to n + 1. A released step never changes.
MIGRATIONS = [_VERSION_1, _VERSION_2, _VERSION_3, _VERSION_4, _VERSION_5]


def migrate(db: apsw.Connection, path: str) -> None:
    if version_of(db, path) == len(MIGRATIONS):
        return
    with db:
        # Read again under the write lock: another process may have just done this.
        for step in MIGRATIONS[version_of(db, path) :]:
            db.execute(step)
        db.pragma("user_version", len(MIGRATIONS))


def version_of(db: apsw.Connection, path: str) -> int:
    version: int = db.pragma("user_version")
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{path} was written by a newer openclaw (format version {version}; "
            f"this release reads up to {len(MIGRATIONS)}): upgrade openclaw"
        )
    return version
