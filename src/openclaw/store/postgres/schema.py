"""The tables of one agent's schema, and the steps from each released version to the next.

`sqlite/schema.py` explains the tables. They differ here only to let gateways write concurrently.
"""

from _fastcore import flags
from openclaw.errors import StoreError
from openclaw.store.postgres import locks
from openclaw.store.postgres.db import PostgresDb

_PREFIX = "openclaw_"
_NAME_CHARS_MAX = 63
PARTIAL_INDEXES = {
    bits: (name, f"flags & {bits} != 0")
    for name, bits in (
        ("sessions_set_apart", flags.PINNED | flags.ARCHIVED),
        ("sessions_running", flags.RUNNING),
    )
}

# A B-tree refuses a text over 2.7 kB, so keys and labels have hash indexes.
_VERSION_1 = f"""
CREATE TABLE counters (revision bigint NOT NULL);
INSERT INTO counters VALUES (0);
-- Each writer numbers its commits, to find out about one whose answer was lost.
CREATE TABLE commits (writer bigint PRIMARY KEY, number bigint NOT NULL, at timestamptz NOT NULL)
    WITH (fillfactor = 10);
CREATE SEQUENCE transcript_ids;

CREATE TABLE keys (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key text COLLATE "C" NOT NULL,
    EXCLUDE USING hash (key WITH =)
);
CREATE INDEX ON keys USING spgist (key);
CREATE TABLE sessions (
    id bigint PRIMARY KEY,
    updated_at bigint NOT NULL,
    flags bigint NOT NULL,
    revision bigint NOT NULL,
    transcript bigint NOT NULL
);
CREATE INDEX ON sessions (updated_at, flags);
CREATE INDEX ON sessions (transcript);
CREATE INDEX ON sessions (updated_at) WHERE flags & {flags.PINNED | flags.ARCHIVED} != 0;
CREATE INDEX ON sessions (updated_at) WHERE flags & {flags.RUNNING} != 0;

CREATE TABLE labels (session bigint PRIMARY KEY, label text NOT NULL);
CREATE INDEX ON labels USING hash (label);
CREATE TABLE parents (session bigint NOT NULL, parent text NOT NULL);
CREATE INDEX ON parents (session);
CREATE INDEX ON parents USING spgist (parent);

-- Each connection counts in rows of its own, so that none waits for another.
CREATE TABLE tallies (
    flags bigint NOT NULL,
    writer integer NOT NULL,
    sessions bigint NOT NULL,
    PRIMARY KEY (flags, writer)
) WITH (fillfactor = 30);
CREATE FUNCTION tally_rows() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO tallies SELECT flags, pg_backend_pid(), count(*) * TG_ARGV[0]::integer
    FROM changed GROUP BY flags ON CONFLICT (flags, writer)
    DO UPDATE SET sessions = tallies.sessions + excluded.sessions;
    RETURN NULL;
END $$;
CREATE FUNCTION tally_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO tallies VALUES (old.flags, pg_backend_pid(), -1), (new.flags, pg_backend_pid(), 1)
    ON CONFLICT (flags, writer) DO UPDATE SET sessions = tallies.sessions + excluded.sessions;
    RETURN NULL;
END $$;
CREATE TRIGGER tally_insert AFTER INSERT ON sessions REFERENCING NEW TABLE AS changed
    EXECUTE FUNCTION tally_rows(1);
CREATE TRIGGER tally_delete AFTER DELETE ON sessions REFERENCING OLD TABLE AS changed
    EXECUTE FUNCTION tally_rows('-1');
CREATE TRIGGER tally_update AFTER UPDATE ON sessions FOR EACH ROW WHEN (new.flags != old.flags)
    EXECUTE FUNCTION tally_change();

CREATE TABLE entries (id bigint PRIMARY KEY, json bytea NOT NULL) WITH (fillfactor = 70);
CREATE TABLE bulky (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    name text NOT NULL,
    frame bytea NOT NULL
);
-- One gateway must not drop a field that another is just beginning to use.
CREATE TABLE entry_bulky (
    session bigint NOT NULL,
    position bigint NOT NULL,
    bulky bigint NOT NULL REFERENCES bulky,
    PRIMARY KEY (session, position)
);
CREATE INDEX ON entry_bulky (bulky);

CREATE TABLE transcripts (
    id bigint PRIMARY KEY,
    session_id text COLLATE "C" NOT NULL,
    id_hash bigint NOT NULL,
    events bigint NOT NULL,
    messages bigint NOT NULL,
    sealed_bytes bigint NOT NULL,
    tail_bytes bigint NOT NULL,
    trajectory_bytes bigint NOT NULL,
    leaf text,
    trajectory_size bigint NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX ON transcripts (id_hash);
CREATE TABLE generations (
    session bigint NOT NULL,
    position bigint NOT NULL,
    transcript bigint NOT NULL,
    ended_at bigint NOT NULL,
    is_archive bigint NOT NULL,
    PRIMARY KEY (session, position)
);
CREATE INDEX ON generations (transcript);

CREATE TABLE chunks (
    id bigint PRIMARY KEY,
    events bigint NOT NULL,
    messages bigint NOT NULL,
    size bigint NOT NULL,
    frame bytea NOT NULL
);
CREATE TABLE tails (id bigint PRIMARY KEY, lines bytea NOT NULL);
CREATE TABLE trajectories (
    LIKE chunks INCLUDING INDEXES,
    at bigint NOT NULL DEFAULT extract(epoch FROM now()) * 1000
);
CREATE INDEX ON trajectories (at, size);

CREATE TABLE packs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    records bigint NOT NULL,
    live bigint NOT NULL,
    newest bigint NOT NULL
);
CREATE TABLE pack_parts (
    name text NOT NULL,
    number bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (name, number)
);
CREATE TABLE removed (
    pack bigint NOT NULL,
    position bigint NOT NULL,
    key bigint NOT NULL,
    session_id text NOT NULL,
    reason text NOT NULL,
    removed_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    archived bigint NOT NULL,
    events bigint NOT NULL,
    PRIMARY KEY (pack, position)
);
CREATE INDEX ON removed (key);
CREATE INDEX ON removed (removed_at);

-- These are compressed already.
ALTER TABLE bulky ALTER frame SET STORAGE EXTERNAL;
ALTER TABLE chunks ALTER frame SET STORAGE EXTERNAL;
ALTER TABLE trajectories ALTER frame SET STORAGE EXTERNAL;
ALTER TABLE pack_parts ALTER data SET STORAGE EXTERNAL;

CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key text NOT NULL,
    at bigint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE receipts (LIKE outbox INCLUDING ALL, digest bytea NOT NULL UNIQUE);
CREATE TABLE inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key text NOT NULL,
    body bytea NOT NULL
);
CREATE INDEX ON inbox USING hash (key);
CREATE TABLE cron_jobs (
    id text PRIMARY KEY,
    body bytea NOT NULL,
    rowid bigint GENERATED ALWAYS AS IDENTITY
);
CREATE TABLE cron_runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job text NOT NULL,
    key text NOT NULL,
    body bytea NOT NULL
);
CREATE INDEX ON cron_runs (job, id);
CREATE TABLE marks (mark bytea PRIMARY KEY);

-- Each append adds a row, so an indexer deletes none of an append that it has not seen.
CREATE TABLE search_due (transcript bigint NOT NULL);
CREATE INDEX ON search_due (transcript);
CREATE FUNCTION note_due() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO search_due VALUES (new.id);
    RETURN NULL;
END $$;
CREATE TRIGGER note_due AFTER INSERT ON transcripts FOR EACH ROW WHEN (new.events > 0)
    EXECUTE FUNCTION note_due();
CREATE TABLE search_stale (transcript bigint PRIMARY KEY);
CREATE TABLE search_progress (
    transcript bigint PRIMARY KEY,
    events bigint NOT NULL,
    leaf text,
    is_branched bigint NOT NULL
);
CREATE TABLE search_messages (
    id bigint PRIMARY KEY,
    at bigint NOT NULL,
    is_abandoned bigint NOT NULL
);
-- Not a tsvector, which forgets the places of words in a long message.
CREATE TABLE search_words (
    id bigint PRIMARY KEY,
    length bigint NOT NULL,
    words text COLLATE "C" NOT NULL
);
CREATE INDEX ON search_words USING gin (string_to_array(btrim(words), ' '));
CREATE TABLE search_totals (messages bigint NOT NULL, words bigint NOT NULL);
INSERT INTO search_totals VALUES (0, 0);

-- Under logical replication a table without a key takes no update otherwise.
ALTER TABLE about REPLICA IDENTITY FULL;
ALTER TABLE counters REPLICA IDENTITY FULL;
ALTER TABLE parents REPLICA IDENTITY FULL;
ALTER TABLE search_due REPLICA IDENTITY FULL;
ALTER TABLE search_totals REPLICA IDENTITY FULL;
"""

_VERSION_2 = rf"""
CREATE TABLE state (name text COLLATE "C" PRIMARY KEY, value bytea NOT NULL);
INSERT INTO state VALUES
    ('clock', ('[' || (extract(epoch FROM now()) * 1000)::bigint || ',0]')::bytea);
CREATE TABLE restored (session bigint PRIMARY KEY, at bigint NOT NULL);
CREATE TABLE tombstones (digest bytea PRIMARY KEY, at bigint NOT NULL);

-- PostgreSQL's JSON refuses some Unicode escapes, and the status has none.
UPDATE sessions SET flags = flags | {flags.FINISHED_RUN}
    WHERE flags & {flags.SYNTHETIC | flags.SPAWNED} != 0
    AND (SELECT replace(convert_from(json, 'UTF8'), E'\\u', E'\\n')::json ->> 'status'
        FROM entries WHERE id = sessions.id) IN ('done', 'failed', 'killed');
"""

# The index now follows keys into their packs, so it is built anew.
_VERSION_3 = """
DROP TRIGGER note_due ON transcripts;
DROP FUNCTION note_due;
DROP TABLE search_due, search_stale, search_progress, search_messages, search_words;
UPDATE search_totals SET messages = 0, words = 0;
-- Each change adds a row, so that a gateway never waits for an indexer that is deleting one.
CREATE TABLE search_due (
    session bigint NOT NULL,
    mark bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (session, mark)
);
INSERT INTO search_due (session) SELECT id FROM keys;
CREATE TABLE search_progress (
    session bigint PRIMARY KEY,
    part bigint NOT NULL,
    parent text COLLATE "C",
    transcripts bytea NOT NULL
);
CREATE INDEX ON search_progress USING hash (parent);
-- Not a tsvector, which forgets the places of words in a long message.
CREATE TABLE search_words (
    session bigint NOT NULL,
    place bigint NOT NULL,
    at bigint NOT NULL,
    length bigint NOT NULL,
    words text COLLATE "C" NOT NULL,
    PRIMARY KEY (session, place)
);
CREATE INDEX ON search_words USING gin (string_to_array(btrim(words), ' '));
CREATE TABLE search_vocabulary (word text COLLATE "C" PRIMARY KEY);
CREATE TABLE token_usage (
    session bigint NOT NULL,
    place bigint NOT NULL,
    at bigint NOT NULL,
    identity bigint NOT NULL,
    author text NOT NULL,
    provider text NOT NULL,
    model text NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL,
    cache_write bigint NOT NULL,
    cost bigint NOT NULL,
    input_cost bigint NOT NULL,
    output_cost bigint NOT NULL,
    cache_read_cost bigint NOT NULL,
    cache_write_cost bigint NOT NULL,
    PRIMARY KEY (session, place)
);
CREATE INDEX token_usage_by_time ON token_usage (at);
"""

_VERSION_4 = """
CREATE TABLE media (
    digest text COLLATE "C" NOT NULL,
    part bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (digest, part)
);
ALTER TABLE media ALTER data SET STORAGE EXTERNAL;
CREATE TABLE media_refs (
    key text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    is_doubted bigint NOT NULL,
    PRIMARY KEY (key, name)
);
CREATE INDEX ON media_refs (digest);
"""

# Step n leads from version n to n + 1. A released step never changes.
MIGRATIONS = [_VERSION_1, _VERSION_2, _VERSION_3, _VERSION_4]


def name_for(agent_id: str) -> str:
    name = _PREFIX + agent_id
    return name if len(name) <= _NAME_CHARS_MAX else f"{name[:46]}_{locks.number_of(name):016x}"


def version(db: PostgresDb) -> int:
    """The format version, or 0 if there is no store."""
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'about'"
    if not db.execute(exists, (db.schema,)):
        return 0
    found = int(db.execute("SELECT version FROM about").get)
    if found > len(MIGRATIONS):
        raise StoreError(
            f"{db.pool.shown} was written by a newer openclaw (format version {found}; "
            f"this release reads up to {len(MIGRATIONS)}): upgrade openclaw"
        )
    return found


def migrate(db: PostgresDb, agent_id: str) -> None:
    if version(db) == len(MIGRATIONS):
        return
    with db.transaction(
        f"BEGIN; SELECT pg_advisory_xact_lock({locks.number_of(db.schema, 'write')})"
    ):
        # Read again under the lock: another process may have just done this.
        if not (found := version(db)):
            _create(db, agent_id)
        for step in MIGRATIONS[found:]:
            db.command(step)
        db.execute("UPDATE about SET version = ?", (len(MIGRATIONS),))


def _create(db: PostgresDb, agent_id: str) -> None:
    if db.execute("SELECT current_setting('server_encoding')").get != "UTF8":
        raise StoreError(f"{db.pool.shown} must be made with ENCODING 'UTF8'")
    # An operator may have created the schema already, for a role that is not allowed to.
    if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (db.schema,)):
        db.command(f'CREATE SCHEMA "{db.schema}"')
    db.command(f'CREATE TABLE "{db.schema}".about (version bigint NOT NULL, agent text NOT NULL)')
    db.execute("INSERT INTO about VALUES (0, ?)", (agent_id,))


def agents(db: PostgresDb) -> list[str]:
    """The ids of the agents that have a store in the database."""
    query = """SELECT schemaname::text FROM pg_tables WHERE tablename = 'about'
        AND schemaname ~ ? AND has_schema_privilege(schemaname, 'USAGE') ORDER BY 1"""
    names = [name for (name,) in db.execute(query, (f"^{_PREFIX}[a-z0-9_-]+$",))]
    return [db.command(f'SELECT agent FROM "{name}".about')[0][0] for name in names]
