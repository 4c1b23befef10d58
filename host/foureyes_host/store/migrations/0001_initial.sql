-- The model.
--
-- A run follows one version of a definition, and has a row in `steps` for each round of each node that
-- it has reached. Work that a worker has yet to finish is a row in `deliveries`, which is deleted when it
-- is done. What happened is in `records`: one hash chain for each run, and a few for each tenant.
-- Business data is in `payloads`, `file_parts` and `agent_states` alone. Records refer to it by salted digests.
--
-- Locks are taken in one order: the halt lock, runs by id, chains by id, then deliveries. Every batch shares
-- the halt lock, and a halt takes it alone. A delivery is changed only by the holder of its run or its tenant's
-- chain of messages, or by a claim or a heartbeat, and those two skip what is locked and so never wait. Applying
-- an approved change locks out of order, and relies on a deadlock being retried.
--
-- There are no foreign keys: one writer keeps these tables consistent, in one transaction.

CREATE TABLE keys (
    id text COLLATE "C" PRIMARY KEY,
    secret_hash bytea NOT NULL,
    principal text NOT NULL,
    tenants text[] NOT NULL CHECK (cardinality(tenants) > 0),
    roles text[] NOT NULL CHECK (cardinality(roles) > 0),
    groups text[] NOT NULL,
    confined boolean NOT NULL,
    sponsor text,  -- the administrator who issued it, if no second one agreed
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    revoked_at timestamptz,
    is_rotated boolean NOT NULL DEFAULT false,
    origin text COLLATE "C" NOT NULL  -- the key that it descends from by rotation, or itself
);
CREATE INDEX keys_by_principal ON keys (principal);

-- Those who have signed in through the identity provider, with what their claims last gave them.
CREATE TABLE people (
    tenant text COLLATE "C",
    principal text COLLATE "C",
    roles text[] NOT NULL,
    groups text[] NOT NULL,
    issued_at bigint NOT NULL DEFAULT 0,  -- the `iat` of the token that gave these
    PRIMARY KEY (tenant, principal)
);
-- Only for signing in, which repeats its predicate, so that no lookup by key takes it.
CREATE INDEX people_by_principal ON people (principal) WHERE principal <> '';

-- An index of the sign-in rules in `tenants.rules`.
CREATE TABLE claim_rules (
    tenant text COLLATE "C",
    position integer,
    digest bytea NOT NULL,  -- of the claim and its value
    roles text[] NOT NULL,
    groups text[] NOT NULL,
    PRIMARY KEY (tenant, position)
);
CREATE INDEX claim_rules_by_digest ON claim_rules (digest);

CREATE TABLE definitions (
    version text COLLATE "C" PRIMARY KEY,  -- the SHA-256 of the body
    body bytea NOT NULL
);

CREATE TABLE workflows (
    tenant text COLLATE "C",
    name text COLLATE "C",
    version text COLLATE "C" NOT NULL,
    published_by text NOT NULL,
    published_at timestamptz NOT NULL,
    seconded_by text[] NOT NULL,
    number integer NOT NULL,  -- how often it has been published
    PRIMARY KEY (tenant, name)
);

-- Every row that `workflows` has had.
CREATE TABLE publications (
    LIKE workflows,
    PRIMARY KEY (tenant, name, number)
);

-- It changes only under the tenant's chain of controls.
CREATE TABLE tenants (
    name text COLLATE "C" PRIMARY KEY,
    revision text NOT NULL,  -- new with every change, so that a host can keep what it has parsed
    steward text NOT NULL,   -- its first administrator, who is responsible where nobody else is
    rules bytea NOT NULL,
    halts text NOT NULL,     -- JSON
    halt_epoch bigint NOT NULL,
    restored_at timestamptz  -- runs from before then may have done more than the database knows
);

-- What must come before each effect. The first workflow to reach an effect sets it, and only that one changes it.
CREATE TABLE guards (
    tenant text COLLATE "C",
    skill text COLLATE "C",
    workflow text NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (tenant, skill)
);

-- The topic types that a tenant's workflows have ever used, beyond the built-in ones. They are closed.
CREATE TABLE stages (
    tenant text COLLATE "C",
    name text COLLATE "C",
    PRIMARY KEY (tenant, name)
);

-- No index covers a column that changes, so that updates stay on their page.
CREATE TABLE runs (
    id text COLLATE "C" PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    workflow text NOT NULL,
    version text NOT NULL,
    key text COLLATE "C" NOT NULL,
    requester text NOT NULL,
    request text NOT NULL,
    responsible text NOT NULL,  -- JSON: the person for each class of decision
    created_at timestamptz NOT NULL,
    state text NOT NULL CHECK (state IN ('running', 'waiting', 'paused', 'blocked', 'finished')),
    step_count integer NOT NULL,
    stop_reason text,
    detail text,
    output text,
    finished_at timestamptz,
    summarized boolean NOT NULL,
    seq bigint NOT NULL,  -- the length of its chain
    head text NOT NULL,   -- the hash of its last record
    progress text NOT NULL,  -- JSON: where each node stands, and what has been spent
    UNIQUE (tenant, key),
    CHECK ((state = 'finished') = (stop_reason IS NOT NULL))
) WITH (fillfactor = 70);
-- Only for lists, which repeat its predicate. On an empty table the planner would take it for a lookup by key.
CREATE INDEX runs_by_tenant ON runs (tenant, id) WHERE id <> '';

-- What runs are searched by. store/tags.py makes the tags.
CREATE TABLE run_tags (
    tenant text COLLATE "C",
    tag text COLLATE "C",
    run_id text COLLATE "C",
    PRIMARY KEY (tenant, tag, run_id)
);
CREATE INDEX references_by_run ON run_tags (run_id) WHERE left(tag, 4) = 'ref:';

-- Legal holds. One with an empty tag covers the whole tenant.
CREATE TABLE holds (
    tenant text COLLATE "C",
    id text COLLATE "C",
    tag text NOT NULL,
    placed_by text NOT NULL,
    placed_at timestamptz NOT NULL,
    payload text NOT NULL,  -- what it covers and why, in the tenant's chain of controls
    PRIMARY KEY (tenant, id)
);

CREATE TABLE steps (
    run_id text COLLATE "C",
    name text COLLATE "C",
    round integer,
    position integer NOT NULL,
    state text NOT NULL CHECK (
        state IN ('held', 'queued', 'waiting', 'dead', 'joining')
        OR state IN ('done', 'stale', 'unresolved', 'failed', 'cancelled')
    ),
    attempts integer NOT NULL,
    output text,
    root text,  -- the static step that a spawned one descends from
    gate jsonb,
    more text NOT NULL,  -- JSON: the rest of its state, which no query looks into
    PRIMARY KEY (run_id, name, round)
) WITH (fillfactor = 80);

-- When a run's time is up, or at once while it has spawned steps to cancel.
CREATE TABLE alarms (
    run_id text COLLATE "C" PRIMARY KEY,
    due_at timestamptz NOT NULL
);
CREATE INDEX alarms_by_time ON alarms (due_at);

-- An index of the steps that wait for people.
CREATE TABLE open_gates (
    id text COLLATE "C" PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    round integer NOT NULL,
    due_at timestamptz,  -- when it next escalates or expires
    opened_at timestamptz NOT NULL
);
-- Only for lists and counts, which repeat its predicate, so that no lookup by key takes it.
CREATE INDEX open_gates_by_tenant ON open_gates (tenant, id) WHERE tenant <> '';
CREATE INDEX open_gates_by_time ON open_gates (due_at) WHERE due_at IS NOT NULL;

-- The inboxes: a row for each group that may decide an open gate.
CREATE TABLE gate_groups (
    gate_id text COLLATE "C",
    name text COLLATE "C",
    tenant text COLLATE "C" NOT NULL,
    due_at timestamptz NOT NULL,  -- in the year 9999, if it neither escalates nor expires
    opened_at timestamptz NOT NULL,
    barred text[] NOT NULL,       -- its requester, and those who have voted
    PRIMARY KEY (gate_id, name)
);
-- Only for inboxes, which repeat its predicate, so that no lookup by key takes it.
CREATE INDEX gates_by_urgency ON gate_groups (tenant, name, due_at, opened_at, gate_id) WHERE name <> '';

CREATE TABLE deliveries (
    id text COLLATE "C" PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,       -- who may take it: a role's skill, an agent type or the audit agent
    run_id text COLLATE "C",
    envelope text NOT NULL,  -- JSON that says what to deliver
    state text NOT NULL CHECK (state IN ('held', 'ready', 'leased', 'parked', 'dead')),  -- parked by a halt or a pause
    due_at timestamptz NOT NULL,       -- when it is ready, or when it died
    attempt integer NOT NULL,          -- the fence: it only ever grows
    attempt_base integer NOT NULL,     -- `attempt` at the last redrive
    reported integer NOT NULL,         -- the last attempt whose own failure was heard
    notes integer NOT NULL,            -- how many notes this attempt has recorded
    effect_attempt integer NOT NULL,   -- the last attempt that was let start its effect, or 0
    principal text,
    worker text,
    lease_expires_at timestamptz,      -- not indexed, so that a heartbeat is a HOT update
    deadline timestamptz,              -- no heartbeat extends the lease past this
    cause text,
    error text,
    -- The rest is for messages between agents.
    expires_at timestamptz,            -- when it is given up on or, once dead, deleted
    mailbox text COLLATE "C",          -- a stateful agent. All but the first of its deliveries are held
    position bigint,                   -- its place in that mailbox
    waiter text,                       -- the mailbox or delivery whose handler waits for this call
    CHECK ((state = 'leased') = (lease_expires_at IS NOT NULL))
) WITH (
    fillfactor = 70,
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false  -- truncating takes a lock that would stall every host
);
CREATE INDEX deliveries_ready ON deliveries (queue, tenant, due_at, id) WHERE state = 'ready';
CREATE INDEX deliveries_leased ON deliveries (due_at) WHERE state = 'leased';
CREATE INDEX deliveries_dead ON deliveries (tenant, id) WHERE state = 'dead';
CREATE INDEX deliveries_parked ON deliveries (tenant, run_id) WHERE state = 'parked';
CREATE INDEX effects_started ON deliveries (tenant) WHERE effect_attempt > 0;
CREATE INDEX messages_by_expiry ON deliveries (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX messages_by_queue ON deliveries (tenant, queue) WHERE expires_at IS NOT NULL;
CREATE INDEX messages_in_order ON deliveries (mailbox, position) WHERE mailbox IS NOT NULL AND state <> 'dead';
CREATE INDEX messages_awaited ON deliveries (tenant) WHERE waiter IS NOT NULL;

-- The runtimes that each host has connected. It is only shown to people, and lapses unless its host renews it.
CREATE TABLE rosters (
    tenant text COLLATE "C",
    host text COLLATE "C",  -- new each time that a host starts
    workers text NOT NULL,  -- JSON
    seen_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, host)
) WITH (fillfactor = 50);

CREATE TABLE agent_types (
    tenant text COLLATE "C",
    name text COLLATE "C",
    principal text NOT NULL,  -- its first registrant, and the only one that may serve it or speak as it
    stateful boolean NOT NULL,
    backlog bigint NOT NULL DEFAULT 0 CHECK (backlog >= 0),  -- its deliveries that are not dead
    dead bigint NOT NULL DEFAULT 0 CHECK (dead >= 0),
    PRIMARY KEY (tenant, name)
) WITH (fillfactor = 50);

CREATE TABLE agent_states (
    mailbox text COLLATE "C" PRIMARY KEY,  -- the agent's type and key
    version text NOT NULL,                 -- names the attempt that saved it
    body bytea NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE subscriptions (
    tenant text COLLATE "C",
    agent_type text COLLATE "C",
    topic_type text COLLATE "C",
    is_prefix boolean,
    id text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, agent_type, topic_type, is_prefix),
    UNIQUE (tenant, id)
);

CREATE TABLE skills (
    tenant text COLLATE "C",
    role text COLLATE "C",
    name text COLLATE "C",
    version integer,
    description text NOT NULL,
    input_schema bytea NOT NULL,
    output_schema bytea NOT NULL,
    traits bytea NOT NULL,  -- JSON: its prompt and tools, and what kind of skill it is
    offered_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, role, name, version)
);

-- Publishes and calls of the last day, so that repeating one has no effect and a call's reply can be had again.
CREATE TABLE sends (
    id text COLLATE "C" PRIMARY KEY,  -- a hash of the tenant, the principal and the sender's own id for it
    created_at timestamptz NOT NULL,
    attempt integer NOT NULL,
    delivery_id text,   -- a call's
    reply text          -- JSON, once a call has ended
);
CREATE INDEX sends_by_age ON sends (created_at);

-- The heads of the chains that belong to no run.
CREATE TABLE chains (
    id text COLLATE "C" PRIMARY KEY,
    seq bigint NOT NULL,
    head text NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE records (
    chain text COLLATE "C",
    seq bigint,
    line bytea NOT NULL,  -- exactly the bytes that were hashed
    payload text,
    PRIMARY KEY (chain, seq)
);

CREATE TABLE payloads (
    chain text COLLATE "C",
    digest text COLLATE "C",
    salt bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (chain, digest)
);

-- Each commit leaves a row here for each tenant. The sequencer moves the rows that it can see into the
-- log, so one that commits late is placed late and is never skipped.
CREATE TABLE unsequenced (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    ts timestamptz NOT NULL,
    tags text[] NOT NULL,
    chains text[] NOT NULL,
    seqs bigint[] NOT NULL,
    counts jsonb NOT NULL DEFAULT '{}'  -- what it adds to `activity`
) WITH (
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false
);

-- What each hour's records add up to. Only the sequencer writes it, so commits do not contend for it.
CREATE TABLE activity (
    tenant text COLLATE "C",
    hour timestamptz,
    measure text COLLATE "C",  -- store/activity.py names them
    amount numeric NOT NULL,
    PRIMARY KEY (tenant, hour, measure)
) WITH (fillfactor = 70);

CREATE TABLE logs (
    tenant text COLLATE "C" PRIMARY KEY,
    size bigint NOT NULL,
    offered bigint NOT NULL DEFAULT 0,  -- how much of it has been queued for the audit agent
    delivery_id text COLLATE "C"        -- the latest stretch that was
) WITH (fillfactor = 50);

-- Apart from `logs`, so that a commit never waits for the sequencer.
CREATE TABLE seals (
    tenant text COLLATE "C" PRIMARY KEY,
    sealed bigint NOT NULL DEFAULT 0,  -- how much of the log the audit agent has signed
    sealed_at timestamptz,
    checkpoint text,
    alarm text
) WITH (fillfactor = 50);

CREATE TABLE log_segments (
    tenant text COLLATE "C",
    start bigint,
    ts timestamptz NOT NULL,  -- of its commit's last record
    chains text[] NOT NULL,
    seqs bigint[] NOT NULL,
    PRIMARY KEY (tenant, start)
);
CREATE INDEX log_segments_by_time ON log_segments ((tenant || ''), ts);  -- so that neither index stands in for the other

-- The principals and event types in each segment. A search reads only the segments that have what it asks for.
CREATE TABLE log_tags (
    tenant text COLLATE "C",
    tag text COLLATE "C",
    start bigint,
    PRIMARY KEY (tenant, tag, start)
);

-- The hashes of the log's larger subtrees, from the audit agent. They only save work: a proof is checked by its reader.
CREATE TABLE log_subtrees (
    tenant text COLLATE "C",
    start bigint,
    width bigint,
    hash bytea NOT NULL,
    PRIMARY KEY (tenant, start, width)
);

-- The notes that each export was given.
CREATE TABLE exports (
    tenant text COLLATE "C",
    id text COLLATE "C",
    size bigint NOT NULL,
    checkpoint text NOT NULL,
    statement text NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- A file has no hash until its upload is complete. One that no run refers to is deleted after a day.
CREATE TABLE files (
    id text COLLATE "C" PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    sha256 text COLLATE "C",
    size bigint,
    parts integer,
    unused_since timestamptz,
    UNIQUE (sha256, tenant)
);
CREATE INDEX files_unused ON files (unused_since) WHERE unused_since IS NOT NULL;

CREATE TABLE file_parts (
    file_id text COLLATE "C",
    part integer,
    data bytea NOT NULL,
    PRIMARY KEY (file_id, part)
);
ALTER TABLE file_parts ALTER data SET STORAGE EXTERNAL;  -- compressing would take longer than writing

CREATE TABLE run_files (
    run_id text COLLATE "C",
    sha256 text COLLATE "C",
    step text COLLATE "C",  -- the id of the step that saved it, or empty if it came with the request
    tenant text COLLATE "C" NOT NULL,
    PRIMARY KEY (run_id, sha256, step)
);
CREATE INDEX runs_of_files ON run_files ((tenant || sha256));

-- Plans are forced onto indexes, so the busy tables need only coarse statistics. Fine ones are dear to gather.
DO $$
DECLARE
    it record;
BEGIN
    FOR it IN SELECT attrelid::regclass AS name, attname FROM pg_attribute WHERE attnum > 0 AND attrelid = ANY(
        '{runs,run_tags,steps,deliveries,records,payloads,unsequenced,log_segments,log_tags}'::regclass[]
    ) LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 1', it.name, it.attname);
    END LOOP;
END
$$;

-- Compressing these would take longer than writing them.
ALTER TABLE unsequenced ALTER chains SET STORAGE EXTERNAL, ALTER seqs SET STORAGE EXTERNAL;
ALTER TABLE log_segments ALTER chains SET STORAGE EXTERNAL, ALTER seqs SET STORAGE EXTERNAL;

-- Takes a batch's locks, and fails unless what the batch was made from is still so. Gives the time. It is a function
-- only so that its checks see what was committed while it waited for the halt lock. Ids and names come sorted.
CREATE FUNCTION assume(
    now timestamptz, run_ids text[], heads text[], names text[], revisions text[],
    flow_tenants text[], flow_names text[], flow_versions text[]
) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('foureyes halts'), 0);
    IF ARRAY(SELECT head FROM runs WHERE id = ANY(run_ids) ORDER BY id FOR UPDATE) <> heads
        OR ARRAY(SELECT revision FROM tenants WHERE name = ANY(names) ORDER BY name) <> revisions
        OR clock_timestamp() NOT BETWEEN now AND now + interval '1 second'
    THEN
        RAISE serialization_failure USING MESSAGE = 'a host remembered something that has changed, and will read it';
    END IF;
    FOR n IN 1..cardinality(flow_names) LOOP
        PERFORM FROM workflows WHERE tenant = flow_tenants[n] AND name = flow_names[n] AND version = flow_versions[n];
        IF NOT FOUND THEN
            RAISE serialization_failure USING MESSAGE = 'a host remembered an old workflow, and will read the new';
        END IF;
    END LOOP;
    RETURN clock_timestamp();
END
$$;
