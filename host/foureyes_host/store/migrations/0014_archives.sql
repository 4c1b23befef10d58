-- Archiving. An archive is a file that holds a stretch of a tenant's log, and the runs that left the database with it.
-- The stretches follow each other from position 0. These tables change only under the tenant's chain of controls,
-- but for `archivers`, `loose_files` and an archive's fault.

CREATE TABLE archives (
    tenant text COLLATE "C",
    number integer,
    start bigint NOT NULL,
    stop bigint NOT NULL,
    runs integer NOT NULL,
    bytes bigint NOT NULL,
    digest text NOT NULL,              -- the SHA-256 of the file
    first_at timestamptz NOT NULL,     -- of its records
    last_at timestamptz NOT NULL,
    written_at timestamptz NOT NULL,
    erased integer NOT NULL DEFAULT 0,  -- how many of its runs have been erased since they left
    purged integer NOT NULL DEFAULT 0,  -- and how many of those the file no longer has the payloads of
    tags text[] NOT NULL,              -- what `log_tags` had for the stretch
    fault text,                        -- why a host last could not read or reissue it
    failing_since timestamptz,
    PRIMARY KEY (tenant, number)
);
-- These are of expressions, so that no index stands in for another.
CREATE INDEX archives_by_position ON archives ((tenant || ''), stop, (number + 0));
CREATE INDEX archives_to_reissue ON archives ((tenant || ' '), (number + 0)) WHERE erased > purged;
CREATE INDEX archives_at_fault ON archives ((tenant || '!'), (number + 0)) WHERE fault IS NOT NULL;

-- What many archived runs have in common.
CREATE TABLE run_profiles (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    digest bytea NOT NULL,  -- of the columns up to `tags`
    workflow text NOT NULL,
    version text NOT NULL,
    requester text NOT NULL,
    responsible text NOT NULL,
    stop_reason text NOT NULL,
    tags text[] NOT NULL,
    first_run uuid NOT NULL,
    last_run uuid NOT NULL,
    UNIQUE (tenant, digest)
) WITH (fillfactor = 70);

-- All that stays of a run, so every byte counts. A uuid holds its id in 16 bytes, and a mark is a hash in 8.
CREATE TABLE archived_runs (
    id uuid PRIMARY KEY,
    finished_at timestamptz NOT NULL,
    key_mark bigint NOT NULL,
    archive integer NOT NULL,
    profile integer NOT NULL,
    seq integer NOT NULL,  -- with `head`, lets an erasure be recorded while the archive is out of reach
    is_erased boolean NOT NULL,
    head bytea NOT NULL
);
CREATE INDEX archived_keys ON archived_runs (key_mark);

-- Its tags that few other runs have: its references, and the runs whose data it repeats.
CREATE TABLE archived_tags (
    mark bigint NOT NULL,
    run_id uuid NOT NULL
);
CREATE INDEX archived_tags_by_mark ON archived_tags (mark);
CREATE INDEX origins_by_run ON run_tags (run_id) WHERE left(tag, 3) = 'of:';

CREATE FUNCTION packed(id text) RETURNS uuid LANGUAGE sql IMMUTABLE
RETURN CASE WHEN id ~ '^[0-9a-f]{25}$' THEN (id || '0000000')::uuid END;
CREATE FUNCTION unpacked(id uuid) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(replace(id::text, '-', ''), 25);
CREATE FUNCTION mark(tenant text, name text) RETURNS bigint LANGUAGE sql STABLE
RETURN ('x' || left(encode(sha256(convert_to(tenant || ' ' || name, 'UTF8')), 'hex'), 16))::bit(64)::bigint;

-- With the columns of `runs` that a list shows.
CREATE VIEW departed AS
SELECT run.id AS packed_id, unpacked(run.id) COLLATE "C" AS id, tenant, workflow, version, requester, responsible,
    stop_reason, finished_at, seq::bigint, encode(head, 'hex') AS head, is_erased, key_mark, profile,
    number, start, stop, digest
FROM archived_runs AS run
CROSS JOIN LATERAL (
    SELECT tenant, workflow, version, requester, responsible, stop_reason FROM run_profiles WHERE id = run.profile LIMIT 1
) AS own
CROSS JOIN LATERAL (
    SELECT number, start, stop, digest FROM archives WHERE tenant = own.tenant AND number = run.archive LIMIT 1
) AS home;

-- A tenant has a row once its rules have asked for archiving, or for erasure by age.
CREATE TABLE archivers (
    tenant text COLLATE "C" PRIMARY KEY,
    host text,                             -- the one that is at work for it, until `busy_until`
    busy_until timestamptz NOT NULL DEFAULT '-infinity',
    fault text,                            -- why its last turn failed
    failing_since timestamptz,
    aged text COLLATE "C" NOT NULL DEFAULT ''  -- the last run that erasure by age has looked at
) WITH (fillfactor = 50);

-- Runs whose time had come, and that could not yet be archived or erased.
CREATE TABLE passed_over (
    tenant text COLLATE "C",
    duty text COLLATE "C" CHECK (duty IN ('archive', 'erase')),
    run_id text COLLATE "C",
    seq bigint NOT NULL,  -- its length then
    PRIMARY KEY (tenant, duty, run_id)
);

-- Files that no row of `archives` names. A host deletes no other, so a restored database cannot destroy later archives.
CREATE TABLE loose_files (
    tenant text COLLATE "C",
    name text COLLATE "C",
    -- Being written; to be deleted; or deleted from a bucket that keeps versions.
    state text NOT NULL CHECK (state IN ('draft', 'dropped', 'versioned')),
    PRIMARY KEY (tenant, name)
);

-- Extends the uniqueness of keys to archived runs. It looks after the insert, which has waited for any removal.
CREATE FUNCTION refuse_archived_keys() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM added CROSS JOIN LATERAL (SELECT FROM archived_runs WHERE key_mark = mark(tenant, key) LIMIT 1) AS old;
    IF FOUND THEN
        RAISE unique_violation USING MESSAGE = 'an archived run has that idempotency key';
    END IF;
    RETURN NULL;
END
$$;
CREATE TRIGGER keys_stay_unique AFTER INSERT ON runs REFERENCING NEW TABLE AS added
FOR EACH STATEMENT EXECUTE FUNCTION refuse_archived_keys();

-- The only way for a host to delete records. It takes those of archived runs, and the sealed stretch of an archive.
-- A run's rows of `events` stay until its erasure, since they are what makes an event's key hold.
CREATE FUNCTION remove_archived(name text, archive_number integer, run_ids text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    made archives := (SELECT it FROM archives AS it WHERE tenant = name AND number = archive_number);
BEGIN
    IF (made.stop <= (SELECT sealed FROM seals WHERE tenant = name)) IS NOT TRUE OR EXISTS (
        SELECT FROM unnest(run_ids) AS wanted (id)
        WHERE (SELECT tenant FROM departed WHERE packed_id = packed(wanted.id)) IS DISTINCT FROM name
            OR (SELECT state <> 'finished' OR NOT summarized FROM runs WHERE id = wanted.id)
    ) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only finished, sealed and archived runs may be removed';
    END IF;
    DELETE FROM records WHERE chain = ANY(run_ids);
    DELETE FROM payloads WHERE chain = ANY(run_ids);
    DELETE FROM steps WHERE run_id = ANY(run_ids);
    DELETE FROM runs WHERE id = ANY(run_ids);
    DELETE FROM log_segments WHERE tenant = name AND start >= made.start AND start < made.stop;
    -- A narrow subtree is soon computed from its archive.
    DELETE FROM log_subtrees
    WHERE tenant = name AND start >= made.start - made.start % 4096 AND start < made.stop
        AND start + width <= made.stop AND width < 4096;
    DELETE FROM exports WHERE tenant = name AND id < '0';  -- the archiver's own notes
END
$$;
REVOKE ALL ON FUNCTION remove_archived FROM PUBLIC;
DO $$
BEGIN
    EXECUTE format('ALTER FUNCTION remove_archived SET search_path = %I, pg_temp', current_schema());
END
$$;
